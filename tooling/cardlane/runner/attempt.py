"""One try of a job on its lease. `pytest_attempt` and `command_attempt` add what is particular to each kind of job."""

import abc
import dataclasses
import functools
import json
import shutil
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from cardlane import events
from cardlane.agent.command_session import SPEC_VARIABLE
from cardlane.agent.sitecustomize import OUTSIDE_LEASE_FILE, POST_MORTEM_VARIABLE, STACKS_FILE, TRACED_SCRIPT_VARIABLE
from cardlane.config.placeholders import fill_placeholders
from cardlane.lanes.commands import runs_pytest, spell_for_command
from cardlane.lanes.scripts import SCRIPT_MESSAGE, is_script
from cardlane.leases.manager import Lease
from cardlane.processes.supervisor import CommandResult, CommandSpec, LimitKind
from cardlane.processes.supervisor_client import SupervisedProcess, describe_result
from cardlane.results.attempt import AttemptResult
from cardlane.results.gaps import describe_cure
from cardlane.runner import log_reader
from cardlane.runner.context import RunContext
from cardlane.runner.debugging import JobDebugger
from cardlane.runner.forgotten_breakpoints import BreakpointWatch
from cardlane.runner.job_environment import JobEnvironment, private_folder_variables
from cardlane.runner.job_messages import MessageReader
from cardlane.runner.pytest_command import make_job_spec
from cardlane.runner.stacks import copy_stacks_to_log, read_stacks
from cardlane.runner.substitutions import read_substitutions
from cardlane.runner.time_limits import Limit, choose_limits, count_seconds_before_hangs
from cardlane.scheduling.failure_budget import may_start_afresh
from cardlane.scheduling.queue import QueuedJob
from cardlane.store.write_errors import require_space


@dataclass(frozen=True)
class Judgement:
    """How a try has ended. The fields mean the same as those of `events.JobFinished`."""

    ending: events.Ending
    problem: str = ""
    fault: events.Fault | None = None
    crashed: bool = False
    lingering: str = ""
    hung_test: str | None = None


class Attempt(abc.ABC):
    """Starts a job's process, and turns what it does into events.

    Call `start`, then `relay` until `has_ended`, then `relay` once more, and `finish`.
    """

    # `start` sets these.
    _started_at: float
    _spec: CommandSpec
    _process: SupervisedProcess
    _placeholders: dict[str, str]
    _limits: dict[LimitKind, Limit]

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
        self._output = log_reader.LiveOutput(
            self._log, queued.index, self._run.emit, is_shown=self._run.request.shows_output
        )
        self._stopped_as: events.Ending | None = None
        self._outcome: CommandResult | None = None
        self._outside_lease = ""
        self._breakpoints = BreakpointWatch(self._folder, self._run.emit)
        self.debugger: JobDebugger | None = None
        if self._run.request.has_terminal:
            self.debugger = JobDebugger(self._folder, queued.index, self._output, self._run)

    @property
    def result(self) -> AttemptResult:
        """What this try has shown so far."""
        return self.job_result.tries[-1]

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self._started_at

    @property
    def has_quit_debugger(self) -> bool:
        """Whether the user has left one of the job's debuggers with `quit` or Ctrl-D."""
        return self.debugger is not None and self.debugger.has_quit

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
        messages = self._folder / "messages"
        refusals = self._folder / OUTSIDE_LEASE_FILE
        spec = make_job_spec(self.queued, self._run.request, self._files_root, messages, self._log, refusals)
        spec_file.write_text(json.dumps(dataclasses.asdict(spec)))
        self._open_messages(messages)

        env = self._build_env()
        self._placeholders = {
            "cards": str(len(self.lease.cards)),
            "port": env["MASTER_PORT"],
            "file": spell_for_command(job.file, job.lane),
            "python": self._environment.python,
        }
        self._complete_env(env, spec_file)
        self._limits = choose_limits(job, root, is_simulated=self._context.pool.backend.is_simulated)
        if self._run.request.debugger_options:
            self._limits = dict.fromkeys(self._limits, Limit())
        self._spec = CommandSpec(
            command=self._build_command(spec_file),
            env=env,
            cwd=str(root / job.lane.cwd),
            log=str(self._log),
            timeout=self._limits["job"].seconds - count_seconds_before_hangs(self.job_result),
            descriptors=list(self.lease.descriptors),
            stacks=str(self._folder / STACKS_FILE),
            scratch=str(self._folder),
            signals_group=bool(job.lane.command),
            messages=str(messages),
            test_timeout=self._limits["test"].seconds,
            idle_timeout=self._limits["idle"].seconds,
            is_one_test=not runs_pytest(job.lane),
        )
        self._run.emit(self._describe_start())
        warm_start = self._context.warm_servers.for_job(self._environment, job.file)
        self._process = self._context.supervisors.start(self._spec, warm_start)

    def stop(self, ending: events.Ending) -> None:
        """Ask the job to end. The first call decides how its end is reported."""
        if self._stopped_as is None:
            self._stopped_as = ending
        if self.debugger:
            self.debugger.close()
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
        self._relay_messages()
        if self.has_left_its_lease():
            self.stop("stopped")
        self._breakpoints.check(self._count_finished_tests())
        if self._breakpoints.problem and self._outcome is None:
            self._process.stop()

    def has_left_its_lease(self) -> bool:
        """Tell whether the job has asked for other cards, which it may get in another try."""
        return not self.queued.need.first_ids and bool(self._read_outside_lease())

    def finish(self) -> None:
        """Emit the end of the try, and remove its scratch files."""
        assert self._outcome is not None
        job = self.queued.job
        if self.debugger:
            self.debugger.close()
        title = self.job_result.plan.title
        end = self._describe_end(self._outcome)
        if end.ending == "finished" and self._is_script():
            self._run.emit(events.TestFinished(self.queued.index, job.file, "error", 0, SCRIPT_MESSAGE, ""))
        if end.lingering:
            self._run.emit(events.Notice(f"{title}: {end.lingering}"))
        if end.stacks:
            limit = self._limits[self._outcome.limit]
            reason = f"{end.hung_test or 'The job'} ran past its limit of {limit.seconds:g} s ({limit.origin})."
            copy_stacks_to_log(self._folder, self._log, reason)
        if end.leftovers:
            self._run.emit(events.Notice(f"{title} left processes behind, now ended: {', '.join(end.leftovers)}."))
        for kind, name in read_substitutions(self._folder):
            self._run.emit(events.Substituted(self.queued.index, kind, name))
        # With a new time, so that the record stays in the order of time.
        self._run.emit(dataclasses.replace(end, time=time.time()))
        self._context.coverage.keep(job, self._environment, self._folder)
        shutil.rmtree(self._folder, ignore_errors=True)

    @abc.abstractmethod
    def _open_messages(self, path: Path) -> None:
        """Get ready to read what our pytest plugin writes to a path."""

    @abc.abstractmethod
    def _build_command(self, spec_file: Path) -> list[str]:
        """Return the words that start the job's process."""

    @abc.abstractmethod
    def _complete_env(self, env: dict[str, str], spec_file: Path) -> None:
        """Change the variables of the job's process."""

    @abc.abstractmethod
    def _relay_messages(self) -> None:
        """Take in what our pytest plugin has written since the last call."""

    @abc.abstractmethod
    def _count_finished_tests(self) -> int:
        """Count the results that our pytest plugin has sent so far."""

    @abc.abstractmethod
    def _has_read_file(self) -> bool:
        """Tell whether a pytest has looked into the job's file."""

    @abc.abstractmethod
    def _judge(self, outcome: CommandResult) -> Judgement:
        """Emit the results that are still missing, and say how the try has ended."""

    def _fill(self, word: str) -> str:
        return fill_placeholders(word, self._placeholders)

    def _describe_outcome(self, outcome: CommandResult) -> str:
        """Say how the process ended, as the end of a sentence that begins with its name."""
        if outcome.how != "timed-out":
            return describe_result(outcome, self._spec)
        limit = self._limits[outcome.limit]
        text = f"timed out after {limit.seconds:g} s"
        if outcome.limit == "idle":
            text += " in which no test started or ended"
        lane = self.queued.job.lane
        if lane.test_timeout or lane.scaled_timeout:
            text += f" ({limit.origin})"
        return text

    def _judge_hang(self, test: str, reader: MessageReader | None) -> Judgement:
        """Fail a hung test. `reader` is that of a pytest which was running it, unless the test has a result already."""
        if reader:
            require_space(self._log.parent)
            self._run.emit(reader.describe_hung_test(test, self._limits["test"], read_stacks(self._folder)))
        ending: events.Ending = self._stopped_as or "broken"
        faults = self.result.faults.values()
        if self.maxfail and len(faults) >= self.maxfail and not any(map(may_start_afresh, faults)):
            # Here pytest would have stopped by itself, and the later tests would be skipped.
            ending = "stopped"
        return Judgement(ending, f"pytest was ended, because {test} timed out", hung_test=test)

    def _check_imports(self, reader: MessageReader) -> None:
        self._context.import_check.check_imported(self.queued.job.lane, self._environment, reader.imported)

    def _diagnose_early_end(self, reader: MessageReader, blamed: str) -> events.Fault:
        require_space(self._log.parent)
        require_space(self._folder)
        return reader.diagnose_early_end(blamed, after_refusal=bool(self._read_outside_lease()))

    def _is_script(self) -> bool:
        """Tell whether pytest has read the job's file, and found only code that it doesn't run."""
        selection = self.result.selection
        if selection is None or selection.found or not self._has_read_file():
            return False
        file = self.queued.job.file
        was_skipped_or_failed = any(case.test == file for case in self.result.cases)
        return not was_skipped_or_failed and is_script(self._files_root / file)

    def _open_reader(self, file: Path, emit: events.Emit) -> MessageReader:
        gap_cure = None
        if self._context.pool.backend.is_simulated:
            gap_cure = functools.partial(describe_cure, self._run.request.project, self.queued.job)
        return MessageReader(
            file=file,
            log=self._log,
            job=self.queued.index,
            emit=emit,
            ruled_out=self.job_result.earlier_hardware_fault,
            gap_cure=gap_cure,
        )

    def _build_env(self) -> dict[str, str]:
        pool = self._context.pool
        job_env = self._environment.job_env
        our_ids = {card.id for card in self.lease.held}
        foreign_ids = [str(card.id) for card in pool.host.cards if card.id not in our_ids]

        env = dict(job_env)
        # This run may itself be the command of a job.
        for name in (SPEC_VARIABLE, POST_MORTEM_VARIABLE, TRACED_SCRIPT_VARIABLE):
            env.pop(name, None)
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
        command: tuple[str, ...] = ()
        if lane.command:
            command = tuple(self._spec.command)
        return events.JobStarted(
            job=self.queued.index,
            cards=tuple(card.id for card in self.lease.cards),
            chip=self._context.pool.backend.posed_chip(lane) or self.lease.cards[0].family,
            lane_chip=lane.chip,
            ports=(self.lease.ports.first, self.lease.ports.last),
            python=self._environment.python,
            exclusive=self.queued.need.alone,
            command=command,
        )

    def _describe_end(self, outcome: CommandResult) -> events.JobFinished:
        judgement = self._judge(outcome)
        if judgement.ending == "broken" and self._breakpoints.problem:
            judgement = dataclasses.replace(judgement, problem=self._breakpoints.problem)
        elif judgement.ending == "broken" and self.has_quit_debugger:
            judgement = dataclasses.replace(judgement, problem="you quit the debugger")
        log_tail = ""
        if judgement.ending != "finished":
            log_tail = log_reader.read_tail(self._log, self._output.start, log_reader.size_of(self._log))
        return events.JobFinished(
            job=self.queued.index,
            ending=judgement.ending,
            seconds=self.elapsed,
            problem=judgement.problem,
            log_tail=log_tail,
            fault=judgement.fault,
            stacks=read_stacks(self._folder),
            leftovers=tuple(outcome.leftovers),
            crashed=judgement.crashed,
            outside_lease=self._read_outside_lease(),
            lingering=judgement.lingering,
            hung_test=judgement.hung_test,
        )

    def _read_outside_lease(self) -> str:
        """Return the first thing that the guard on the lease has kept a process from doing."""
        if not self._outside_lease:
            refusals = log_reader.read_tail(self._folder / OUTSIDE_LEASE_FILE, 0, log_reader.TAIL_BYTES)
            self._outside_lease = refusals.partition("\n")[0]
        return self._outside_lease
