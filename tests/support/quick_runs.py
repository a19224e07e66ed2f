"""Run `cardlane` in the test's own process, with each job's pytest in a fork of it.

A real run starts several new Pythons for each job, and their imports take nearly all of its time. A quick run has the
same command line, runner, leases, agent, pytest and reports. It has no supervisors, so it knows no timeout, and it
neither finds nor ends what a job leaves behind. Use a real run to test those, and anything about signals.
"""

import contextlib
import gc
import importlib
import os
import posix
import signal
import sys
import tempfile
import time
import traceback
from unittest import mock

import pytest

from cardlane.backends import BACKENDS
from cardlane.cli import main
from cardlane.processes.supervisor import CommandResult
from support.workspace import Outcome, Workspace

POLL_SECONDS = 0.02
# A job that runs longer is killed, so that a broken test fails instead of hanging.
LONGEST_JOB_SECONDS = 120


class QuickWorkspace(Workspace):
    """A workspace whose `cardlane` and `run` are quick. `start` still starts a real process."""

    def cardlane(self, *words, cwd=None, **env):
        with self.entered(cwd, **env), tempfile.TemporaryFile("w+") as stdout, tempfile.TemporaryFile("w+") as stderr:
            with contextlib.redirect_stdout(stdout), contextlib.redirect_stderr(stderr):
                try:
                    status = main([str(word) for word in words])
                except SystemExit as error:
                    status = error.code
            stdout.seek(0)
            stderr.seek(0)
            return Outcome(status, stdout.read(), stderr.read())

    def run(self, *words, **options):
        # Naming the Python saves the search for one.
        return super().run("--python", sys.executable, *words, **options)

    @contextlib.contextmanager
    def entered(self, cwd=None, **env):
        """Give this process the workspace's folder and environment, and have its runs fork their jobs."""
        # Measuring coverage would triple the time of each small Python that a run starts.
        inherited = {name: value for name, value in self.env.items() if not name.startswith("COVERAGE_")}
        with mock.patch.dict(os.environ, inherited | env, clear=True), pytest.MonkeyPatch.context() as patch:
            patch.chdir(cwd or self.root)
            patch.setattr("cardlane.runner.context.Supervisors", ForkingSupervisors)
            patch.setattr("cardlane.runner.dispatcher.SURVEY_SECONDS", 0.1)
            for backend in BACKENDS.values():
                patch.setattr(backend, "target_python", _probe_our_python_once(backend.target_python))
            yield


_found_pythons = {}


def _probe_our_python_once(find_target_python):
    """Wrap a backend's `target_python`, which would start this same Python for each lane of each run."""

    def find_or_recall(backend, lane, named, env):
        if named != sys.executable:
            return find_target_python(backend, lane, named, env)
        if named not in _found_pythons:
            _found_pythons[named] = find_target_python(backend, lane, named, env)
        return _found_pythons[named]

    return find_or_recall


class ForkingSupervisors:
    """Takes the place of the runner's `Supervisors`."""

    def __init__(self, warm_servers):
        pass

    def start(self, spec, warm_start=None):
        return ForkedPytest(spec)

    def wait(self, seconds):
        time.sleep(POLL_SECONDS)


class ForkedPytest:
    """Takes the place of a supervised process whose command is `python -m pytest`."""

    def __init__(self, spec):
        assert spec.command[1:3] == ["-m", "pytest"], "A quick run can start only pytest."
        self._is_stopped = False
        self._has_ended = False
        self._pid = os.fork()
        if self._pid == 0:
            status = 1
            try:
                _become_a_job(spec)
                status = pytest.main(spec.command[3:])
            except BaseException:
                traceback.print_exc()
            finally:
                os._exit(status)

    def stop(self):
        if not self._has_ended:
            self._is_stopped = True
            os.kill(self._pid, signal.SIGKILL)

    def answer(self):
        pid, status = os.waitpid(self._pid, os.WNOHANG)
        if pid == 0:
            return None
        self._has_ended = True
        if self._is_stopped and os.WIFSIGNALED(status):
            return CommandResult("stopped")
        return CommandResult("exited", os.waitstatus_to_exitcode(status))


def _become_a_job(spec):
    """Make a fork look like a new Python that was started as the spec says."""
    # Coverage isn't measured here. It would also save all of the parent's data in its own `os._exit`.
    sys.settrace(None)
    os._exit = posix._exit
    # The parent's objects are never collected here: that is slow, and they would close descriptors that are now ours.
    gc.freeze()
    os.setsid()
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.alarm(LONGEST_JOB_SECONDS)

    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(os.open(spec.log, os.O_WRONLY | os.O_APPEND), 1)
    os.dup2(1, 2)
    # The leases of other jobs are among these.
    os.closerange(3, max(map(int, os.listdir("/proc/self/fd"))) + 1)
    sys.stdout = open(1, "w", encoding="utf-8", errors="backslashreplace", closefd=False)  # noqa: SIM115
    sys.stdout.reconfigure(line_buffering=True, write_through=True)
    sys.stderr = sys.stdout

    os.chdir(spec.cwd)
    os.environ.clear()
    os.environ.update(spec.env)
    # Runs follow each other so fast that a rewritten test file would look unchanged.
    sys.dont_write_bytecode = True
    sys.path[:0] = [spec.cwd, *spec.env["PYTHONPATH"].split(os.pathsep)]
    for name in list(sys.modules):
        if name.partition(".")[0] in ("conftest", "sitecustomize", "tests"):
            del sys.modules[name]
    importlib.import_module("sitecustomize")
