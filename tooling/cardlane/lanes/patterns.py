"""Matching of the folders, globs and node ids that a lane names."""

import fnmatch
import itertools
import re
from collections.abc import Iterable


def is_glob(pattern: str) -> bool:
    return re.search(r"[*?\[]", pattern) is not None


def literal_prefix(pattern: str) -> str:
    return "/".join(itertools.takewhile(lambda part: not is_glob(part), pattern.split("/"))) or "."


def covers_file(pattern: str, file: str) -> bool:
    """Whether the pattern names the file or a folder above it. `**` stands for any number of folders."""
    if pattern == ".":
        return True
    parts = file.split("/")
    reached = {0}
    for wanted in pattern.split("/"):
        if wanted == "**":
            reached = set(range(min(reached), len(parts) + 1))
        else:
            reached = {at + 1 for at in reached if at < len(parts) and _matches(parts[at], wanted)}
        if not reached:
            return False
    return True


def covers_node(outer: str, inner: str) -> bool:
    """Whether one node id holds another. `test_a` holds `test_a[1]`, but not `test_ab`."""
    return inner == outer or inner.startswith((f"{outer}::", f"{outer}["))


def fits_name_patterns(path: str, patterns: Iterable[str]) -> bool:
    """As in pytest, a pattern with a slash is held against the path's end, and any other against its name."""
    name = path.rpartition("/")[2]
    return any(
        fnmatch.fnmatchcase(f"/{path}", f"*/{it}") if "/" in it else fnmatch.fnmatchcase(name, it) for it in patterns
    )


def _matches(name: str, wanted: str) -> bool:
    return name == wanted or fnmatch.fnmatchcase(name, wanted)
