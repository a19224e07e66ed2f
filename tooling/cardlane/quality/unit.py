"""Run the unit tests under coverage, leaving out the tests that belong to a lane.

`agent/unit_pytest.py` is the other half: it runs pytest, on the project's Python.
"""

import json
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from cardlane.agent import unit_pytest
from cardlane.config import Project
from cardlane.errors import HostError, Status, UsageError
from cardlane.git import Repository
from cardlane.lanes import list_owned_by_lanes
from cardlane.lanes.pytest_args import read_pytest_args
from cardlane.node_id import NodeId
from cardlane.pythons.activation import activate
from cardlane.pythons.coverage import COVERAGE_REQUIREMENT
from cardlane.pythons.pins import requirements_named
from cardlane.pythons.probe import ProbeError, ask_python
from cardlane.pythons.requirements import DeclaredRequirement
from cardlane.quality.paths import is_under_any
from cardlane.quality.tool_process import build_tool_environment, run_tool
from cardlane.quality.tool_python import find_configured_python, python_with_dependencies
from cardlane.quality.unit_coverage import Coverage, add_borrowed_coverage
from cardlane.text import plain

STATUS_BY_PYTEST_EXIT = {4: Status.USAGE, 5: Status.NOTHING_RAN}
STATUS_BY_MARK = {
    unit_pytest.PASSED_MARK: Status.PASSED,
    unit_pytest.FAILED_MARK: Status.FAILED,
    unit_pytest.NOTHING_RAN_MARK: Status.NOTHING_RAN,
}
# The tests can import this module, so its name must be unlike any of the project's.
AGENT_FILE = "_cardlane_unit.py"

# The left column of a line in `pytest --help`, such as `-n, --numprocesses=COUNT`.
_OPTION_IN_HELP = re.compile(r"^  (-.*?)(?:  |$)", re.MULTILINE)


class UnitResult(NamedTuple):
    """The exit status of `unit`, and its last line."""

    status: Status
    summary: str


def run_unit_tests(
    project: Project, named_paths: Sequence[str], since: str | None, pytest_options: Sequence[str]
) -> UnitResult:
    """Run the named tests, or else the configured ones, and write the coverage reports."""
    if not named_paths:
        _require_configured_paths(project)
    base_commit = None
    if since:
        base_commit = Repository(project.root).merge_base(since, "HEAD")
    runs_all_tests = not named_paths and not _filters_tests(pytest_options)

    with tempfile.TemporaryDirectory(prefix="cardlane-") as folder:
        scratch = Path(folder)
        python, env = _prepare_python(project, scratch)
        coverage = Coverage(project, python, env)
        # Data files that an interrupted run left would be counted as this run's.
        coverage.erase()
        status = _run_pytest(project, python, env, named_paths, pytest_options, scratch / "agent")
        if status in (Status.USAGE, Status.NOTHING_RAN):
            coverage.erase()
            return UnitResult(status, "unit: no test ran")
        pytest_cov_file = scratch / "agent" / unit_pytest.PYTEST_COV_FILE
        if pytest_cov_file.exists():
            coverage = coverage.with_config(os.fsdecode(pytest_cov_file.read_bytes()))
        coverage.combine()
        if runs_all_tests:
            coverage_problem = coverage.write_reports(project.unit.floor)
        else:
            coverage_problem = coverage.write_reports(floor=0)

    if base_commit and not coverage.report_changed_lines(base_commit):
        coverage_problem = "diff-cover failed"
    return _summarize(status, coverage_problem, runs_all_tests)


def _require_configured_paths(project: Project) -> None:
    for entry in project.unit.paths:
        if not (project.root / NodeId.parse(entry).path).exists():
            raise UsageError(f"{project.config_file}: tool.cardlane.unit.paths names {entry!r}, which doesn't exist.")


def _filters_tests(pytest_options: Sequence[str]) -> bool:
    return any(argument.filters_tests for argument in read_pytest_args(pytest_options))


def list_value_options(project: Project, paths: Sequence[str]) -> set[str]:
    """Ask pytest which options take a value, with those of its plugins and of the conftests for these paths."""
    env = build_tool_environment(project, project.unit.tool)
    python = _choose_python(project, env)
    command = [str(python), "-m", "pytest", "--help", *project.unit.tool.args, *project.unit.paths, *paths]
    process = subprocess.run(command, cwd=project.root, env=env, capture_output=True, check=False)
    options = set()
    for usage in _OPTION_IN_HELP.findall(plain(os.fsdecode(process.stdout))):
        words = re.split(r"[ ,=]+", usage)
        names = [word for word in words if word.startswith("-")]
        if len(names) < len(words):
            options.update(names)
    return options


def _choose_python(project: Project, env: Mapping[str, str]) -> Path:
    python = find_configured_python(project, project.unit.tool, "unit")
    if python is None:
        pytest = next(requirements_named(project, "pytest"), DeclaredRequirement("pytest", source=""))
        # The list that has pytest may be another than the `dev` group, and `addopts` may need its plugins.
        plugins = [each.line for each in requirements_named(project, r"pytest[-_].+") if each.source == pytest.source]
        return python_with_dependencies(project, "unit", [pytest.line, COVERAGE_REQUIREMENT], plugins)
    _require_pytest(python, env)
    return python


def _prepare_python(project: Project, scratch: Path) -> tuple[Path, dict[str, str]]:
    """Return a Python for the tests, and the environment variables with which it has pytest and coverage."""
    env = build_tool_environment(project, project.unit.tool)
    python = _choose_python(project, env)
    if project.unit.tool.python is not None:
        env = add_borrowed_coverage(python, scratch / "path", env)
    prefix = python.parent.parent
    return python, activate(python, prefix, env)


def _require_pytest(python: Path, env: Mapping[str, str]) -> None:
    try:
        ask_python(python, "import pytest; answer = True", env=env)
    except ProbeError:
        raise HostError(
            f"The Python for unit tests, {python}, has no pytest.", "Install pytest into that Python."
        ) from None


def _run_pytest(
    project: Project,
    python: Path,
    env: Mapping[str, str],
    named_paths: Sequence[str],
    pytest_options: Sequence[str],
    agent_folder: Path,
) -> Status:
    lane_paths, lane_node_ids = list_owned_by_lanes(project)
    targets = _choose_targets(project, named_paths, lane_paths)
    if project.unit.paths and not targets:
        return Status.NOTHING_RAN

    agent_folder.mkdir()
    shutil.copyfile(unit_pytest.__file__, agent_folder / AGENT_FILE)
    spec = {"ignored_paths": lane_paths, "ignored_node_ids": lane_node_ids}
    (agent_folder / unit_pytest.SPEC_FILE).write_text(json.dumps(spec))
    command = [str(python), str(agent_folder / AGENT_FILE), *project.unit.tool.args, *pytest_options, *targets]
    exit_code = run_tool(project, command, env)

    if exit_code != 0:
        return STATUS_BY_PYTEST_EXIT.get(exit_code, Status.FAILED)
    for mark, status in STATUS_BY_MARK.items():
        if (agent_folder / mark).exists():
            return status
    print("\nunit: pytest exited with status 0 before it had run all the tests")
    return Status.FAILED


def _choose_targets(project: Project, named_paths: Sequence[str], lane_paths: Sequence[str]) -> list[str]:
    """Return the paths and node ids for pytest. It is a mistake to name one that belongs to a lane."""
    if not named_paths:
        return [path for path in project.unit.paths if not is_under_any(path, lane_paths)]
    absolute_lane_paths = [project.root / path for path in lane_paths]
    for target in named_paths:
        if is_under_any(NodeId.parse(target).path, absolute_lane_paths):
            raise UsageError(f"{target} belongs to a lane, so `unit` doesn't run it.", "Run it with `cardlane run`.")
    return list(named_paths)


def _summarize(test_status: Status, coverage_problem: str | None, runs_all_tests: bool) -> UnitResult:
    """Work out the last line, and the status of the whole command."""
    if test_status == Status.PASSED:
        summary = "unit: tests passed"
    else:
        summary = "unit: tests failed"
    if coverage_problem:
        summary += f"; {coverage_problem}"
    if not runs_all_tests:
        summary += "; only some tests were selected, so the coverage floor doesn't apply"
    if coverage_problem:
        return UnitResult(Status.FAILED, summary)
    return UnitResult(test_status, summary)
