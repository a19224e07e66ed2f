"""Match the folders, globs and node ids that a lane names. All paths here have forward slashes."""

import fnmatch
import re
from collections.abc import Iterable

_WILDCARD = re.compile(r"[*?\[]")


def is_glob(pattern: str) -> bool:
    """Return whether the pattern has a wildcard."""
    return _WILDCARD.search(pattern) is not None


def literal_prefix(pattern: str) -> str:
    """Return the parts of the path before the first one with a wildcard, or `.` if there are none."""
    parts = []
    for part in pattern.split("/"):
        if is_glob(part):
            break
        parts.append(part)
    return "/".join(parts) or "."


def covers_file(pattern: str, file: str) -> bool:
    """Return whether the pattern names the file or a folder above it. `**` stands for any number of folders."""
    if pattern == ".":
        return True
    parts = file.split("/")
    # Each position is a number of the file's parts that the pattern so far can match.
    positions = {0}
    for pattern_part in pattern.split("/"):
        if pattern_part == "**":
            positions = set(range(min(positions), len(parts) + 1))
        else:
            positions = {
                index + 1 for index in positions if index < len(parts) and _matches(parts[index], pattern_part)
            }
        if not positions:
            return False
    return True


def is_covered(file: str, patterns: Iterable[str]) -> bool:
    """Return whether one of the patterns names the file or a folder above it."""
    return any(covers_file(pattern, file) for pattern in patterns)


def _matches(name: str, pattern: str) -> bool:
    # A name may contain brackets, which fnmatch would take for a wildcard.
    return name == pattern or fnmatch.fnmatchcase(name, pattern)


def covers_node(outer: str, inner: str) -> bool:
    """Return whether one node id contains another. `test_a` contains `test_a[1]`, but not `test_ab`."""
    return inner == outer or inner.startswith((f"{outer}::", f"{outer}["))


def fits_name_patterns(path: str, patterns: Iterable[str]) -> bool:
    """Match as pytest does: a pattern with a slash against the end of the path, and any other against its last part."""
    name = path.rpartition("/")[2]
    for pattern in patterns:
        if "/" in pattern:
            is_match = fnmatch.fnmatchcase(f"/{path}", f"*/{pattern}")
        else:
            is_match = fnmatch.fnmatchcase(name, pattern)
        if is_match:
            return True
    return False
