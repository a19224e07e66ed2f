"""All that happens before a card is leased: what fits, the target Pythons, the right code, and `prepare`."""

import os
import shlex

from cardlane import events
from cardlane.config import Lane
from cardlane.processes.signals import Interrupts
from cardlane.processes.supervisor import POLL_SECONDS, CommandSpec
from cardlane.processes.supervisor_client import describe_result
from cardlane.runner.attempt import RunContext
from cardlane.runner.job_environment import JobEnvironment, build_pythonpath_folder, make_job_environment
from cardlane.runner.log_reader import LiveOutput
from cardlane.scheduling.needs import lanes_left_out, need_of
from cardlane.scheduling.retry_policy import QueuedJob


def preflight(place: RunContext, interrupts: Interrupts) -> tuple[list[QueuedJob], dict[str, JobEnvironment]]:
    """The jobs that can run, and each lane's target."""
    request, pool = place.request, place.pool
    works = []
    for index, (job, seconds) in enumerate(zip(request.jobs, request.seconds, strict=True)):
        if job.starts_process:
            is_posed = pool.backend.posed_chip(job.lane) == job.lane.chip
            need = need_of(job, os.environ, any_chip=request.any_chip or is_posed)
            works.append(QueuedJob(index, job, need, seconds, request.retries))
    with interrupts.allowed():
        pool.survey()
        kinds = dict.fromkeys((work.job.lane.name, work.need) for work in works)
        misfits = {lane: why for lane, need in kinds if (why := pool.why_it_cannot_fit(need, request.max_cards))}
        for event in lanes_left_out(misfits, request.lanes, request.lanes_are_named):
            place.emit(event)
        place.emit(events.CardsSeen(tuple(card.id for card in pool.host.visible)))
        lanes = {work.job.lane.name: work.job.lane for work in works if work.job.lane.name not in misfits}
        targets = _targets(list(lanes.values()), place)
    ready = {
        name for name, lane in lanes.items() if not lane.prepare or _prepare(lane, targets[name], place, interrupts)
    }
    with interrupts.allowed():
        # After `prepare`, which may be what installs the checkout.
        for name in sorted(ready):
            place.copies.check_ahead(lanes[name], targets[name])
            if request.backend == "virtual" and request.project.virtual.warm_start:
                place.warm_servers.start(targets[name])
    return [work for work in works if work.job.lane.name in ready], targets


def _targets(lanes: list[Lane], place: RunContext) -> dict[str, JobEnvironment]:
    request, backend = place.request, place.pool.backend
    bridge = build_pythonpath_folder(place.scratch / "bridge", backend)
    targets = {
        lane.name: make_job_environment(lane, request.python, backend, request.project.root, bridge) for lane in lanes
    }
    for target in targets.values() if request.coverage else ():
        place.coverage.equip(target)
    return targets


def _prepare(lane: Lane, target: JobEnvironment, place: RunContext, interrupts: Interrupts) -> bool:
    interrupts.check()
    place.emit(events.Notice(f"Preparing lane {lane.name}: {shlex.join(lane.prepare)}"))
    program, *arguments = lane.prepare
    command = [target.python if program in ("python", "python3") else program, *arguments]
    output = LiveOutput(place.scratch / "prepare.log", None, place.emit)
    order = CommandSpec(command, dict(target.env), str(place.request.project.root), str(output.log))
    supervised = place.supervisors.start(order)
    while (answer := supervised.answer()) is None:
        if interrupts.received:
            supervised.stop()
        output.relay()
        place.supervisors.wait(POLL_SECONDS)
    output.relay()
    interrupts.check()
    if answer.returncode != 0:
        place.emit(events.LaneBlocked(lane.name, f"Its prepare command {describe_result(answer, order)}."))
    return answer.returncode == 0
