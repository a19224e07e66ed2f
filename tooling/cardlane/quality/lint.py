"""ruff's checks and its format check. Nothing is changed, and both run whatever the first finds."""

from collections.abc import Sequence

from cardlane.config import Project
from cardlane.errors import Status
from cardlane.quality.tools import call, ruff_python

RUFF_USAGE_ERROR = 2
CHECKS = {"ruff check": ["check", "--no-fix", "--no-fix-only"], "ruff format": ["format", "--check"]}


def lint(project: Project, arguments: Sequence[str]) -> Status:
    python = ruff_python(project)
    codes = {
        name: call(project, python, ["ruff", *words, "--force-exclude"], arguments) for name, words in CHECKS.items()
    }
    print("lint: " + ", ".join(f"{name} {'failed' if code else 'passed'}" for name, code in codes.items()))
    if set(codes.values()) - {0, RUFF_USAGE_ERROR}:
        return Status.FAILED
    return Status.USAGE if any(codes.values()) else Status.PASSED
