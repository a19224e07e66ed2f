"""pytest under coverage, subprocesses included: `python unit_pytest.py BRIEF PYTEST-ARGUMENT...`.

It runs on the project's Python, so it imports nothing of cardlane's.
"""

import json
import os
import sys
from collections.abc import Sequence
from typing import Any

NO_TESTS = 5


class _UnitTestsOnly:
    def __init__(self, owned_nodes: Sequence[str]) -> None:
        self.starts = tuple(f"{node}{mark}" for node in owned_nodes for mark in ("\0", "::", "["))
        self.some_test_ran = self.stopped_early = False
        self.finished = 0

    def pytest_collection_modifyitems(self, items: list[Any]) -> None:
        items[:] = [item for item in items if not f"{item.nodeid}\0".startswith(self.starts)]

    def pytest_runtest_logreport(self, report: Any) -> None:
        self.some_test_ran |= report.when == "call" and (not report.skipped or hasattr(report, "wasxfail"))
        self.finished += report.when == "teardown"

    def pytest_sessionfinish(self, session: Any) -> None:
        self.stopped_early = self.some_test_ran and self.finished < session.testscollected


def main(brief_file: str, *arguments: str) -> int:
    # As under `python -m pytest`, the project comes first on the path, and this folder isn't on it.
    here = os.path.dirname(os.path.realpath(__file__))
    sys.path[:] = [os.getcwd(), *(entry for entry in sys.path if entry != here)]
    import coverage

    with open(brief_file, encoding="utf-8") as file:
        brief = json.load(file)
    measure = coverage.Coverage(data_suffix=True)
    patches: Any = measure.get_option("run:patch")
    measure.set_option("run:patch", sorted({*patches, "subprocess", "_exit"}))
    measure.set_option("run:parallel", True)
    if not any(measure.get_option(f"run:{name}") for name in ("source", "source_pkgs", "source_dirs", "include")):
        measure.set_option("run:source_dirs", [os.getcwd()])
    # Following subprocesses asserts that there is a config file, and never reads it.
    measure.config.config_file = measure.config.config_file or os.devnull
    measure.start()
    try:
        import pytest

        plugin = _UnitTestsOnly(brief["nodes"])
        status = int(pytest.main([*(f"--ignore={path}" for path in brief["ignore"]), *arguments], plugins=[plugin]))
    finally:
        measure.stop()
        measure.save()
    if status == 0 and not plugin.stopped_early:
        # The caller doesn't believe the status alone, because `os._exit` or `pytest.exit` in a test can give it.
        open(brief["finished"], "w").close()
    return NO_TESTS if status == 0 and not plugin.some_test_ran else status


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
