"""Keep the host's cards busy with a run's jobs until none is left."""

import contextlib
import os
import tempfile
import time
from collections.abc import Iterator, Mapping
from pathlib import Path

from cardlane import events
from cardlane.backends import BACKENDS
from cardlane.errors import HostError
from cardlane.leases.card_pool import CardPool
from cardlane.leases.wait_timer import SURVEY_SECONDS, WaitTimer
from cardlane.processes.signals import Interrupts
from cardlane.processes.supervisor import POLL_SECONDS
from cardlane.processes.supervisor_client import Supervisors
from cardlane.processes.warm_servers import WarmServers
from cardlane.runner.attempt import Attempt, RunContext
from cardlane.runner.import_check import ImportOriginCheck
from cardlane.runner.job_coverage import JobCoverage
from cardlane.runner.job_environment import JobEnvironment
from cardlane.runner.preflight import preflight
from cardlane.runner.request import RunRequest
from cardlane.scheduling.plan import Slot, Task
from cardlane.scheduling.queue import JobQueue
from cardlane.scheduling.retry_policy import QueuedJob, judge_cards, next_try
from cardlane.store.run_folder import RunFolder

SURVEY_TRIES = 3


@contextlib.contextmanager
def workplace(
    request: RunRequest, folder: RunFolder, emit: events.Emit, interrupts: Interrupts
) -> Iterator[RunContext]:
    project = request.project
    with tempfile.TemporaryDirectory(prefix="cardlane-", ignore_cleanup_errors=True) as name:
        with interrupts.allowed():
            backend = BACKENDS[request.backend](project, os.environ, emit)
        pool = CardPool(backend, project.ascend, os.environ, scratch := Path(name), emit)
        coverage, copies = JobCoverage(project.root, scratch), ImportOriginCheck(project, scratch)
        with contextlib.closing(WarmServers(project.root, scratch, emit)) as warm_servers:
            supervisors = Supervisors(warm_servers)
            yield RunContext(request, folder, scratch, pool, supervisors, warm_servers, coverage, copies, emit)


def run_here(request: RunRequest, folder: RunFolder, emit: events.Emit, interrupts: Interrupts) -> str | None:
    """Why it stopped early, if failures made it."""
    with workplace(request, folder, emit, interrupts) as place:
        loop = Dispatcher(*preflight(place, interrupts), place, interrupts)
        try:
            return loop.run_jobs()
        finally:
            loop.wind_down()
            place.coverage.write(folder, emit)


class Dispatcher:
    def __init__(
        self, works: list[QueuedJob], targets: Mapping[str, JobEnvironment], place: RunContext, interrupts: Interrupts
    ) -> None:
        self.targets, self.place, self.interrupts = targets, place, interrupts
        self.request, self.pool, self.leases = place.request, place.pool, place.pool.leases
        self.backlog = JobQueue(works)
        self.limit = self.pool.cards_at_once(
            self.request.max_cards, max((work.need.cards for work in works), default=1)
        )
        self.wait_timer = WaitTimer(self.request.wait, place.emit)
        self.running: list[Attempt] = []
        # For --maxfail: by job, the failures that no further try can take back.
        self.failures: dict[int, int] = {}
        self.has_reached_maxfail = False
        # The jobs whose last try goes out of the report as soon as their next one starts.
        self.starting_afresh: set[int] = set()
        self.failed_surveys = 0

    def run_jobs(self) -> str | None:
        next_round = 0.0
        while self.backlog or self.running:
            self.interrupts.check()
            self.place.folder.check()
            for attempt in list(self.running):
                if self._follow(attempt):
                    next_round = 0
            if self._is_over():
                for attempt in self.running:
                    # One that reached the limit by itself is ending, and is printing its failures.
                    if len(attempt.messages.faults) != attempt.maxfail:
                        attempt.stop("stopped")
                self.backlog.clear()
            if self.backlog and time.monotonic() >= next_round:
                pause = self._round()
                next_round = time.monotonic() + pause
            self.place.supervisors.wait(POLL_SECONDS)
        return f"the run stopped at --maxfail {self.request.maxfail}" if self._is_over() else None

    def wind_down(self) -> None:
        """Nothing may keep it from seeing every job end."""
        self.leases.leave_queue()
        for attempt in self.running:
            attempt.stop("interrupted")
        while not all([attempt.has_ended() for attempt in self.running]):  # noqa: C419
            self.place.supervisors.wait(POLL_SECONDS)
        for attempt in self.running:
            with contextlib.suppress(HostError, OSError):
                attempt.relay()
                attempt.finish()

    def _follow(self, attempt: Attempt) -> bool:
        """Whether it has ended."""
        has_ended, work = attempt.has_ended(), attempt.work
        attempt.relay()
        self._count_failures(attempt)
        if not has_ended:
            return False
        self.running.remove(attempt)
        tried = attempt.finish()
        self._count_failures(attempt)
        self.pool.drain(attempt.lease.cards)
        work = judge_cards(work, tried, self.pool)
        if self._is_over() or not (again := next_try(work, tried, self.pool, self.request.retries)):
            self.failures[work.index] = len(work.failed) + len(tried.faults)
            return True
        work, event = again
        self.failures[work.index] = 0 if work.retries else len(work.failed)
        if event.reason in events.FRESH_STARTS:
            self.starting_afresh.add(work.index)
        self.place.emit(event)
        self.backlog.add(work)
        return True

    def _count_failures(self, attempt: Attempt) -> None:
        work = attempt.work
        if attempt.has_left_its_lease():
            self.failures[work.index] = 0
        elif not work.retries:
            final = [fault for fault in attempt.messages.faults.values() if fault.cause not in ("hardware", "ports")]
            self.failures[work.index] = len(work.failed) + len(final)

    def _failures_left(self) -> int | None:
        return self.request.maxfail and max(0, self.request.maxfail - sum(self.failures.values()))

    def _is_over(self) -> bool:
        """For good: once jobs have been stopped, no further try may take back the failures that stopped them."""
        self.has_reached_maxfail |= self._failures_left() == 0
        return self.has_reached_maxfail

    def _round(self) -> float:
        """Start what can start, and return the seconds until the next round."""
        if self._is_full() or not self._survey():
            return SURVEY_SECONDS
        if self.leases.free_cards():
            if seconds_left := self.backlog.reorder(self.leases.within_reach(), self.limit, self._slots()):
                self.place.emit(events.Forecast(seconds_left))
            self._start_all_that_fit()
        if not self.running and not self.pool.is_draining:
            self._block_misfits()
        for work in self.backlog.first_of_each_kind():
            if self._is_allowed(work):
                self.leases.queue_for(work.need, _purpose(work))
                break
        else:
            self.leases.leave_queue()
        if self.running or self.pool.is_draining or not self.backlog:
            self.wait_timer.reset()
            return SURVEY_SECONDS
        kinds = self.backlog.first_of_each_kind()
        waiting = (f"lane {work.job.lane.name} ({self.leases.obstacles(work.need)})" for work in kinds)
        return self.wait_timer.next_delay(" and ".join(dict.fromkeys(waiting)))

    def _is_full(self) -> bool:
        """With every card in the run's own hands there is nothing to ask npu-smi."""
        held = sum(len(attempt.lease.held) for attempt in self.running)
        return bool(self.running) and held >= min(len(self.pool.host.visible), self.limit or held + 1)

    def _survey(self) -> bool:
        """One bad answer from npu-smi is no reason to lose the run, nor are any number while jobs are running."""
        try:
            with self.interrupts.allowed():
                self.pool.survey()
        except HostError as error:
            self.failed_surveys += 1
            if self.failed_surveys >= SURVEY_TRIES and not self.running:
                raise
            if self.failed_surveys == 1:
                self.place.emit(events.Notice(f"Warning: {error}"))
            return False
        self.failed_surveys = 0
        return True

    def _slots(self) -> list[Slot]:
        slots = []
        for attempt in self.running:
            work, elapsed = attempt.work, time.monotonic() - attempt.began
            # A job that has outrun its estimate is given a tenth more.
            slots.append(
                Slot(Task(work.index, work.need, max(work.seconds, elapsed * 1.1)), attempt.lease.held, -elapsed)
            )
        return slots

    def _is_allowed(self, work: QueuedJob) -> bool:
        in_use = sum(attempt.work.need.cards for attempt in self.running)
        return self.limit is None or in_use + work.need.cards <= self.limit

    def _start_all_that_fit(self) -> None:
        while self.leases.free_cards() and not self.interrupts.received:
            for work in filter(self._is_allowed, self.backlog.first_of_each_kind()):
                if lease := self.leases.try_lease(work.need, _purpose(work)):
                    break
            else:
                return
            self.backlog.remove(work)
            if work.index in self.starting_afresh:
                self.starting_afresh.remove(work.index)
                self.place.folder.retire_log(work.job)
                self.place.coverage.discard(work.job)
            maxfail = None if work.retries else self._failures_left()
            self.running.append(Attempt(work, lease, self.targets[work.job.lane.name], self.place, maxfail))

    def _block_misfits(self) -> None:
        """Only with nothing running, because a running job may still clear the cards that were set aside."""
        for first in self.backlog.first_of_each_kind():
            if reason := self.pool.why_it_cannot_fit(first.need, self.request.max_cards):
                for work in self.backlog.of_kind(first.need):
                    self.backlog.remove(work)
                    self.place.emit(events.JobBlocked(work.index, f"It {reason}"))


def _purpose(work: QueuedJob) -> str:
    return f"{work.job.file} in lane {work.job.lane.name}"
