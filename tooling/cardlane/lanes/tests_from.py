"""Read the file of `--tests-from`, which lists one file, folder or node id on each line."""

import os
import re
from pathlib import Path

from cardlane.config import read_text
from cardlane.errors import UsageError
from cardlane.lanes.patterns import is_glob
from cardlane.node_id import NodeId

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


def read_list(file: Path, root: Path) -> tuple[str, ...]:
    """Return the entries, each once. They are relative to the root, and each path must exist."""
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
        if not os.path.exists(root / path) and not is_glob(path):
            raise UsageError(
                f"{file}:{line_number}: {written!r:.300} doesn't exist.",
                f"Each line must name one file, folder or node id, relative to {root}.",
            )
        entries.append(str(node.with_path(path)))
    return tuple(dict.fromkeys(entries))


def _normalize_path(path: str, root: Path) -> str:
    absolute = root / path.replace("\\", "/")
    return Path(os.path.relpath(absolute, root)).as_posix()
