"""Choose the files that a command works on."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from cardlane.config import Project
from cardlane.git import Repository
from cardlane.quality.ruff.client import Ruff


def relative_to_root(project: Project, paths: Sequence[str]) -> list[str]:
    """Make paths relative to the root. No path at all stands for the whole project."""
    if not paths:
        return ["."]
    return [Path(os.path.relpath(path, project.root)).as_posix() for path in paths]


def select_files_under(files: Iterable[str], paths: Sequence[str]) -> list[str]:
    """Return those files that are one of the paths, or are inside one."""
    return [file for file in files if is_under_any(file, paths)]


def is_under_any(file: str | Path, paths: Iterable[str | Path]) -> bool:
    """Tell whether a file is one of the paths, or is inside one."""
    return any(Path(file).is_relative_to(path) for path in paths)


def choose_ruff_paths(project: Project, ruff: Ruff, named_paths: Sequence[str], since: str | None) -> list[str]:
    """Return the paths that `lint` and `format` give to ruff, relative to the root.

    The list is empty only if no file for ruff has changed since `since`.
    """
    paths = relative_to_root(project, named_paths)
    if since is None:
        return paths
    suffixes = ruff.find_suffixes()
    changed_files = Repository(project.root).changed_since(since)
    files = select_files_under(changed_files, paths)
    return [file for file in files if file.endswith(suffixes) or ruff.is_script(file)]
