"""Record what the `unit` session runs."""

from collections.abc import Sequence

from cardlane.checks.ci.reached_tests import Process, ReachedTests, Route
from cardlane.checks.ci.test_commands import read_pytest_call
from cardlane.checks.layout import Layout, find_keyword
from cardlane.lanes.pytest_args import OVERRIDE_OPTIONS, read_pytest_args


def record_unit_tests(layout: Layout, reach: ReachedTests, paths: Sequence[str] = ()) -> None:
    """Record a run of the session on these paths, or on its own paths if there are none."""
    unit = layout.project.unit
    args = unit.tool.args
    excluded = (*layout.lane_targets, *read_pytest_call(args).excluded)
    route = Route(Process.SHARED, excluded, find_overridden_file_names(args), find_keyword(args))
    for path in paths or unit.paths or layout.testpaths or ["."]:
        reach.add(path, route)


def find_overridden_file_names(words: Sequence[str]) -> tuple[str, ...]:
    """Return the patterns that `-o python_files=...` gives among pytest's arguments."""
    file_names: list[str] = []
    for argument in read_pytest_args(words):
        key, _, value = (argument.value or "").partition("=")
        if argument.option in OVERRIDE_OPTIONS and key == "python_files":
            file_names = value.split()
    return tuple(file_names)
