"""Read the words that stand where a lane's name may: names, globs of names, paths and node ids."""

import fnmatch
import os
import re
from collections.abc import Sequence
from pathlib import Path

from cardlane.config import Project
from cardlane.errors import UsageError, suggest_name, tell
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


def warn_of_unknown_names(root: Path, entries: Sequence[str]) -> None:
    """Warn of a node id that is likely mistyped, before the run waits for cards. Only pytest can be sure."""
    for node in map(NodeId.parse, entries):
        file = root / node.path
        if not node.parts or file.suffix != ".py" or not file.is_file():
            continue
        words = set(re.findall(r"\w+", file.read_text(encoding="utf-8", errors="replace")))
        # Only the first name: a class may inherit its tests from another file.
        name = node.parts[0]
        if name.isidentifier() and name not in words:
            tests = [word for word in words if word.lower().startswith("test")]
            tell(f"Warning: {node.path} doesn't mention {name}. {suggest_name(name, sorted(tests))}")


def _looks_like_path(word: str) -> bool:
    node = NodeId.parse(word)
    return node.name is not None or "/" in word or word.endswith((".py", ".sh")) or os.path.exists(word)


def _require_existing(word: str) -> None:
    path = NodeId.parse(word).path
    if not os.path.exists(path) and not (is_glob(path) and os.path.exists(literal_prefix(path))):
        raise UsageError(f"{path or word} doesn't exist. Paths are relative to the current folder, {os.getcwd()}.")
