"""The coverage of the unit tests: the table, `coverage.xml`, the HTML pages, the floor and the changed lines."""

import os
import shutil
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from cardlane.config import Project
from cardlane.git import environment_without_repository
from cardlane.pythons.cached_env import ensure_python
from cardlane.pythons.coverage import lend_coverage
from cardlane.quality.tool_python import run_tool

XML_REPORT = "coverage.xml"
BELOW_FLOOR_EXIT_CODE = 2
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

    def erase(self) -> None:
        """Delete all coverage data."""
        # `erase` alone would leave the data files of single processes. `combine` complains if there are none.
        subprocess.run(self._command("combine"), cwd=self.project.root, env=self.env, capture_output=True, check=False)
        self._run("erase")

    def write_reports(self, floor: float | None) -> str | None:
        """Print the table, and write the XML and HTML reports. Return what is wrong, if anything is.

        If `floor` is None, the `fail_under` of coverage's own config applies.
        """
        (self.project.root / XML_REPORT).unlink(missing_ok=True)
        self._run("combine", "--quiet")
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

    def _report(self, *args: str) -> int:
        # torch compiles generated code under names that seem to be the project's files, and have no source.
        return self._run(*args, "--ignore-errors")

    def _run(self, *args: str) -> int:
        return run_tool(self.project, self._command(*args), self.env)

    def _command(self, *args: str) -> list[str]:
        return [str(self.python), "-m", "coverage", *args]
