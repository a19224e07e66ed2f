"""Run pytest under coverage, subprocesses included: `python unit_pytest.py SPEC-FILE PYTEST-ARGUMENT...`.

`quality/unit.py` writes the spec and starts this script. It runs on the project's Python, so it imports nothing of
cardlane's.
"""

import json
import os
import sys
from collections.abc import Sequence
from typing import Any

NO_TESTS_EXIT_CODE = 5
# If a project sets one of these, its config chooses the files that coverage measures.
SOURCE_OPTIONS = ("run:source", "run:source_pkgs", "run:source_dirs", "run:include")


class _UnitTestsPlugin:
    """A pytest plugin that leaves out the tests of lanes, and notes whether the other tests really ran."""

    def __init__(self, ignored_node_ids: Sequence[str]) -> None:
        self.ignored_node_ids = set(ignored_node_ids)
        # The node id of a class or a test also stands for its methods, or for each of its parameters.
        prefixes = []
        for node_id in ignored_node_ids:
            prefixes += [f"{node_id}::", f"{node_id}["]
        self.ignored_prefixes = tuple(prefixes)
        self.some_test_ran = False
        self.stopped_early = False
        self.finished_count = 0

    def pytest_collection_modifyitems(self, items: list[Any]) -> None:
        items[:] = [item for item in items if not self._is_ignored(item.nodeid)]

    def pytest_runtest_logreport(self, report: Any) -> None:
        if report.when == "call":
            # pytest reports an expected failure as skipped, but that test did run.
            if not report.skipped or hasattr(report, "wasxfail"):
                self.some_test_ran = True
        elif report.when == "teardown":
            self.finished_count += 1

    def pytest_sessionfinish(self, session: Any) -> None:
        self.stopped_early = self.some_test_ran and self.finished_count < session.testscollected

    def _is_ignored(self, node_id: str) -> bool:
        return node_id in self.ignored_node_ids or node_id.startswith(self.ignored_prefixes)


def _set_import_path() -> None:
    """Do as `python -m pytest` does: the project comes first on the path, and this script's folder isn't on it."""
    own_folder = os.path.dirname(os.path.realpath(__file__))
    other_entries = [entry for entry in sys.path if entry != own_folder]
    sys.path[:] = [os.getcwd(), *other_entries]


def _start_coverage() -> Any:
    """Start to measure this process and its children, with the project's own settings for coverage."""
    import coverage

    measurement = coverage.Coverage(data_suffix=True)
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


def main(spec_file: str, *pytest_args: str) -> int:
    """Run the tests, and return pytest's exit code. If all tests were skipped, return its code for no tests."""
    _set_import_path()
    with open(spec_file, encoding="utf-8") as file:
        spec = json.load(file)
    plugin = _UnitTestsPlugin(spec["ignored_node_ids"])
    ignore_args = [f"--ignore={path}" for path in spec["ignored_paths"]]

    measurement = _start_coverage()
    try:
        import pytest

        exit_code = int(pytest.main([*ignore_args, *pytest_args], plugins=[plugin]))
    finally:
        measurement.stop()
        measurement.save()

    if exit_code != 0:
        return exit_code
    if not plugin.stopped_early:
        # The caller doesn't trust the exit code alone, because `os._exit` or `pytest.exit` in a test can give 0.
        open(spec["finished_file"], "w").close()
    if not plugin.some_test_ran:
        return NO_TESTS_EXIT_CODE
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
