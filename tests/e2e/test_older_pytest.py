"""The comparison with plain pytest, on the oldest major release that cardlane supports."""

import os
import subprocess

from cardlane.config import load_project
from cardlane.pythons.cached_env import ensure_environment
from support.workspace import REPOSITORY

COMPARISON = "tests/integration/runner/test_against_pytest.py"


def test_runs_give_what_pytest_8_gives():
    dependencies = load_project(REPOSITORY).pyproject["project"]["dependencies"]
    python = ensure_environment("pytest-8", [*dependencies, "pytest>=8,<9"])
    env = {name: value for name, value in os.environ.items() if not name.startswith(("COVERAGE_", "PYTEST_"))}
    env.setdefault("CARDLANE_PYTEST_SEEDS", "24-41")
    command = [python, "-m", "pytest", "-p", "no:cacheprovider", COMPARISON]
    done = subprocess.run(command, cwd=REPOSITORY, env=env, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "pytest-8." in done.stdout
