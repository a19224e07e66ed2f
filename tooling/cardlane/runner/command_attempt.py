"""One try of a job whose lane has a `command`. Its exit status judges it, and so does any pytest beneath it."""

import dataclasses
import os
import re
from pathlib import Path

from cardlane import events
from cardlane.agent.command_session import PARENT_VARIABLE, SPEC_VARIABLE
from cardlane.agent.sitecustomize import MAIN_PROGRAMS_FILE, POST_MORTEM_VARIABLE, TRACED_SCRIPT_VARIABLE
from cardlane.lanes.commands import find_pytest_word, list_command_words, runs_pytest, spell_from_cwd
from cardlane.lanes.pytest_call import ADDOPTS_VARIABLE
from cardlane.lanes.scripts import IDLE_FILE_MESSAGE, only_defines_tests
from cardlane.processes.supervisor import CommandResult
from cardlane.results.unittest_log import explain_idle_unittest, has_unittest_failure
from cardlane.runner import log_reader
from cardlane.runner.attempt import Attempt, Judgement
from cardlane.runner.command_messages import CommandMessages
from cardlane.runner.job_environment import COMMAND_PLUGIN, name_program
from cardlane.runner.job_messages import SEARCHED_BYTES
from cardlane.runner.pytest_attempt import PYTEST_NO_TESTS, PYTEST_USAGE
from cardlane.runner.stacks import read_stacks

# torchrun logs this for each rank that it ends.
ENDED_BY_LAUNCHER = re.compile(r"Sending process (\d+) closing signal")


class CommandAttempt(Attempt):
    """Runs the lane's command. Without a pytest beneath it, the job has one result, which is named after its file."""

    _messages: CommandMessages

    def _open_messages(self, path: Path) -> None:
        self._messages = CommandMessages(path, self.queued.index, self._open_reader, self._run.emit)
        # It reads no message. It finds the cause of a failure in the whole of this try's log.
        self._whole_log = self._open_reader(self._folder / "no-messages", self._run.emit)

    def _build_command(self, spec_file: Path) -> list[str]:
        job = self.queued.job
        words = []
        for word in list_command_words(job.lane):
            # The ids of a file that was split by size are only the plan's reading, so our plugin picks those tests.
            if word == "{file}" and job.only and not job.known_tests:
                words += [spell_from_cwd(node, job.lane) for node in job.only]
            else:
                words.append(self._fill(word))
        words[0] = name_program(words[0], self._environment)
        position = find_pytest_word(words)
        if position is None:
            return words
        # The entry point is not enough, because the project may turn entry points off.
        words[position + 1 : position + 1] = ["-p", COMMAND_PLUGIN]
        return [*words, *self._run.request.pytest_args]

    def _complete_env(self, env: dict[str, str], spec_file: Path) -> None:
        for name in self.queued.job.lane.env:
            env[name] = self._fill(env[name])
        env[SPEC_VARIABLE] = os.fspath(spec_file)
        # This run may itself have been started by a test.
        for name in (PARENT_VARIABLE, "PYTEST_CURRENT_TEST", "PYTEST_XDIST_WORKER"):
            env.pop(name, None)
        self._add_debugger_variables(env)

    def _add_debugger_variables(self, env: dict[str, str]) -> None:
        """Pass `--pdb` and `--trace` to any pytest beneath the command, and to the Python scripts that it runs."""
        job = self.queued.job
        request = self._run.request
        if not request.debugger_options:
            return
        env[ADDOPTS_VARIABLE] = " ".join([env.get(ADDOPTS_VARIABLE, ""), *request.debugger_options])
        if "--pdb" in request.debugger_options:
            env[POST_MORTEM_VARIABLE] = "1"
        if "--trace" in request.debugger_options and not runs_pytest(job.lane):
            env[TRACED_SCRIPT_VARIABLE] = os.path.realpath(request.project.root / job.file)

    def _relay_messages(self) -> None:
        self._messages.relay()
        for session in self._messages.sessions:
            self._check_imports(session.reader)

    def _count_finished_tests(self) -> int:
        return sum(len(session.finished) for session in self._messages.sessions)

    def _has_read_file(self) -> bool:
        return any(session.reader.has_read_file for session in self._messages.sessions)

    def _judge(self, outcome: CommandResult) -> Judgement:
        problem = f"the command {self._describe_outcome(outcome)}"
        if outcome.hung_test:
            return self._judge_hung_pytest(outcome.hung_test)
        self._messages.emit_results(self._list_ended_by_launcher(outcome))
        if outcome.how == "stopped" and self._stopped_as:
            return Judgement(self._stopped_as, problem)
        if outcome.how == "timed-out" and outcome.limit == "test":
            return self._judge_hung_command(problem)
        if outcome.how != "exited":
            return self._judge_as_broken(problem)
        idle_files = self._list_idle_test_files()
        judgement = Judgement("finished")
        if self._messages.sessions or runs_pytest(self.queued.job.lane):
            judgement = self._judge_pytest(outcome, problem)
        elif outcome.returncode != 0 or not idle_files:
            self._emit_own_result(outcome, problem)
        if outcome.returncode == 0:
            for file in idle_files:
                self._run.emit(events.TestFinished(self.queued.index, file, "error", 0, IDLE_FILE_MESSAGE, ""))
        return judgement

    def _judge_hung_pytest(self, test: str) -> Judgement:
        self._messages.drop_sessions_after_cut()
        self._messages.emit_results(ended_by_launcher=())
        reader = None
        # If another rank has failed the test, that failure says more than the timeout.
        if test in self.result.running:
            reader = next(session.reader for session in self._messages.sessions if test in session.running)
        return self._judge_hang(test, reader)

    def _judge_hung_command(self, problem: str) -> Judgement:
        """Fail a command that has no pytest beneath it, and so is one test."""
        file = self.queued.job.file
        result = events.TestFinished(self.queued.index, file, "failed", self.elapsed, "", read_stacks(self._folder))
        self._run.emit(self._as_failure(result, problem))
        return Judgement("broken", problem, hung_test=file)

    def _list_idle_test_files(self) -> list[str]:
        """List the project's files that were a main program, and that only define pytest tests."""
        record = self._folder / MAIN_PROGRAMS_FILE
        if not record.exists():
            return []
        root = self._run.request.project.root.resolve()
        programs = {Path(os.fsdecode(name)).resolve() for name in record.read_bytes().split(b"\0")[:-1]}
        own_files = [file for file in sorted(programs) if file.suffix == ".py" and file.is_relative_to(root)]
        return [file.relative_to(root).as_posix() for file in own_files if only_defines_tests(file)]

    def _emit_own_result(self, outcome: CommandResult, problem: str) -> None:
        job = self.queued.job
        result = events.TestFinished(self.queued.index, job.file, "passed", self.elapsed, "", "")
        if outcome.returncode != 0:
            self._run.emit(self._as_failure(result, problem))
            return
        log = self._read_log()
        reason = explain_idle_unittest(log)
        if has_unittest_failure(log):
            result = self._as_failure(result, f"{problem}, but unittest reported a failure")
        elif reason:
            result = dataclasses.replace(result, outcome="skipped", message=reason)
        self._run.emit(result)

    def _as_failure(self, result: events.TestFinished, message: str) -> events.TestFinished:
        return dataclasses.replace(result, outcome="failed", message=message, fault=self._find_fault(result.test))

    def _judge_pytest(self, outcome: CommandResult, problem: str) -> Judgement:
        """Judge a command that has exited, and whose tests have been emitted. They must account for its status."""
        readers = [session.reader for session in self._messages.sessions]
        statuses = {reader.verdict.status for reader in readers if reader.verdict}
        has_failures = bool(self.result.faults)
        is_bad_usage = PYTEST_USAGE in statuses or (not statuses and outcome.returncode == PYTEST_USAGE)
        if is_bad_usage and not has_failures and not any(reader.conftest_is_broken for reader in readers):
            if runs_pytest(self.queued.job.lane):
                return Judgement("bad-usage", problem)
            return self._judge_as_broken(f"{problem}, and a pytest refused its arguments or found no such test")

        was_cut_short = not all(reader.session_is_over for reader in readers)
        if self.result.running or (was_cut_short and not has_failures):
            return self._judge_as_broken(f"{problem}, and a pytest ended before its session was over", crashed=True)
        found_nothing = statuses == {PYTEST_NO_TESTS} and runs_pytest(self.queued.job.lane)
        if outcome.returncode != 0 and not has_failures and not found_nothing:
            return self._judge_as_broken(problem)
        return Judgement("finished")

    def _judge_as_broken(self, problem: str, *, crashed: bool = False) -> Judgement:
        blamed = next(iter(self.result.running), self.queued.job.file)
        # Only a pytest that we call ourselves can be told to run the rest of its file.
        can_run_the_rest = crashed and not self.queued.job.takes_any_file
        return Judgement("broken", problem, self._find_fault(blamed), crashed=can_run_the_rest)

    def _find_fault(self, blamed: str) -> events.Fault:
        reader = self._whole_log
        for session in self._messages.sessions:
            if blamed in session.running:
                reader = session.reader
        return self._diagnose_early_end(reader, blamed)

    def _list_ended_by_launcher(self, outcome: CommandResult) -> set[int]:
        if outcome.how != "exited" or not any(session.running for session in self._messages.sessions):
            return set()
        return set(map(int, ENDED_BY_LAUNCHER.findall(self._read_log())))

    def _read_log(self) -> str:
        return log_reader.read_both_ends(self._log, self._output.start, log_reader.size_of(self._log), SEARCHED_BYTES)
