"""A checkout of vllm-ascend right after `cardlane init`, for the benchmarks that run its own tests."""

import subprocess
import sys
import tempfile
from pathlib import Path

from cardlane.backends.virtual.environment import build_virtual_python
from cardlane.backends.virtual.packages import python_for_tests
from cardlane.config import load_project
from cardlane.pythons.coverage import lend_coverage
from clones import CARDLANE, Copy

COMMIT = "182b75ea84"
LOOPBACK_ONLY = str(Path(__file__).resolve().parents[1] / ".ci/loopback-only")
NOX = (LOOPBACK_ONLY, sys.executable, "-m", "nox", "--script-mode=none")


def adopt(clone: str, commit: str, folder: Path) -> Copy:
    """Make the checkout, unless it is there, and build its environment while there is a network."""
    copy = Copy(folder)
    if not folder.exists():
        subprocess.run(["git", "clone", "--quiet", "--shared", "--no-checkout", clone, folder], check=True)
        copy.start_at(commit)
        copy.run(*CARDLANE, "init")
    project = load_project(folder)
    python = python_for_tests(project, build_virtual_python(project), print)
    # A run with `--coverage` would otherwise have to download it.
    with tempfile.TemporaryDirectory() as scratch:
        lend_coverage(python, Path(scratch))
    return copy
