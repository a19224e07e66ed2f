"""All that happens before a card is leased: what fits, the target Pythons, `prepare`, the right code and `--resume`."""

import dataclasses
from collections import Counter
from collections.abc import Collection, Mapping

from cardlane import events
from cardlane.config import Lane
from cardlane.lanes import Job
from cardlane.leases.ports import ports_set_in
from cardlane.runner.context import RunContext
from cardlane.runner.job_environment import (
    JobEnvironment,
    build_pythonpath_folder,
    find_target_python,
    make_environment_on,
)
from cardlane.runner.obstacles import find_obstacle
from cardlane.runner.prepare import run_prepare
from cardlane.runner.resume.carrying import CarryOver
from cardlane.scheduling.needs import Need, leave_out_what_cannot_fit, need_of
from cardlane.scheduling.queue import QueuedJob

MOST_WARM_VARIANTS = 2


def run_preflight(context: RunContext) -> tuple[list[QueuedJob], dict[str, JobEnvironment]]:
    """Get the host ready. Return the jobs that can run, and the environment of each group of jobs."""
    run = context.run
    all_jobs = _list_jobs(context)
    carry_over = CarryOver(context)
    with run.interrupts.allowed():
        context.pool.refresh()
        # A job that is carried over takes no card, so it need not fit. That is known only after `prepare`.
        excused_needs = carry_over.list_needs_met_before(all_jobs)
        jobs = _keep_what_fits(all_jobs, excused_needs, context)
        run.emit(events.CardsSeen(tuple(card.id for card in context.pool.host.visible)))
        lane_names = {queued.job.lane.name for queued in jobs}
        lanes = [lane for lane in run.request.lanes if lane.name in lane_names]
        environments = _make_environments(lanes, [queued.job for queued in jobs], context)

    ready = []
    for lane in lanes:
        if not lane.prepare or run_prepare(lane, environments[lane.name], context):
            ready.append(lane)

    with run.interrupts.allowed():
        # After `prepare`, which may be what installs the checkout and the command's program.
        ready = [lane for lane in ready if _can_start_jobs(lane, jobs, environments, context)]
        carry_over.compare(ready, environments)
        if carry_over.list_needs_met_before(all_jobs) != excused_needs:
            jobs = _keep_what_fits(all_jobs, (), context)
        ready_names = {lane.name for lane in ready}
        jobs = [queued for queued in jobs if queued.job.lane.name in ready_names]
        for lane in ready:
            if not lane.command:
                context.import_check.check_ahead(lane, environments[lane.name])

    jobs = carry_over.carry(jobs)
    carry_over.finish()

    with run.interrupts.allowed():
        if context.pool.backend.is_simulated and run.request.project.virtual.warm_start:
            for group in _choose_warm_groups(jobs):
                context.warm_servers.start(environments[group])
    return jobs, environments


def _list_jobs(context: RunContext) -> list[QueuedJob]:
    """List the jobs that start a process, each with its need."""
    request = context.run.request
    jobs = []
    for index, job in enumerate(request.jobs):
        if job.starts_process:
            ports = ports_set_in({**request.env, **job.lane.env})
            poses_as_chip = context.pool.backend.posed_chip(job.lane) == job.lane.chip
            need = need_of(job, ports, any_chip=request.any_chip or poses_as_chip)
            jobs.append(QueuedJob(index, job, need, request.seconds[index]))
    return jobs


def _keep_what_fits(jobs: list[QueuedJob], excused_needs: Collection[Need], context: RunContext) -> list[QueuedJob]:
    """Leave out the jobs that the cards could never serve, unless their need is excused."""
    run = context.run

    def find_reason(need: Need) -> str | None:
        if need in excused_needs:
            return None
        return context.pool.why_it_cannot_fit(need, run.request.max_cards)

    needs = [(queued.job, queued.need) for queued in jobs]
    for event in leave_out_what_cannot_fit(needs, find_reason, run.request.lanes, run.request.lanes_are_named):
        if event.subject not in run.result.left_out:
            run.emit(event)
        jobs = [queued for queued in jobs if not event.covers(queued.job.lane.name, queued.need.cards)]
    return jobs


def _make_environments(lanes: list[Lane], jobs: list[Job], context: RunContext) -> dict[str, JobEnvironment]:
    """Make an environment for each lane, and one for each of its variants."""
    request = context.run.request
    backend = context.pool.backend
    root = request.project.root
    folder = build_pythonpath_folder(context.scratch / "pythonpath", backend)
    pythons = {lane.name: find_target_python(lane, request.python, backend) for lane in lanes}
    lane_by_group = {lane.name: lane for lane in lanes}
    for job in jobs:
        if job.variant and job.group not in lane_by_group:
            # Not the job's own lane: that of a suite has no `command` and no `cwd`.
            lane_by_group[job.group] = dataclasses.replace(lane_by_group[job.lane.name], env=job.lane.env)
    environments = {}
    for group, lane in lane_by_group.items():
        environments[group] = make_environment_on(pythons[lane.name], lane, backend, root, folder)
        if request.coverage:
            context.coverage.enable(environments[group])
    return environments


def _choose_warm_groups(jobs: list[QueuedJob]) -> list[str]:
    """Choose the groups that get a warm server. Each set of variables needs its own, and a server takes much memory."""
    plain_groups = dict.fromkeys(queued.job.group for queued in jobs if not queued.job.variant)
    variant_counts = Counter(queued.job.group for queued in jobs if queued.job.variant)
    return [*plain_groups, *(group for group, _ in variant_counts.most_common(MOST_WARM_VARIANTS))]


def _can_start_jobs(
    lane: Lane, jobs: list[QueuedJob], environments: Mapping[str, JobEnvironment], context: RunContext
) -> bool:
    """Tell whether the folder and the program of each of the lane's jobs are there. If not, block the lane."""
    for queued in jobs:
        if queued.job.lane.name == lane.name:
            obstacle = find_obstacle(queued.job, environments[queued.job.group], context.run.request.project.root)
            if obstacle:
                context.run.emit(events.LaneBlocked(lane.name, obstacle))
                return False
    return True
