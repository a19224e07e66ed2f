"""The files that `lint` and `format` work on."""

import os
from collections.abc import Sequence
from pathlib import Path

from cardlane.config import Project
from cardlane.git import Repository
from cardlane.quality.ruff.client import Ruff

RUFF_PATH_OPTIONS = ("--config", "--exclude", "--extend-exclude")


def chosen_paths(project: Project, ruff: Ruff, named: Sequence[str], since: str | None) -> list[str]:
    """Counted from the root. The list is empty only where nothing has changed since `since`."""
    paths = [Path(os.path.relpath(path, project.root)).as_posix() for path in named] or ["."]
    if since is None:
        return paths
    suffixes = ruff.suffixes()
    changed = [file for file in Repository(project.root).changed_since(since) if file.endswith(suffixes)]
    return [file for file in changed if any(Path(file).is_relative_to(path) for path in paths)]
