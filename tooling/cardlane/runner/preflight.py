"""All that happens before a card is leased: what fits, the target Pythons, `prepare`, and the right code."""

import shlex

from cardlane import events
from cardlane.config import Lane
from cardlane.leases.ports import ports_set_in
from cardlane.processes.supervisor import POLL_SECONDS, CommandSpec
from cardlane.processes.supervisor_client import describe_result
from cardlane.runner.context import RunContext
from cardlane.runner.job_environment import JobEnvironment, build_pythonpath_folder, make_job_environment
from cardlane.runner.log_reader import LiveOutput
from cardlane.scheduling.needs import find_misfits, leave_out_misfits, need_of
from cardlane.scheduling.queue import QueuedJob


def run_preflight(context: RunContext) -> tuple[list[QueuedJob], dict[str, JobEnvironment]]:
    """Get the host ready. Return the jobs that can run, and the environment of each lane."""
    run = context.run
    jobs = _list_jobs(context)
    with run.interrupts.allowed():
        lanes = _find_lanes_that_fit(jobs, context)
        environments = _make_environments(lanes, context)

    ready = {}
    for lane in lanes:
        if not lane.prepare or _prepare(lane, environments[lane.name], context):
            ready[lane.name] = lane

    starts_warm = context.pool.backend.is_simulated and run.request.project.virtual.warm_start
    with run.interrupts.allowed():
        # After `prepare`, which may be what installs the checkout.
        for name in sorted(ready):
            context.import_check.check_ahead(ready[name], environments[name])
            if starts_warm:
                context.warm_servers.start(environments[name])
    return [queued for queued in jobs if queued.job.lane.name in ready], environments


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


def _find_lanes_that_fit(jobs: list[QueuedJob], context: RunContext) -> list[Lane]:
    """Look at the cards, and leave out the lanes that they could never serve."""
    run = context.run
    pool = context.pool
    pool.refresh()
    needs = [(queued.job.lane.name, queued.need) for queued in jobs]
    misfits = find_misfits(needs, lambda need: pool.why_it_cannot_fit(need, run.request.max_cards))
    for event in leave_out_misfits(misfits, run.request.lanes, run.request.lanes_are_named):
        run.emit(event)
    run.emit(events.CardsSeen(tuple(card.id for card in pool.host.visible)))
    lanes = {queued.job.lane.name: queued.job.lane for queued in jobs}
    return [lane for lane in lanes.values() if lane.name not in misfits]


def _make_environments(lanes: list[Lane], context: RunContext) -> dict[str, JobEnvironment]:
    request = context.run.request
    backend = context.pool.backend
    folder = build_pythonpath_folder(context.scratch / "pythonpath", backend)
    environments = {}
    for lane in lanes:
        environments[lane.name] = make_job_environment(lane, request.python, backend, request.project.root, folder)
    if request.coverage:
        for environment in environments.values():
            context.coverage.enable(environment)
    return environments


def _prepare(lane: Lane, environment: JobEnvironment, context: RunContext) -> bool:
    """Run the lane's `prepare` command, and tell whether it succeeded."""
    run = context.run
    run.interrupts.check()
    run.emit(events.Notice(f"Preparing lane {lane.name}: {shlex.join(lane.prepare)}"))
    command = list(lane.prepare)
    if command[0] in ("python", "python3"):
        command[0] = environment.python
    output = LiveOutput(context.scratch / "prepare.log", None, run.emit)
    spec = CommandSpec(command, dict(environment.env), str(run.request.project.root), str(output.log))

    process = context.supervisors.start(spec)
    outcome = process.answer()
    while outcome is None:
        if run.interrupts.received:
            process.stop()
        output.relay()
        context.supervisors.wait(POLL_SECONDS)
        outcome = process.answer()
    output.relay()
    run.interrupts.check()

    if outcome.returncode != 0:
        run.emit(events.LaneBlocked(lane.name, f"Its prepare command {describe_result(outcome, spec)}."))
        return False
    return True
