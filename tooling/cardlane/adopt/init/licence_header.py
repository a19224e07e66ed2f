"""Find the licence comment at the top of a project's Python files."""

import itertools
import re
from collections import Counter
from collections.abc import Iterable

_LICENCE_WORD = re.compile(r"copyright|licen[cs]e|spdx|©", re.IGNORECASE)
# A shebang, a coding line or an order to a tool is about one file only.
_ABOUT_ONE_FILE = re.compile(r"#\s*(?:!|.*coding[:=]|(?:ruff|flake8|mypy|pylint|pyright|isort|yapf|fmt|type):|noqa)")


def read_licence_comment(text: str) -> str:
    """Return the comment lines that a file starts with, if they are about its licence. Otherwise return no text."""
    lines = itertools.takewhile(lambda line: line.startswith("#"), text.split("\n"))
    comment = "".join(f"{line}\n" for line in lines)
    if _LICENCE_WORD.search(comment):
        return comment
    return ""


def find_usual_header(texts: Iterable[str]) -> str:
    """Return the commonest licence comment, if most of the files that aren't empty have one."""
    headers: Counter[str] = Counter()
    for text in texts:
        if text.strip():
            lines = read_licence_comment(text.lstrip()).splitlines()
            headers["".join(f"{line.rstrip()}\n" for line in lines if not _ABOUT_ONE_FILE.match(line))] += 1
    files_without_header = headers.pop("", 0)
    if headers.total() <= files_without_header:
        return ""
    ((header, _),) = headers.most_common(1)
    return header
