"""Read the file of `--tests-from`, which lists one file, folder or node id on each line."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from cardlane.config import read_text
from cardlane.errors import UsageError, tell
from cardlane.lanes.discovery import TestFiles, list_matching_files
from cardlane.lanes.patterns import is_glob
from cardlane.node_id import NodeId
from cardlane.phrases import name_some
from cardlane.text import one_line

MOST_NAMED_ENTRIES = 20

# It matches a line up to its comment.
_ENTRY = re.compile(
    r"""
    (?:
        \[[^\]]*\]        # a test's parameters, in which a `#` starts no comment
      | [^\s\#]
      | (?<=\S)\#         # a `#` within a word
      | \s+(?=[^\s\#])    # spaces that more of the entry follows
    )+
    """,
    re.VERBOSE,
)


def read_list(file: Path, root: Path, *, allows_stale: bool = False) -> tuple[str, ...]:
    """Return the entries, each once and relative to the root. Without `allows_stale`, each path must exist."""
    if not file.exists() or file.is_dir():
        raise UsageError(f"--tests-from names {file}, which is not a file.")
    entries = []
    for line_number, line in enumerate(read_text(file).split("\n"), 1):
        match = _ENTRY.match(line.strip())
        if match is None:
            continue
        written = match[0]
        node = NodeId.parse(written)
        path = _normalize_path(node.path, root)
        if not allows_stale and not os.path.exists(root / path) and not is_glob(path):
            raise UsageError(
                f"{file}:{line_number}: {written!r:.300} doesn't exist.",
                f"Each line must name one file, folder or node id, relative to {root}. "
                "With --allow-stale, such a line is only a warning.",
            )
        entries.append(str(node.with_path(path)))
    return tuple(dict.fromkeys(entries))


def read_live_entries(file: Path, root: Path, *, allows_stale: bool) -> tuple[list[str], list[str]]:
    """Return the entries whose paths exist, and the stale ones. Warn of the stale ones, if they are allowed."""
    entries = read_list(file, root, allows_stale=allows_stale)
    if not allows_stale:
        return list(entries), []
    stale = _pick_stale(entries, root)
    if stale:
        names = name_some(list(stale), MOST_NAMED_ENTRIES)
        tell(one_line(f"Warning: {file} lists paths that don't exist: {names}."))
    return [entry for entry in entries if entry not in stale], list(stale)


def _pick_stale(entries: Sequence[str], root: Path) -> dict[str, None]:
    """Pick the paths that don't exist, and the globs that match no file. The dict serves as an ordered set."""
    test_files = TestFiles(root)
    stale: dict[str, None] = {}
    for entry in entries:
        path = NodeId.parse(entry).path
        if os.path.exists(root / path):
            continue
        if not is_glob(path) or not (test_files.under(path) or list_matching_files(root, path)):
            stale[entry] = None
    return stale


def _normalize_path(path: str, root: Path) -> str:
    absolute = root / path.replace("\\", "/")
    return Path(os.path.relpath(absolute, root)).as_posix()
