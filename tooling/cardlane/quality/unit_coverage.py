"""The coverage of the unit tests: the table, `coverage.xml`, the HTML pages, the floor and the changed lines."""

import dataclasses
import os
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from cardlane.config import Project
from cardlane.errors import UsageError, tell
from cardlane.git import environment_without_repository
from cardlane.pythons.cached_env import ensure_python
from cardlane.pythons.coverage import lend_coverage
from cardlane.pythons.probe import ask_python
from cardlane.quality.tool_process import run_tool
from cardlane.text import one_line

XML_REPORT = "coverage.xml"
BELOW_FLOOR_EXIT_CODE = 2
COMBINE_SECONDS = 3600
DIFF_COVER_REQUIREMENT = "diff-cover>=9"

# Python doesn't read coverage's own start-up file from a folder on PYTHONPATH. So this module starts coverage,
# and then runs the `sitecustomize` that it hides.
_SITECUSTOMIZE = """\
import importlib.machinery
import importlib.util
import os
import sys

import coverage

coverage.process_startup()

position = sys.path.index(os.path.dirname(__file__))
hidden = importlib.machinery.PathFinder.find_spec("sitecustomize", sys.path[position + 1 :])
if hidden is not None:
    hidden.loader.exec_module(importlib.util.module_from_spec(hidden))
"""

# `coverage combine` stops at some kinds of damage, and leaves the file for every later command to stumble over.
_COMBINE = """\
import contextlib, glob, os, sys
import coverage

def combine(erase):
    measurement = coverage.Coverage()
    data_file = measurement.get_option("run:data_file")
    pattern = glob.escape(data_file) + ".*"
    measurement.set_option("run:parallel", False)
    if not erase and glob.glob(pattern):
        with contextlib.suppress(coverage.CoverageException):
            measurement.load()
            measurement.combine()
        for part in glob.glob(pattern):
            with contextlib.suppress(coverage.CoverageException):
                measurement.combine([part])
    unused = sorted(filter(os.path.isfile, glob.glob(pattern)))
    for part in unused:
        with open(part, "rb") as file:
            start = file.read(6)
        # Any other file may be the user's, such as `.coverage.ini`.
        if start in (b"", b"SQLite"):
            os.remove(part)
    if erase:
        measurement.erase()
    return unused

try:
    answer = {"damaged": combine(sys.argv[1] == "erase")}
except coverage.CoverageException as error:
    answer = {"error": str(error)}
"""


def add_borrowed_coverage(python: Path, folder: Path, env: Mapping[str, str]) -> dict[str, str]:
    """Put a coverage for the project's Python into a folder, and return `env` with that folder on `PYTHONPATH`."""
    lend_coverage(python, folder / "lent")
    # A link isn't enough. If cardlane's cache is inside the project, coverage would follow the link and measure itself.
    shutil.copytree(folder / "lent/coverage", folder / "coverage")
    (folder / "sitecustomize.py").write_text(_SITECUSTOMIZE)
    entries = [str(folder)]
    if env.get("PYTHONPATH"):
        entries.append(env["PYTHONPATH"])
    return {**env, "PYTHONPATH": os.pathsep.join(entries)}


@dataclass(frozen=True)
class Coverage:
    """coverage.py's command line, on the Python that runs the tests."""

    project: Project
    python: Path
    env: Mapping[str, str]

    def with_config(self, file: str) -> "Coverage":
        """Return a copy that reads pytest-cov's config. If that file doesn't exist, both search for one."""
        if not (self.project.root / file).is_file():
            return self
        return dataclasses.replace(self, env={**self.env, "COVERAGE_RCFILE": file})

    def erase(self) -> None:
        """Delete all coverage data."""
        self._combine("erase")

    def combine(self) -> None:
        """Join the data files of the single processes, and warn of each one that can't be used."""
        for file in self._combine("keep"):
            tell(
                f"Warning: the coverage data in {one_line(file)} is damaged, so its lines are not counted. "
                "This happens if a process is killed while it writes that file, or if the disk is full."
            )

    def write_reports(self, floor: float | None) -> str | None:
        """Print the table, and write the XML and HTML reports. Return what is wrong, if anything is.

        If `floor` is None, the `fail_under` of coverage's own config applies.
        """
        (self.project.root / XML_REPORT).unlink(missing_ok=True)
        if floor is None:
            table_exit_code = self._report("report")
        else:
            table_exit_code = self._report("report", f"--fail-under={floor}")
        xml_exit_code = self._report("xml", "-o", XML_REPORT, "--fail-under=0")
        html_exit_code = self._report("html", "--fail-under=0")

        if table_exit_code == BELOW_FLOOR_EXIT_CODE:
            return "coverage is below the floor"
        if table_exit_code or xml_exit_code or html_exit_code:
            return "coverage could not write its reports"
        return None

    def report_changed_lines(self, base_commit: str) -> bool:
        """Print the coverage of the lines that have changed since a commit. Return False if diff-cover fails."""
        if not (self.project.root / XML_REPORT).exists():
            return True
        python = ensure_python("diff-cover", [DIFF_COVER_REQUIREMENT])
        command = [str(python), "-m", "diff_cover.diff_cover_tool", XML_REPORT]
        command += [f"--compare-branch={base_commit}", "--include-untracked"]
        return run_tool(self.project, command, environment_without_repository()) == 0

    def _combine(self, action: str) -> list[str]:
        answer = ask_python(
            self.python, _COMBINE, [action], env=self.env, cwd=self.project.root, timeout=COMBINE_SECONDS
        )
        if "error" in answer:
            raise UsageError(f"coverage can't run: {answer['error']}")
        return list(answer["damaged"])

    def _report(self, *args: str) -> int:
        # torch compiles generated code under names that seem to be the project's files, and have no source.
        return self._run(*args, "--ignore-errors")

    def _run(self, *args: str) -> int:
        return run_tool(self.project, self._command(*args), self.env)

    def _command(self, *args: str) -> list[str]:
        return [str(self.python), "-m", "coverage", *args]
