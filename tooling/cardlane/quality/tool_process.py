"""Run mypy or pytest in the project's root, with the variables of its settings."""

import os
import subprocess
from collections.abc import Mapping, Sequence

from cardlane.config import Project, ToolSettings
from cardlane.git import environment_without_repository


def build_tool_environment(project: Project, settings: ToolSettings) -> dict[str, str]:
    """Return this process's environment variables, with those of the tool's settings added."""
    # In a git hook, a test's own calls of git would otherwise commit to the user's repository.
    env = {**environment_without_repository(), **settings.env}
    if env.get("PYTHONPATH"):
        # The entries are made absolute, so that a child which starts in another folder imports the same code.
        entries = env["PYTHONPATH"].split(os.pathsep)
        env["PYTHONPATH"] = os.pathsep.join(str(project.root / entry) for entry in entries)
    return env


def run_tool(project: Project, command: Sequence[str], env: Mapping[str, str]) -> int:
    """Run a tool in the root, where its config is, and return its exit status."""
    return subprocess.run(command, cwd=project.root, env=env, check=False).returncode
