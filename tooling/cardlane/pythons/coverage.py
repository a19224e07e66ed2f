"""Lend coverage.py to a Python, because cardlane installs nothing into a user's Python."""

from collections.abc import Mapping
from pathlib import Path

from cardlane.pythons.cached_env import ensure_environment
from cardlane.pythons.probe import ProbeError, ask_python

# From this release on, coverage follows subprocesses by itself.
OLDEST_COVERAGE = (7, 13)
COVERAGE_REQUIREMENT = "coverage>={}.{}".format(*OLDEST_COVERAGE)


def has_coverage(python: Path | str, env: Mapping[str, str]) -> bool:
    """Tell whether a Python has a coverage of its own that is new enough."""
    try:
        version = ask_python(python, "import coverage; answer = coverage.version_info[:2]", env=env)
    except ProbeError:
        return False
    return tuple(version) >= OLDEST_COVERAGE


def lend_coverage(python: Path | str, folder: Path) -> None:
    """Put a coverage that was built for this Python into a folder, which the caller adds to `PYTHONPATH`."""
    lender = ensure_environment("coverage", [COVERAGE_REQUIREMENT], base=Path(python))
    package = ask_python(lender, "import coverage; answer = coverage.__path__[0]", isolated=True)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "coverage").symlink_to(package)
