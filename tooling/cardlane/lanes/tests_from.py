"""A list of files and node ids, one on a line, such as a pull request's selection."""

import os
import re
from pathlib import Path

from cardlane.config import read_text
from cardlane.errors import UsageError
from cardlane.lanes.patterns import is_glob

# A `#` within a node id's brackets is no comment.
_ENTRY = re.compile(r"(?:\[[^\]]*\]|[^\s#]|(?<=\S)#|\s+(?=[^\s#]))*")


def read_list(file: Path, root: Path) -> tuple[str, ...]:
    """Its entries count from the root, and have to exist."""
    if not file.exists() or file.is_dir():
        raise UsageError(f"--tests-from names {file}, which is no file.")
    entries = []
    for number, line in enumerate(read_text(file).split("\n"), 1):
        match = _ENTRY.match(line.strip())
        if written := match[0] if match else "":
            path, mark, node = written.partition("::")
            path = Path(os.path.relpath(root / path.replace("\\", "/"), root)).as_posix()
            if not os.path.exists(root / path) and not is_glob(path):
                cure = f"A line holds one file, folder or node id, counted from {root}."
                raise UsageError(f"{file}:{number}: {written!r:.300} doesn't exist.", cure)
            entries.append(path + mark + node)
    return tuple(dict.fromkeys(entries))
