"""A run from start to end: drop what doesn't fit, prepare, then lease and run each job."""

import os
import random
import shlex
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from cardlane import events
from cardlane.config import Lane, Project
from cardlane.errors import HostError
from cardlane.lanes import Job
from cardlane.runner.backends import BACKENDS, Backend, default_backend
from cardlane.runner.folder import log_name
from cardlane.runner.interrupts import Interrupted, Interrupts
from cardlane.runner.job import Workplace, run_job
from cardlane.runner.leases import Lease, Lessor
from cardlane.runner.supervised import answer_in_words, run_supervised
from cardlane.runner.supervisor import Order
from cardlane.runner.target import Target, build_bridge, target_for

SURVEY_SECONDS = 1
REMINDER_SECONDS = 60


@dataclass(frozen=True)
class Request:
    project: Project
    lanes: Sequence[Lane]
    jobs: Sequence[Job]
    lanes_are_named: bool
    pytest_args: Sequence[str]
    filters_tests: bool
    backend: str | None
    python: str | None
    wait: float
    max_cards: int | None
    any_chip: bool


def run(request: Request, folder: Path, emit: events.Emit, interrupts: Interrupts) -> None:
    pythons = (request.python or lane.python for lane in request.lanes)
    name = request.backend or default_backend(request.project, os.environ, pythons)
    planned = tuple(
        events.PlannedJob(
            job.lane.name, job.file, job.lane.cards, log_name(at, job.lane.name, job.file), job.skip_reason
        )
        for at, job in enumerate(request.jobs)
    )
    emit(events.RunStarted(name, tuple(lane.name for lane in request.lanes), planned, request.filters_tests))
    failure = None
    try:
        with tempfile.TemporaryDirectory(prefix="cardlane-") as scratch:
            with interrupts.allowed():
                backend = BACKENDS[name](request.project, os.environ, emit)
            place = Workplace(request.project.root, Path(scratch), request.pytest_args, emit, interrupts)
            _Run(request, backend, place).work_off([folder / job.log for job in planned])
    except (HostError, OSError) as error:
        failure = str(error)
    except Interrupted:
        pass
    emit(events.RunFinished(failure, interrupts.received))


class _Run:
    def __init__(self, request: Request, backend: Backend, place: Workplace) -> None:
        self.request, self.backend, self.place = request, backend, place
        self.lessor = Lessor(request.project.ascend, backend.locks, request.any_chip, request.max_cards)
        self.pending = {at: job for at, job in enumerate(request.jobs) if job.skip_reason is None}

    def work_off(self, logs: Sequence[Path]) -> None:
        if not self.pending:
            return
        with self.place.interrupts.allowed():
            self._drop_misfits()
            bridge = build_bridge(self.place.scratch / "bridge", self.backend)
            lanes = {job.lane.name: job.lane for job in self.pending.values()}
            targets = {name: self._target(lane, bridge) for name, lane in lanes.items()}
        for name, lane in lanes.items():
            self._prepare(lane, targets[name])
        while self.pending:
            with self.place.interrupts.allowed():
                index, lease = self._wait_for_lease()
            job = self.pending.pop(index)
            with lease.release:
                run_job(index, job, lease, targets[job.lane.name], logs[index], self.place)

    def _drop_misfits(self) -> None:
        host = self.backend.survey()
        reasons = {job.lane.name: why for _, job in self._one_of_each_kind() if (why := self.lessor.misfit(job, host))}
        if reasons and (self.request.lanes_are_named or len(reasons) == len(self.request.lanes)):
            raise HostError("\n".join(f"Lane {lane} {reason}" for lane, reason in reasons.items()))
        for lane, reason in reasons.items():
            self._drop(events.LaneLeftOut(lane, f"It {reason}"))

    def _target(self, lane: Lane, bridge: Path) -> Target:
        return target_for(lane, self.request.python, self.backend, self.place.root, bridge)

    def _prepare(self, lane: Lane, target: Target) -> None:
        if not lane.prepare:
            return
        self.place.interrupts.check()
        self.place.emit(events.Notice(f"Preparing lane {lane.name}: {shlex.join(lane.prepare)}"))
        program, *arguments = lane.prepare
        command = [target.python if program in ("python", "python3") else program, *arguments]
        order = Order(command, dict(target.env), str(self.place.root), str(self.place.scratch / "prepare.log"))
        answer = run_supervised(order, self.place.emit, self.place.interrupts, on_poll=lambda: None)
        self.place.interrupts.check()
        if answer.returncode != 0:
            self._drop(events.LaneBlocked(lane.name, f"Its prepare command {answer_in_words(answer, order)}."))

    def _drop(self, event: events.LaneLeftOut | events.LaneBlocked) -> None:
        self.pending = {at: job for at, job in self.pending.items() if job.lane.name != event.lane}
        self.place.emit(event)

    def _one_of_each_kind(self) -> list[tuple[int, Job]]:
        """The first of the pending jobs that ask for the same lease."""
        kinds: dict[tuple[str, bool], tuple[int, Job]] = {}
        for index, job in self.pending.items():
            kinds.setdefault((job.lane.name, job.exclusive), (index, job))
        return list(kinds.values())

    def _wait_for_lease(self) -> tuple[int, Lease]:
        deadline, next_reminder = time.monotonic() + self.request.wait, 0.0
        while True:
            host, obstacles = self.backend.survey(), []
            for index, job in self._one_of_each_kind():
                if isinstance(lease := self.lessor.try_lease(job, host), Lease):
                    return index, lease
                obstacles.append(f"lane {job.lane.name} {self.lessor.misfit(job, host) or f'({lease})'}")
            now, waiting = time.monotonic(), " and ".join(obstacles)
            if now >= deadline:
                raise HostError(
                    f"No cards came free in {self.request.wait:g} s for {waiting}.",
                    "Allow longer with --wait SECONDS. `cardlane devices` shows what keeps each card busy.",
                )
            if now >= next_reminder:
                self.place.emit(events.Notice(f"Waiting for cards for {waiting}."))
                next_reminder = now + REMINDER_SECONDS
            # Uneven, so that two runs which each took half of what they need don't keep doing so.
            time.sleep(min(SURVEY_SECONDS * random.uniform(1, 1.5), deadline - now))
