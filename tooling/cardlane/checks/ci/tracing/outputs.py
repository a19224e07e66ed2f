"""Work out what the small programs print that scripts use in `$(...)`, such as `dirname` and `find`."""

import fnmatch
import posixpath
import re
from collections.abc import Sequence

from cardlane.checks.ci.tracing.expansion import list_paths_below
from cardlane.checks.ci.tracing.state import Folder
from cardlane.checks.ci.workspace import WORKSPACE
from cardlane.checks.values import HOLE

_SMALL_NUMBER = re.compile(r"[0-9]{1,3}")


def predict_output(words: Sequence[str], folder: Folder) -> str:
    """Return what a command prints, or a `HOLE`."""
    operands = [word for word in words[1:] if not word.startswith("-")]
    if words[0] == "echo":
        return " ".join(word for word in words[1:] if word not in ("-n", "-e"))
    if HOLE in "".join(words):
        return HOLE
    match [words[0], *operands]:
        case ["pwd"]:
            return folder.path
        case ["git", "rev-parse"] if "--show-toplevel" in words:
            return WORKSPACE
        case ["dirname", path]:
            return posixpath.dirname(path) or "."
        case ["basename", path, *suffix]:
            return posixpath.basename(path).removesuffix("".join(suffix))
        case ["realpath" | "readlink", path]:
            return folder.enter(path).path
        case ["seq", first, last] if _SMALL_NUMBER.fullmatch(first) and _SMALL_NUMBER.fullmatch(last):
            return "\n".join(map(str, range(int(first), int(last) + 1)))
        case ["ls", *paths] if paths and all(map(folder.locate_file, paths)):
            return "\n".join(paths)
        case ["cat", path]:
            return _read_file(path, folder)
        case ["find", path, *_]:
            return _find(path, words[2:], folder)
    return HOLE


def _read_file(path: str, folder: Folder) -> str:
    file = folder.locate_file(path)
    if file is None:
        return HOLE
    return folder.files.text(file).rstrip("\n")


def _find(path: str, tests: Sequence[str], folder: Folder) -> str:
    start = folder.locate(path)
    if start is None:
        return HOLE
    paths = list_paths_below(start, folder)
    written_start = path.rstrip("/")
    pending = list(tests)
    while pending:
        is_negated = pending[0] in ("!", "-not")
        if is_negated:
            del pending[0]
        match pending[:2]:
            case ["-name", pattern]:
                matches = {found for found in paths if fnmatch.fnmatchcase(posixpath.basename(found), pattern)}
            case ["-path", pattern]:
                matches = {found for found in paths if fnmatch.fnmatchcase(f"{written_start}/{found}", pattern)}
            case ["-type", "f"]:
                matches = {found for found in paths if folder.locate_file(f"{written_start}/{found}")}
            case ["-maxdepth", depth] if _SMALL_NUMBER.fullmatch(depth):
                matches = {found for found in paths if found.count("/") < int(depth)}
            case _:
                return HOLE
        paths = [found for found in paths if (found in matches) != is_negated]
        del pending[:2]
    return "\n".join(f"{written_start}/{found}" for found in paths)
