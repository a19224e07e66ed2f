"""Run pytest under coverage, subprocesses included: `python COPY-OF-THIS-FILE PYTEST-ARGUMENT...`.

`quality/unit.py` copies this file into a scratch folder, writes `spec.json` beside it, and reads the notes that it
leaves there. It is also a pytest plugin, which xdist's workers load by its name. It runs on the project's Python, so it
imports nothing of cardlane's.
"""

import json
import os
import sys
import threading
import time
from collections.abc import Generator, Sequence
from typing import Any

SPEC_FILE = "spec.json"
# If pytest-cov measures the tests, this file has the path of its config.
PYTEST_COV_FILE = "pytest-cov"
# One of these folders is made when the tests are over. Without any, pytest ended in the middle of them.
PASSED_MARK = "passed"
FAILED_MARK = "failed"
NOTHING_RAN_MARK = "nothing-ran"

# If a project sets one of these, its config chooses the files that coverage measures.
SOURCE_OPTIONS = ("run:source", "run:source_pkgs", "run:source_dirs", "run:include")
SUBPROCESS_VARIABLE = "COVERAGE_PROCESS_CONFIG"
POOL_EXIT_SECONDS = 10

_FOLDER = os.path.dirname(os.path.abspath(__file__))


def pytest_configure(config: Any) -> None:
    """Set up each process that runs tests."""
    config.pluginmanager.register(_LaneFilter(_read_spec()["ignored_node_ids"]))
    let_idle_pools_exit()


class _LaneFilter:
    """A pytest plugin that leaves out the tests that a lane names by their node ids."""

    def __init__(self, ignored_node_ids: Sequence[str]) -> None:
        self.ignored_node_ids = set(ignored_node_ids)
        # The node id of a class or a test also stands for its methods, or for each of its parameters.
        prefixes = []
        for node_id in ignored_node_ids:
            prefixes += [f"{node_id}::", f"{node_id}["]
        self.ignored_prefixes = tuple(prefixes)

    def pytest_collection_modifyitems(self, items: list[Any]) -> None:
        items[:] = [item for item in items if not self._is_ignored(item.nodeid)]

    def _is_ignored(self, node_id: str) -> bool:
        return node_id in self.ignored_node_ids or node_id.startswith(self.ignored_prefixes)


def let_idle_pools_exit() -> None:
    """Let the workers of a `multiprocessing.Pool` that has no task left exit by themselves, and so save their coverage.

    The end of a `with` block sends them SIGTERM. coverage's handler for that signal can deadlock.
    """
    import multiprocessing.connection
    import multiprocessing.pool

    terminate = multiprocessing.pool.Pool.terminate
    wait = multiprocessing.connection.wait
    now = time.monotonic
    make_timer = threading.Timer

    def kill(workers: Sequence[Any]) -> None:
        for worker in workers:
            worker.kill()

    def close_and_terminate(pool: Any) -> None:
        # The workers of a ThreadPool have no sentinel.
        workers = [worker for worker in pool._pool if hasattr(worker, "sentinel")]
        # `_cache` has the unfinished tasks.
        if workers and not pool._cache:
            pool.close()
            deadline = now() + POOL_EXIT_SECONDS
            for worker in workers:
                wait([worker.sentinel], timeout=max(0, deadline - now()))
        # If the project turns that handler on, `terminate` could wait for a deadlocked worker for ever.
        watchdog = make_timer(POOL_EXIT_SECONDS, kill, [workers])
        watchdog.start()
        try:
            terminate(pool)
        finally:
            watchdog.cancel()
            watchdog.join()

    multiprocessing.pool.Pool.terminate = close_and_terminate  # type: ignore[method-assign, assignment]


def _make_session_plugin(measurement: Any) -> Any:
    """Return the plugin for the main process. pytest is imported late, so that its plugins' imports are measured."""
    import pytest

    class SessionPlugin:
        """Notes whether all tests ran and passed. The exit status can't tell, because `os._exit` can give any."""

        def __init__(self) -> None:
            self.has_started = False
            self.some_test_ran = False
            self.finished_count = 0
            # A test may patch `os` or `open` and never undo it. pyfakefs even replaces a module's own references.
            self.make_folder = os.mkdir

        def mark(self, name: str) -> None:
            self.make_folder(f"{_FOLDER}/{name}")

        @pytest.hookimpl(hookwrapper=True)
        def pytest_load_initial_conftests(self, early_config: Any) -> Generator[None, Any, None]:
            # pytest-cov starts to measure in this hook. Two measurements in one process would each miss lines.
            options = early_config.known_args_namespace
            if getattr(options, "cov_source", None) and not options.no_cov:
                measurement.discard()
                with open(os.path.join(_FOLDER, PYTEST_COV_FILE), "wb") as file:
                    file.write(os.fsencode(options.cov_config))
            yield

        def pytest_sessionstart(self) -> None:
            self.has_started = True

        def pytest_runtest_logreport(self, report: Any) -> None:
            if report.when == "call":
                # pytest reports an expected failure as skipped, but that test did run.
                if not report.skipped or hasattr(report, "wasxfail"):
                    self.some_test_ran = True
            elif report.when == "teardown":
                self.finished_count += 1

        # This comes before `pytest_sessionfinish`, in which a conftest may end the process.
        @pytest.hookimpl(hookwrapper=True, tryfirst=True)
        def pytest_runtestloop(self, session: Any) -> Generator[None, Any, None]:
            outcome = yield
            if session.testsfailed:
                self.mark(FAILED_MARK)
            elif outcome.excinfo is not None:
                return
            elif not self.some_test_ran:
                self.mark(NOTHING_RAN_MARK)
            elif self.finished_count >= session.testscollected:
                self.mark(PASSED_MARK)

    return SessionPlugin()


def _start_coverage() -> Any:
    """Start to measure this process and its children, with the project's own settings for coverage."""
    import coverage

    class Measurement(coverage.Coverage):
        is_discarded = False

        def discard(self) -> None:
            self.stop()
            self.is_discarded = True
            os.environ.pop(SUBPROCESS_VARIABLE, None)

        def save(self) -> None:
            # coverage's patch of `os._exit` calls this too.
            if not self.is_discarded:
                super().save()

    measurement = Measurement(data_suffix=True)
    patches: Any = measurement.get_option("run:patch")
    measurement.set_option("run:patch", sorted({*patches, "subprocess", "_exit"}))
    measurement.set_option("run:parallel", True)
    if not any(measurement.get_option(option) for option in SOURCE_OPTIONS):
        measurement.set_option("run:source_dirs", [os.getcwd()])
    # The patch for subprocesses asserts that there is a config file, and never reads it.
    if not measurement.config.config_file:
        measurement.config.config_file = os.devnull
    measurement.start()
    return measurement


def _read_spec() -> Any:
    with open(os.path.join(_FOLDER, SPEC_FILE), encoding="utf-8") as file:
        return json.load(file)


def main(pytest_args: Sequence[str]) -> int:
    """Run the tests, and return pytest's exit code."""
    # As with `python -m pytest`, the project comes first on the path.
    other_entries = [entry for entry in sys.path if os.path.realpath(entry) != os.path.realpath(_FOLDER)]
    sys.path[:] = [os.getcwd(), *other_entries, _FOLDER]
    module_name = os.path.basename(__file__).removesuffix(".py")
    own_args = ["-p", module_name, *(f"--ignore={path}" for path in _read_spec()["ignored_paths"])]

    measurement = _start_coverage()
    try:
        import pytest

        plugin = _make_session_plugin(measurement)
        exit_code = int(pytest.main([*own_args, *pytest_args], plugins=[plugin]))
    finally:
        measurement.stop()
        measurement.save()
    if not plugin.has_started:
        # As with `--help`.
        plugin.mark(NOTHING_RAN_MARK)
    return exit_code


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
