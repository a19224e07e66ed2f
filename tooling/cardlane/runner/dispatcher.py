"""Keep the host's cards busy with a run's jobs until none is left."""

import contextlib
import signal
import time
from collections.abc import Mapping

from cardlane import events
from cardlane.devices.cards import Card
from cardlane.errors import HostError
from cardlane.leases.manager import Lease
from cardlane.leases.wait_timer import SURVEY_SECONDS, WaitTimer
from cardlane.processes.supervisor import POLL_SECONDS
from cardlane.runner.attempt import Attempt
from cardlane.runner.command_attempt import CommandAttempt
from cardlane.runner.context import ActiveRun, RunContext, open_context
from cardlane.runner.job_environment import JobEnvironment
from cardlane.runner.preflight import run_preflight
from cardlane.runner.pytest_attempt import PytestAttempt
from cardlane.scheduling.failure_budget import FailureBudget
from cardlane.scheduling.needs import format_ids
from cardlane.scheduling.plan import Slot, Task
from cardlane.scheduling.queue import JobQueue, QueuedJob
from cardlane.scheduling.retry_policy import NextTry, decide_next_try

SURVEY_TRIES = 3
# A job that has outrun its estimate is expected to take this many times what it has taken so far.
OVERRUN_FACTOR = 1.1


def run_on_this_host(run: ActiveRun) -> str | None:
    """Run the jobs on this host's cards. If failures stop the run early, return that reason."""
    with open_context(run) as context:
        jobs, environments = run_preflight(context)
        dispatcher = Dispatcher(jobs, environments, context)
        try:
            return dispatcher.run_jobs()
        finally:
            dispatcher.wind_down()
            context.coverage.write(run.folder, run.emit)


class Dispatcher:
    """Starts waiting jobs on free cards, follows the running ones, and queues those again that get another try."""

    def __init__(self, jobs: list[QueuedJob], environments: Mapping[str, JobEnvironment], context: RunContext) -> None:
        self._environments = environments
        self._context = context
        self._run = context.run
        self._request = context.run.request
        self._pool = context.pool
        self._leases = context.pool.leases
        self._queue = JobQueue(jobs)
        self._running: list[Attempt] = []
        # The jobs that pause before their next try, each with the time at which it joins the queue again.
        self._pausing: list[tuple[float, QueuedJob]] = []
        self._budget = FailureBudget(self._request.maxfail, self._request.retries)
        self._wait_timer = WaitTimer(self._request.wait, self._run.emit)
        widest_job = max((queued.need.cards for queued in jobs), default=1)
        self._card_limit = self._pool.cards_at_once(self._request.max_cards, widest_job)
        # By job, the cards that were set aside for its hardware fault, and that its next try may clear.
        self._suspect_cards: dict[int, tuple[Card, ...]] = {}
        self._failed_surveys = 0

    def run_jobs(self) -> str | None:
        """Run until no job is left. If failures stop the run early, return that reason."""
        next_round = 0.0
        while self._queue or self._running or self._pausing:
            self._run.interrupts.check()
            self._run.folder.check()
            if self._follow_running_jobs():
                next_round = 0
            self._serve_debuggers()
            self._queue_after_pauses()
            if self._budget.is_used_up():
                self._stop_for_failures()
            if self._queue and time.monotonic() >= next_round:
                delay = self._start_round()
                next_round = time.monotonic() + delay
            self._context.supervisors.wait(POLL_SECONDS)
        if self._budget.is_used_up():
            return self._budget.describe_stop()
        return None

    def wind_down(self) -> None:
        """End the jobs that are still running. Nothing may keep this from seeing every job end."""
        self._leases.leave_queue()
        for attempt in self._running:
            attempt.stop("interrupted")
        # Each one is asked in each round, since asking is what releases its lease.
        while [attempt for attempt in self._running if not attempt.has_ended()]:
            self._context.supervisors.wait(POLL_SECONDS)
        for attempt in self._running:
            with contextlib.suppress(HostError, OSError):
                attempt.relay()
                attempt.finish()

    def _follow_running_jobs(self) -> bool:
        """Relay what each job has done, and tell whether one has ended."""
        count_before = len(self._running)
        for attempt in list(self._running):
            # Asked first, so that the relay has all that an ended job wrote.
            has_ended = attempt.has_ended()
            attempt.relay()
            self._count_failures(attempt)
            if has_ended:
                self._running.remove(attempt)
                self._finish(attempt)
        return len(self._running) < count_before

    def _serve_debuggers(self) -> None:
        """Give the terminal to each job that waits at a prompt, one job after the other."""
        if self._run.interrupts.received:
            return
        for attempt in self._running:
            # The run stops when a job that the user has quit has ended, so other jobs get no more prompts.
            if any(other.has_quit_debugger for other in self._running if other is not attempt):
                continue
            if attempt.debugger and attempt.debugger.has_waiting_prompt():
                # The host's other runs would keep cards free for this run, which starts nothing meanwhile.
                self._leases.leave_queue()
                attempt.relay()
                attempt.debugger.serve()

    def _count_failures(self, attempt: Attempt) -> None:
        if attempt.has_left_its_lease():
            self._budget.forget_job(attempt.queued.index)
        else:
            self._budget.count_unfinished_job(attempt.queued.index, attempt.job_result)

    def _finish(self, attempt: Attempt) -> None:
        """Deal with the cards of a try that has ended, and queue the job again if the retry policy says so."""
        attempt.finish()
        self._count_failures(attempt)
        self._pool.drain(attempt.lease.cards)
        self._judge_cards(attempt)
        next_try = None
        if attempt.has_quit_debugger:
            self._stop_after_debugger()
        elif not self._budget.is_used_up():
            next_try = decide_next_try(attempt.queued, attempt.job_result, self._request.retries, self._pool.can_serve)
        if next_try is None:
            self._budget.count_finished_job(attempt.queued.index, attempt.job_result)
        else:
            self._requeue(attempt, next_try)

    def _stop_after_debugger(self) -> None:
        """End the run, as pytest ends its session when the user quits the debugger."""
        if self._queue or self._running or self._pausing:
            self._run.emit(events.Notice("You have quit the debugger, so the other jobs don't run to their end."))
            self._run.interrupts.note(signal.SIGINT)

    def _judge_cards(self, attempt: Attempt) -> None:
        """Set cards aside after a hardware fault, and take back those whose fault turned out to be the test's."""
        index = attempt.queued.index
        file = attempt.queued.job.file
        is_same_fault = any(fault.seen_on_other_cards for fault in attempt.result.faults.values())
        if is_same_fault and index in self._suspect_cards:
            same_failure = f"{file} failed in the same way on cards {format_ids(attempt.lease.cards)}"
            self._pool.give_back(self._suspect_cards.pop(index), f"{same_failure}, so the fault is the test's")
        fault = attempt.result.find_fault("hardware")
        if fault:
            self._pool.set_aside(_list_accused_cards(attempt), f"hardware fault in {file}: {fault.meaning}")

    def _requeue(self, attempt: Attempt, next_try: NextTry) -> None:
        index = attempt.queued.index
        if next_try.reason == "hardware":
            self._suspect_cards[index] = _list_accused_cards(attempt)
        self._run.emit(events.JobRequeued(index, next_try.reason, next_try.text, next_try.unrelated_failures))
        self._budget.count_unfinished_job(index, attempt.job_result)
        self._pausing.append((time.monotonic() + next_try.delay, next_try.queued))

    def _queue_after_pauses(self) -> None:
        now = time.monotonic()
        for ready_at, queued in self._pausing:
            if ready_at <= now:
                self._queue.add_to_front(queued)
        self._pausing = [(ready_at, queued) for ready_at, queued in self._pausing if ready_at > now]

    def _stop_for_failures(self) -> None:
        for attempt in self._running:
            # One that reached the limit by itself is ending, and is printing its failures.
            if len(attempt.result.faults) != attempt.maxfail:
                attempt.stop("stopped")
        self._queue.clear()
        self._pausing.clear()

    def _start_round(self) -> float:
        """Start what can start, and return the seconds until the next round."""
        if self._uses_all_cards() or not self._survey():
            return SURVEY_SECONDS
        if self._leases.free_cards():
            self._reorder_queue()
            self._start_all_that_fit()
        is_busy = bool(self._running or self._pausing) or self._pool.is_draining
        if not is_busy:
            self._block_misfits()
        self._queue_for_next_lease()
        if is_busy or not self._queue:
            self._wait_timer.reset()
            return SURVEY_SECONDS
        return self._wait_timer.next_delay(self._describe_obstacles())

    def _uses_all_cards(self) -> bool:
        """Tell whether the run has every card that it may use. Then there is nothing to ask npu-smi."""
        if not self._running:
            return False
        if self._request.debugger_options:
            return True
        leased = sum(len(attempt.lease.held) for attempt in self._running)
        if self._card_limit and leased >= self._card_limit:
            return True
        return leased >= len(self._pool.host.visible)

    def _survey(self) -> bool:
        """Look at the cards, and tell whether that worked.

        One bad answer from npu-smi is no reason to lose the run, nor are any number while jobs are running.
        """
        try:
            with self._run.interrupts.allowed():
                self._pool.refresh()
        except HostError as error:
            self._failed_surveys += 1
            if self._failed_surveys >= SURVEY_TRIES and not self._running:
                raise
            if self._failed_surveys == 1:
                self._run.emit(events.Notice(f"Warning: {error}"))
            return False
        self._failed_surveys = 0
        return True

    def _reorder_queue(self) -> None:
        running = [_to_slot(attempt) for attempt in self._running]
        seconds_left = self._queue.reorder(self._leases.reachable_host(), self._card_limit, running)
        if seconds_left:
            self._run.emit(events.Forecast(seconds_left))

    def _list_candidates(self) -> list[QueuedJob]:
        """List the jobs that could be the next one without taking the run over its limit of cards or of jobs."""
        if self._request.debugger_options and self._running:
            return []
        candidates = self._queue.first_of_each_need()
        if self._card_limit is None:
            return candidates
        cards_left = self._card_limit - sum(attempt.queued.need.cards for attempt in self._running)
        return [queued for queued in candidates if queued.need.cards <= cards_left]

    def _start_all_that_fit(self) -> None:
        while self._leases.free_cards() and not self._run.interrupts.received:
            if not self._start_first_that_fits():
                return

    def _start_first_that_fits(self) -> bool:
        """Start one job, and tell whether there was one that could start."""
        for queued in self._list_candidates():
            lease = self._leases.try_lease(queued.need, _describe_purpose(queued))
            if lease:
                self._start(queued, lease)
                return True
        return False

    def _start(self, queued: QueuedJob, lease: Lease) -> None:
        self._queue.remove(queued)
        result = self._run.result.all_jobs[queued.index]
        if result.tries and result.tries[-1].is_discarded:
            # Not sooner, since the last try is reported after all if no other one can start.
            self._run.folder.retire_log(queued.job)
            self._context.coverage.discard(queued.job)
        environment = self._environments[queued.job.group]
        kind: type[Attempt] = PytestAttempt
        if queued.job.lane.command:
            kind = CommandAttempt
        attempt = kind(queued, lease, environment, self._context, self._budget.maxfail_for(result))
        attempt.start()
        self._running.append(attempt)

    def _block_misfits(self) -> None:
        """Give up the jobs that the remaining cards can't serve.

        Call it only with nothing running, because a running job may still clear the cards that were set aside.
        """
        for first in self._queue.first_of_each_need():
            reason = self._pool.why_it_cannot_fit(first.need, self._request.max_cards)
            if reason:
                for queued in self._queue.with_need(first.need):
                    self._queue.remove(queued)
                    self._run.emit(events.JobBlocked(queued.index, f"It {reason}"))

    def _queue_for_next_lease(self) -> None:
        """Tell the host's other runs which cards this run waits for."""
        candidates = self._list_candidates()
        if candidates:
            self._leases.queue_for(candidates[0].need, _describe_purpose(candidates[0]))
        else:
            self._leases.leave_queue()

    def _describe_obstacles(self) -> str:
        waiting = self._queue.first_of_each_need()
        obstacles = [f"lane {queued.job.lane.name} ({self._leases.obstacles(queued.need)})" for queued in waiting]
        return " and ".join(dict.fromkeys(obstacles))


def _list_accused_cards(attempt: Attempt) -> tuple[Card, ...]:
    """List the cards that a try's hardware faults name. A fault that names none speaks against all of the try's."""
    cards = attempt.lease.cards
    devices: set[int] = set()
    for fault in attempt.result.faults.values():
        if fault.cause == "hardware":
            devices.update(fault.devices)
    return tuple(card for device, card in enumerate(cards) if device in devices) or cards


def _to_slot(attempt: Attempt) -> Slot:
    """Describe a running job for the schedule, in which it has started in the past."""
    queued = attempt.queued
    elapsed = attempt.elapsed
    seconds = max(queued.seconds, elapsed * OVERRUN_FACTOR)
    return Slot(Task(queued.index, queued.need, seconds), attempt.lease.held, -elapsed)


def _describe_purpose(queued: QueuedJob) -> str:
    """Say what a lease is for. Other runs and `cardlane devices` show this."""
    return f"{queued.job.file} in lane {queued.job.group}"
