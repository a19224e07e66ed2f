"""Read the `@FILE` words of a command line."""

import os
from collections.abc import Sequence
from pathlib import Path

from cardlane.config.loading import read_text


def expand_argument_files(words: Sequence[str]) -> list[str]:
    """Replace each `@FILE` with the file's lines, as pytest, ruff and mypy all do."""
    expanded: list[str] = []
    for word in words:
        # A hook passes the names of files, and a name may begin with `@`.
        if word.startswith("@") and not os.path.exists(word) and os.path.isfile(word[1:]):
            lines = read_text(Path(word[1:])).splitlines()
            expanded += [line.strip() for line in lines if line.strip()]
        else:
            expanded.append(word)
    return expanded
