"""One try of a job that pytest runs."""

import time
from pathlib import Path

from cardlane import events
from cardlane.processes.supervisor import CommandResult
from cardlane.runner.attempt import Attempt, Judgement
from cardlane.runner.job_messages import MessageReader, PytestVerdict
from cardlane.runner.pytest_command import build_pytest_command

PYTEST_OK = 0
PYTEST_TESTS_FAILED = 1
PYTEST_INTERRUPTED = 2
PYTEST_USAGE = 4
PYTEST_NO_TESTS = 5

# After pytest's verdict, its process has this long to exit. Engines shut down and coverage is saved in that time.
EXIT_GRACE_SECONDS = 10
MOST_AWAITED_NAMES = 10


class PytestAttempt(Attempt):
    """Runs one pytest, and emits the result of each test as soon as there is one."""

    _messages: MessageReader
    # Whether the process was still there long after its verdict.
    _has_lingered = False

    def _open_messages(self, path: Path) -> None:
        self._messages = self._open_reader(path, self._run.emit)

    def _build_command(self, spec_file: Path) -> list[str]:
        job = self.queued.job
        command = build_pytest_command(job, self._environment, spec_file, self.maxfail)
        request = self._run.request
        return [*command, *request.debugger_options, *map(self._fill, job.lane.args), *request.pytest_args]

    def _complete_env(self, env: dict[str, str], spec_file: Path) -> None:
        """Add nothing, because pytest gets the spec as an option."""

    def _relay_messages(self) -> None:
        self._messages.relay()
        verdict = self._messages.verdict
        if verdict and self._outcome is None and time.monotonic() > verdict.heard_at + EXIT_GRACE_SECONDS:
            self._has_lingered = True
            self._process.stop()
        self._check_imports(self._messages)

    def _count_finished_tests(self) -> int:
        return len(self.result.cases)

    def _has_read_file(self) -> bool:
        return self._messages.has_read_file

    def _judge(self, outcome: CommandResult) -> Judgement:
        if outcome.hung_test:
            reader = None
            if outcome.hung_test in self.result.running:
                reader = self._messages
            return self._judge_hang(outcome.hung_test, reader)
        lingering = ""
        verdict = self._messages.verdict
        if verdict and self._was_ended_after_verdict(outcome, verdict):
            # Only the process was ended. pytest itself had finished, so its verdict stands.
            outcome = CommandResult("exited", verdict.status)
            lingering = _describe_lingering(verdict.waits_for)
        ending = self._decide_ending(outcome)
        problem = ""
        if ending != "finished":
            problem = f"pytest {self._describe_outcome(outcome)}"
            if outcome.returncode == PYTEST_OK:
                problem += " before its session was over"
        fault = None
        if ending == "broken":
            blamed = next(iter(self.result.running), self.queued.job.file)
            fault = self._diagnose_early_end(self._messages, blamed)
        crashed = outcome.how in ("exited", "lost") and not self._messages.session_is_over
        return Judgement(ending, problem, fault, crashed, lingering)

    def _was_ended_after_verdict(self, outcome: CommandResult, verdict: PytestVerdict) -> bool:
        if outcome.how not in ("stopped", "timed-out") or self._stopped_as is not None:
            return False
        # pytest also gives a verdict when the signal that ends a job interrupts it, as at a timeout.
        if verdict.status == PYTEST_INTERRUPTED:
            return outcome.how == "stopped" and self._has_lingered
        return True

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


def _describe_lingering(waits_for: list[str]) -> str:
    sentence = "pytest gave its verdict and didn't exit, so it was ended."
    if waits_for:
        sentence += f" Still running at the verdict: {', '.join(waits_for[:MOST_AWAITED_NAMES])}."
    return sentence
