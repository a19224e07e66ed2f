"""One try of a job: a pytest process on its lease."""

import dataclasses
import functools
import json
import shutil
import tempfile
import time
from pathlib import Path

from cardlane import events
from cardlane.lanes.scripts import SCRIPT_MESSAGE, is_script
from cardlane.leases.manager import Lease
from cardlane.processes.supervisor import CommandResult, CommandSpec
from cardlane.processes.supervisor_client import SupervisedProcess, describe_result
from cardlane.results.attempt import AttemptResult
from cardlane.results.gaps import describe_cure
from cardlane.runner import log_reader
from cardlane.runner.context import RunContext
from cardlane.runner.job_environment import JobEnvironment, private_folder_variables
from cardlane.runner.job_messages import MessageReader
from cardlane.runner.pytest_command import build_pytest_command, make_job_spec
from cardlane.runner.substitutions import read_substitutions
from cardlane.scheduling.queue import QueuedJob
from cardlane.store.run_folder import require_space

PYTEST_OK = 0
PYTEST_TESTS_FAILED = 1
PYTEST_INTERRUPTED = 2
PYTEST_USAGE = 4
PYTEST_NO_TESTS = 5

# `cardlane.agent.sitecustomize` writes these files in the try's own folder.
STACKS_FILE = "stacks"
OUTSIDE_LEASE_FILE = "outside-lease"
STACK_BYTES = 1 << 17
# After pytest's verdict, its process has this long to exit. Engines shut down and coverage is saved in that time.
EXIT_GRACE_SECONDS = 10
MOST_AWAITED_NAMES = 10


class Attempt:
    """Starts a job's pytest, and turns what it does into events.

    Call `start`, then `relay` until `has_ended`, then `relay` once more, and `finish`.
    """

    # `start` sets these.
    _started_at: float
    _spec: CommandSpec
    _process: SupervisedProcess

    def __init__(
        self, queued: QueuedJob, lease: Lease, environment: JobEnvironment, context: RunContext, maxfail: int | None
    ) -> None:
        self.queued = queued
        self.lease = lease
        # The number of failures at which pytest stops by itself.
        self.maxfail = maxfail
        self.job_result = context.run.result.all_jobs[queued.index]
        self._environment = environment
        self._context = context
        self._run = context.run
        self._log = self._run.folder.log_of(queued.job)
        self._folder = Path(tempfile.mkdtemp(prefix="job-", dir=context.scratch))
        self._output = log_reader.LiveOutput(self._log, queued.index, self._run.emit)
        self._messages = self._open_messages()
        self._stopped_as: events.Ending | None = None
        self._outcome: CommandResult | None = None
        self._outside_lease = ""

    @property
    def result(self) -> AttemptResult:
        """What this try has shown so far."""
        return self.job_result.tries[-1]

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self._started_at

    @property
    def _files_root(self) -> Path:
        """The folder from which the job's file counts."""
        if self.queued.job.is_suite:
            return self._environment.pythonpath_folder
        return self._run.request.project.root

    def start(self) -> None:
        self._started_at = time.monotonic()
        job = self.queued.job
        root = self._run.request.project.root
        spec_file = self._folder / "job.json"
        refusals = self._folder / OUTSIDE_LEASE_FILE
        spec = make_job_spec(self.queued, self._run.request, self._files_root, self._messages.file, self._log, refusals)
        spec_file.write_text(json.dumps(dataclasses.asdict(spec)))
        self._spec = CommandSpec(
            command=[
                *build_pytest_command(job, self._environment, spec_file, self.maxfail),
                *job.lane.args,
                *self._run.request.pytest_args,
            ],
            env=self._build_env(),
            cwd=str(root / job.lane.cwd),
            log=str(self._log),
            timeout=job.lane.timeout,
            descriptors=list(self.lease.descriptors),
            stacks=str(self._folder / STACKS_FILE),
            scratch=str(self._folder),
        )
        self._run.emit(self._describe_start())
        warm_start = self._context.warm_servers.for_job(self._environment, job.file)
        self._process = self._context.supervisors.start(self._spec, warm_start)

    def stop(self, ending: events.Ending) -> None:
        """Ask the job to end. The first call decides how its end is reported."""
        if self._stopped_as is None:
            self._stopped_as = ending
        self._process.stop()

    def has_ended(self) -> bool:
        """Tell whether all processes of the job are gone. As soon as they are, release the lease."""
        if self._outcome is None:
            self._outcome = self._process.answer()
            if self._outcome is not None:
                self.lease.release.close()
        return self._outcome is not None

    def relay(self) -> None:
        """Emit what the job has written since the last call."""
        # The log first, so that a test's result follows its output.
        self._output.relay()
        self._messages.relay()
        if self.has_left_its_lease():
            self.stop("stopped")
        verdict = self._messages.verdict
        if verdict and self._outcome is None and time.monotonic() > verdict.heard_at + EXIT_GRACE_SECONDS:
            self._process.stop()
        self._context.import_check.check_imported(self.queued.job.lane, self._environment, self._messages.imported)

    def has_left_its_lease(self) -> bool:
        """Tell whether the job has asked for other cards, which it may get in another try."""
        return not self.queued.need.first_ids and bool(self._read_outside_lease())

    def finish(self) -> None:
        """Emit the end of the try, and remove its scratch files."""
        assert self._outcome is not None
        job = self.queued.job
        end = self._describe_end(self._outcome)
        if end.ending == "finished" and self._is_script():
            self._run.emit(events.TestFinished(self.queued.index, job.file, "error", 0, SCRIPT_MESSAGE, ""))
        if end.lingering:
            self._run.emit(events.Notice(f"{job.file}: {end.lingering}"))
        if end.stacks:
            with open(self._log, "a", encoding="utf-8") as log:
                log.write(f"\nStacks at the timeout:\n{end.stacks}")
        if end.leftovers:
            self._run.emit(events.Notice(f"{job.file} left processes behind, now ended: {', '.join(end.leftovers)}."))
        for kind, name in read_substitutions(self._folder):
            self._run.emit(events.Substituted(self.queued.index, kind, name))
        # With a new time, so that the record stays in the order of time.
        self._run.emit(dataclasses.replace(end, time=time.time()))
        self._context.coverage.keep(job, self._environment, self._folder)
        shutil.rmtree(self._folder, ignore_errors=True)

    def _is_script(self) -> bool:
        """Tell whether pytest has read the job's file, and found only code that it doesn't run."""
        selection = self.result.selection
        if selection is None or selection.found or not self._messages.has_read_file:
            return False
        file = self.queued.job.file
        was_skipped_or_failed = any(case.test == file for case in self.result.cases)
        return not was_skipped_or_failed and is_script(self._files_root / file)

    def _open_messages(self) -> MessageReader:
        gap_cure = None
        if self._context.pool.backend.is_simulated:
            gap_cure = functools.partial(describe_cure, self._run.request.project, self.queued.job)
        return MessageReader(
            file=self._folder / "messages",
            log=self._log,
            job=self.queued.index,
            emit=self._run.emit,
            ruled_out=self.job_result.earlier_hardware_fault,
            gap_cure=gap_cure,
        )

    def _build_env(self) -> dict[str, str]:
        pool = self._context.pool
        job_env = self._environment.job_env
        our_ids = {card.id for card in self.lease.held}
        foreign_ids = [str(card.id) for card in pool.host.cards if card.id not in our_ids]

        env = dict(job_env)
        env |= private_folder_variables(job_env, self._folder, self._log.with_suffix(".cann"))
        env |= pool.leases.variables(self.lease, job_env, self._folder)
        env |= self._context.coverage.variables(self._environment)
        # These are for `cardlane.agent.sitecustomize`.
        env["CARDLANE_JOB"] = str(self._folder)
        env["CARDLANE_FOREIGN_CARDS"] = ",".join(foreign_ids)
        env["CARDLANE_FIRST_IDS"] = ""
        if self.queued.need.first_ids:
            env["CARDLANE_FIRST_IDS"] = "1"
        return env

    def _describe_start(self) -> events.JobStarted:
        lane = self.queued.job.lane
        return events.JobStarted(
            job=self.queued.index,
            cards=tuple(card.id for card in self.lease.cards),
            chip=self._context.pool.backend.posed_chip(lane) or self.lease.cards[0].family,
            lane_chip=lane.chip,
            ports=(self.lease.ports.first, self.lease.ports.last),
            python=self._environment.python,
            exclusive=self.queued.need.alone,
        )

    def _describe_end(self, outcome: CommandResult) -> events.JobFinished:
        lingering = ""
        verdict = self._messages.verdict
        if verdict and outcome.how in ("stopped", "timed-out") and self._stopped_as is None:
            # Only the process was ended. pytest itself had finished, so its verdict stands.
            outcome = CommandResult("exited", verdict.status)
            lingering = _describe_lingering(verdict.waits_for)
        ending = self._decide_ending(outcome)
        problem = ""
        log_tail = ""
        if ending != "finished":
            problem = f"pytest {describe_result(outcome, self._spec)}"
            if outcome.returncode == PYTEST_OK:
                problem += " before its session was over"
            log_tail = log_reader.read_tail(self._log, self._output.start, log_reader.size_of(self._log))
        fault = None
        if ending == "broken":
            require_space(self._log.parent)
            require_space(self._folder)
            blamed = next(iter(self.result.running), self.queued.job.file)
            fault = self._messages.diagnose_early_end(blamed, after_refusal=bool(self._read_outside_lease()))
        stacks_file = self._folder / STACKS_FILE
        return events.JobFinished(
            job=self.queued.index,
            ending=ending,
            seconds=self.elapsed,
            problem=problem,
            log_tail=log_tail,
            fault=fault,
            stacks=log_reader.read_both_ends(stacks_file, 0, log_reader.size_of(stacks_file), STACK_BYTES),
            leftovers=tuple(outcome.leftovers),
            crashed=outcome.how in ("exited", "lost") and not self._messages.session_is_over,
            outside_lease=self._read_outside_lease(),
            lingering=lingering,
        )

    def _decide_ending(self, outcome: CommandResult) -> events.Ending:
        """Say how the try ended. pytest's status alone isn't believed: `os._exit(0)` in a test makes it look green."""
        if outcome.how == "stopped" and self._stopped_as:
            return self._stopped_as
        expected_statuses = [PYTEST_OK, PYTEST_NO_TESTS]
        if self.result.faults:
            expected_statuses += [PYTEST_TESTS_FAILED, PYTEST_INTERRUPTED, PYTEST_USAGE]
        # `pytest.exit` may end the session with status 0 while a file is being imported.
        has_collected = self.result.selection is not None or bool(self.result.faults)
        if self._messages.session_is_over and has_collected and outcome.returncode in expected_statuses:
            return "finished"
        if outcome.returncode == PYTEST_USAGE and not self._messages.conftest_is_broken:
            return "bad-usage"
        return "broken"

    def _read_outside_lease(self) -> str:
        """Return the first thing that the guard on the lease has kept a process from doing."""
        if not self._outside_lease:
            refusals = log_reader.read_tail(self._folder / OUTSIDE_LEASE_FILE, 0, log_reader.TAIL_BYTES)
            self._outside_lease = refusals.partition("\n")[0]
        return self._outside_lease


def _describe_lingering(waits_for: list[str]) -> str:
    sentence = "pytest gave its verdict and didn't exit, so it was ended."
    if waits_for:
        sentence += f" Still running at the verdict: {', '.join(waits_for[:MOST_AWAITED_NAMES])}."
    return sentence
