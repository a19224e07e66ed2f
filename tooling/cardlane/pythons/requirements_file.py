"""Read a requirements file as pip does, with the files that it includes."""

import codecs
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from cardlane.config.loading import MAX_FILE_BYTES

_INCLUDE = re.compile(r"(?P<option>-r|--requirement|-c|--constraint)[\s=]*(?P<file>.+)")
_COMMENT_OR_OPTIONS = re.compile(r"(?:^|\s)#|\s--")


class RequirementLine(NamedTuple):
    text: str
    # False in a file of constraints, which only limits the package's version.
    declares: bool


def read_requirements_file(file: Path, warn: Callable[[str], None]) -> list[RequirementLine]:
    """Return the lines, without comments and hashes. A file that can't be read gives a warning."""
    return list(_read_lines(file, set(), warn, declares=True))


def _read_lines(file: Path, seen: set[Path], warn: Callable[[str], None], declares: bool) -> Iterator[RequirementLine]:
    if file.resolve() in seen:
        return
    seen.add(file.resolve())
    try:
        text = _read(file)
    except (OSError, ValueError) as error:
        warn(f"Warning: no package is taken from {file}: {error}")
        return
    for written in "\n".join(text.splitlines()).replace("\\\n", "").split("\n"):
        line = _COMMENT_OR_OPTIONS.split(written.strip())[0].strip()
        include = _INCLUDE.fullmatch(line)
        if include is None:
            yield RequirementLine(line, declares)
        elif "://" not in include["file"]:
            included = file.parent / include["file"].strip("\"'").replace("\\", "/")
            yield from _read_lines(included, seen, warn, declares and include["option"] in ("-r", "--requirement"))


def _read(file: Path) -> str:
    with open(file, "rb") as stream:
        data = stream.read(MAX_FILE_BYTES + 1)
    if len(data) > MAX_FILE_BYTES:
        raise ValueError(f"it is larger than the limit of {MAX_FILE_BYTES >> 20} MiB.")
    # PowerShell's `pip freeze >` writes UTF-16, and pip reads that.
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return data.decode("utf-16")
    if b"\0" in data:
        raise ValueError("it is not UTF-8. Save it as UTF-8.")
    # A requirement is ASCII, so only a comment can be in another encoding.
    return data.decode("utf-8-sig", errors="replace")
