"""Read the words that stand where a lane's name may: names, globs of names, paths and node ids."""

import fnmatch
import os
from collections.abc import Sequence

from cardlane.config import Project
from cardlane.errors import UsageError
from cardlane.lanes.patterns import is_glob, literal_prefix
from cardlane.lanes.selection import make_relative
from cardlane.node_id import NodeId


def split_lanes_from_paths(project: Project, words: Sequence[str]) -> tuple[list[str], list[str]]:
    """Return the names of lanes, and the paths and node ids relative to the root. A lane's name wins over a path."""
    names = []
    paths = []
    for word in words:
        matches = [name for name in project.lanes if fnmatch.fnmatchcase(name, word)]
        if matches:
            names += matches
        elif _looks_like_path(word):
            _require_existing(word)
            paths.append(make_relative(word, project.root))
        elif is_glob(word):
            known = ", ".join(project.lanes) or "none"
            raise UsageError(f"No lane of {project.config_file} matches {word!r}.", f"Its lanes are: {known}.")
        else:
            # `choose_lanes` reports it, and suggests a name.
            names.append(word)
    return names, paths


def _looks_like_path(word: str) -> bool:
    node = NodeId.parse(word)
    return node.name is not None or "/" in word or word.endswith((".py", ".sh")) or os.path.exists(word)


def _require_existing(word: str) -> None:
    path = NodeId.parse(word).path
    if not os.path.exists(path) and not (is_glob(path) and os.path.exists(literal_prefix(path))):
        raise UsageError(f"{path or word} doesn't exist. Paths are relative to the current folder, {os.getcwd()}.")
