"""Count the lines that a change touches. git does the diff, because difflib is quadratic on lines that repeat."""

import tempfile
from pathlib import Path

from cardlane.errors import HostError
from cardlane.git import Repository, error_text


def count_changed_lines(old: bytes, new: bytes) -> int:
    """Count the added and the removed lines."""
    if old == new:
        return 0
    with tempfile.TemporaryDirectory(prefix="cardlane-") as folder:
        # git sees a number for each line, so that no setting for line endings or binary files changes the count.
        numbers: dict[bytes, int] = {}
        for name, content in (("old", old), ("new", new)):
            lines = [f"{numbers.setdefault(line, len(numbers))}\n" for line in content.splitlines(keepends=True)]
            Path(folder, name).write_text("".join(lines))
        options = ["--no-index", "--numstat", "--diff-algorithm=myers"]
        process = Repository(Path(folder)).attempt("diff", *options, "old", "new")
    if not process.stdout:
        raise HostError(f"`git diff` failed: {error_text(process)}")
    added, removed, _ = process.stdout.split(b"\t")
    return int(added) + int(removed)
