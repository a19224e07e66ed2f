"""Unit tests under coverage: the table, `coverage.xml`, HTML, a floor, and the coverage of changed lines."""

import json
import os
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from cardlane.config import Project
from cardlane.errors import HostError, Status, UsageError
from cardlane.git import Repository
from cardlane.lanes import owned_by_lanes
from cardlane.lanes.pytest_args import PATH_OPTIONS, TEXT_OPTIONS
from cardlane.paths import PACKAGE_FOLDER
from cardlane.pythons.activation import activate
from cardlane.pythons.cached_env import environment_with, python_with
from cardlane.pythons.pins import requirements_named
from cardlane.quality.tool_python import call, configured_python, python_with_dependencies, tool_environment

# From this release on it follows subprocesses by itself.
COVERAGE = "coverage>=7.13"
XML_REPORT = "coverage.xml"
BELOW_FLOOR = 2
STATUS_BY_PYTEST_EXIT = {0: Status.PASSED, 4: Status.USAGE, 5: Status.NOTHING_RAN}
PYTEST_PATH_OPTIONS = {*PATH_OPTIONS, "--ignore"}
PYTEST_TEXT_OPTIONS = {*TEXT_OPTIONS, "--deselect"}
SELECTING_OPTIONS = ("-k", "-m", "--deselect", "--ignore", "--lf", "--last-failed")

# Python doesn't read coverage's own start-up file from a folder on PYTHONPATH.
_SITECUSTOMIZE = """\
import importlib.machinery, importlib.util, os, sys
import coverage
coverage.process_startup()
later = sys.path[sys.path.index(os.path.dirname(__file__)) + 1:]
if shadowed := importlib.machinery.PathFinder.find_spec("sitecustomize", later):
    shadowed.loader.exec_module(importlib.util.module_from_spec(shadowed))
"""


def unit(project: Project, named: Sequence[str], since: str | None, pytest_options: Sequence[str]) -> Status:
    settings, env = project.unit, tool_environment(project, project.unit.tool)
    for path in () if named else settings.paths:
        if not (project.root / path.partition("::")[0]).exists():
            raise UsageError(f"{project.config_file}: tool.cardlane.unit.paths names {path!r}, which doesn't exist.")
    base = since and Repository(project.root).merge_base(since, "HEAD")
    with tempfile.TemporaryDirectory(prefix="cardlane-") as scratch:
        if python := configured_python(project, settings.tool, "unit"):
            env = _with_coverage(python, Path(scratch), env)
        else:
            pytest = next((line for line, _ in requirements_named(project, "pytest")), "pytest")
            python = python_with_dependencies(project, "unit", [pytest, COVERAGE])
        env = activate(python, python.parent.parent, env)
        coverage = [str(python), "-m", "coverage"]
        # Pieces that an interrupted run left would be counted as this run's.
        _erase(project, coverage, env)
        status = _pytest(project, python, [*settings.tool.args, *pytest_options], named, Path(scratch), env)
        if status in (Status.USAGE, Status.NOTHING_RAN):
            _erase(project, coverage, env)
            print("unit: no test ran")
            return status
        is_whole = not named and not any(word.startswith(SELECTING_OPTIONS) for word in pytest_options)
        verdict = _report(project, coverage, env, is_whole)
    if base and (project.root / XML_REPORT).exists():
        diff_cover = [python_with("diff-cover", ["diff-cover>=9"]), "-m", "diff_cover.diff_cover_tool", XML_REPORT]
        if call(project, [*diff_cover, f"--compare-branch={base}", "--include-untracked"], os.environ):
            verdict = "diff-cover failed"
    remarks = [verdict, None if is_whole else "a part of the tests isn't held to the floor"]
    print("; ".join([f"unit: tests {'failed' if status else 'passed'}", *filter(None, remarks)]))
    return Status.FAILED if status or verdict else Status.PASSED


def _erase(project: Project, coverage: Sequence[str], env: dict[str, str]) -> None:
    subprocess.run([*coverage, "combine"], cwd=project.root, env=env, capture_output=True, check=False)
    call(project, [*coverage, "erase"], env)


def _pytest(
    project: Project, python: Path, options: Sequence[str], named: Sequence[str], scratch: Path, env: dict[str, str]
) -> Status:
    paths, nodes = owned_by_lanes(project)
    for path in named:
        if any(Path(path.partition("::")[0]).is_relative_to(project.root / owned) for owned in paths):
            raise UsageError(f"{path} belongs to a lane, so `unit` leaves it out.", "Run it with `cardlane run`.")
    targets = named or [path for path in project.unit.paths if not any(Path(path).is_relative_to(it) for it in paths)]
    if project.unit.paths and not targets:
        return Status.NOTHING_RAN
    brief, finished = scratch / "brief.json", scratch / "finished"
    brief.write_text(json.dumps({"ignore": paths, "nodes": nodes, "finished": str(finished)}))
    code = call(project, [python, PACKAGE_FOLDER / "agent/unit_pytest.py", brief, *options, *targets], env)
    if code == 0 and not finished.exists():
        print("\nunit: pytest exited with status 0 before its session was over")
        return Status.FAILED
    return STATUS_BY_PYTEST_EXIT.get(code, Status.FAILED)


def _report(project: Project, coverage: Sequence[str], env: dict[str, str], is_whole: bool) -> str | None:
    """What is wrong, if anything."""
    (project.root / XML_REPORT).unlink(missing_ok=True)
    call(project, [*coverage, "combine", "--quiet"], env)
    # Without a floor of ours, the `fail_under` of coverage's own config holds.
    floor = project.unit.floor if is_whole else 0

    def write(*words: str) -> int:
        # torch compiles generated code under names that seem to be the project's files, and have no source.
        return call(project, [*coverage, *words, "--ignore-errors"], env)

    table = write("report", *([] if floor is None else [f"--fail-under={floor}"]))
    files = [write(*words, "--fail-under=0") for words in (["xml", "-o", XML_REPORT], ["html"])]
    if table == BELOW_FLOOR:
        return "coverage is below the floor"
    return "coverage could not write its reports" if table or any(files) else None


def _with_coverage(python: Path, scratch: Path, env: dict[str, str]) -> dict[str, str]:
    """Nothing is installed into the project's Python, so it borrows a coverage that was built for it."""
    if subprocess.run([python, "-c", "import pytest"], env=env, capture_output=True, check=False).returncode:
        raise HostError(f"The Python for unit tests, {python}, has no pytest.", "Install pytest into it.")
    lender = environment_with("coverage", [COVERAGE], base=python)
    where = subprocess.check_output([lender, "-I", "-c", "import coverage; print(coverage.__path__[0])"], text=True)
    shutil.copytree(where.strip(), scratch / "path/coverage")
    (scratch / "path/sitecustomize.py").write_text(_SITECUSTOMIZE)
    return {**env, "PYTHONPATH": os.pathsep.join(filter(None, [str(scratch / "path"), env.get("PYTHONPATH")]))}
