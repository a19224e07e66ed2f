"""Look up a package's version in the lock files of uv, Poetry, PDM, pip, Pipenv, pixi and conda.

A lock file can have megabytes, and a hook must start fast. So only the entries of the one package are parsed.
"""

import contextlib
import json
import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from cardlane.config import Project, parse_toml, read_text
from cardlane.errors import UsageError
from cardlane.pythons.hook_config import folders_up_to_top

MAX_LOCK_BYTES = 64 << 20
# An entry with one of these keys, or with a `source` that has one, doesn't come from a package index.
UNPUBLISHED_KINDS = ("archive", "directory", "editable", "file", "git", "path", "vcs", "virtual")

_START_OF_ENTRY = re.compile(r"^(?=\[\[packages?\]\])", re.MULTILINE)


def match_any_spelling(package: str) -> str:
    """Return a regular expression for a package's name, in which `-`, `_` and `.` mean the same."""
    return "[-_.]+".join(map(re.escape, re.split(r"[-_.]+", package)))


def find_locked_version(project: Project, package: str) -> tuple[str, str] | None:
    """Return a package's version and the name of the first lock file that has it.

    The members of a workspace share a lock file in a folder above them.
    """
    name_pattern = match_any_spelling(package)
    for folder in folders_up_to_top(project.root):
        for pattern, read_versions in _READERS.items():
            for file in sorted(filter(Path.is_file, folder.glob(pattern))):
                try:
                    version = next(read_versions(read_text(file, MAX_LOCK_BYTES), name_pattern), None)
                except (ValueError, AttributeError, TypeError, RecursionError) as error:
                    raise UsageError(f"{file} is not a valid lock file: {error}", "Write it again.") from None
                if version:
                    return version, file.name
    return None


def _read_toml_lock(text: str, name_pattern: str) -> Iterator[str]:
    """Read uv.lock, poetry.lock, pdm.lock or pylock.toml. Each may have one version for each platform."""
    name_line = re.compile(rf"""^\s*name\s*=\s*["']{name_pattern}["']""", re.IGNORECASE | re.MULTILINE)
    parts = _START_OF_ENTRY.split(text)
    entries = []
    for part in parts:
        # A file that writes its entries inline is one part.
        if len(parts) == 1 or name_line.search(part):
            document = parse_toml(part)
            entries += [*document.get("package", ()), *document.get("packages", ())]

    entries = [entry for entry in entries if re.fullmatch(name_pattern, entry.get("name", ""), re.IGNORECASE)]
    if len(entries) > 1:
        entries.sort(key=_is_for_another_platform)
    for entry in entries:
        if "version" in entry and _is_published(entry):
            yield str(entry["version"])


def _is_published(entry: Mapping[str, Any]) -> bool:
    source = entry.get("source", {})
    return {*entry, *source, source.get("type")}.isdisjoint(UNPUBLISHED_KINDS)


def _is_for_another_platform(entry: Mapping[str, Any]) -> bool:
    from packaging.markers import Marker

    markers = entry.get("resolution-markers") or entry.get("markers") or entry.get("marker") or []
    if isinstance(markers, str):
        markers = [markers]
    elif isinstance(markers, dict):
        # Poetry has one for each dependency group.
        markers = list(markers.values())
    for marker in markers:
        # A marker may ask about groups and extras, which cardlane doesn't choose.
        with contextlib.suppress(ValueError, KeyError):
            if not Marker(marker).evaluate({"extra": ""}):
                continue
        return False
    return bool(markers)


def _read_pipenv_lock(text: str, name_pattern: str) -> Iterator[str]:
    for category, entries in json.loads(text).items():
        for name, entry in entries.items():
            if category != "_meta" and re.fullmatch(name_pattern, name, re.IGNORECASE) and "version" in entry:
                yield entry["version"].lstrip("=")


def _read_conda_lock(text: str, name_pattern: str) -> Iterator[str]:
    """Read the versions from the addresses of the packages' files, which every version of these formats lists."""
    file_name = rf"/{name_pattern}-([0-9][\w.!]*)(?:-[^/\s]+\.(?:conda|tar\.bz2|whl)|\.tar\.gz)\b"
    for match in re.finditer(file_name, text, re.IGNORECASE):
        yield match[1]


def _read_requirements_lock(text: str, name_pattern: str) -> Iterator[str]:
    for match in re.finditer(rf"^{name_pattern}==([\w.!+]+)", text, re.IGNORECASE | re.MULTILINE):
        yield match[1]


_READERS: dict[str, Callable[[str, str], Iterator[str]]] = {
    "uv.lock": _read_toml_lock,
    "poetry.lock": _read_toml_lock,
    "pdm.lock": _read_toml_lock,
    "pylock.toml": _read_toml_lock,
    "pylock.*.toml": _read_toml_lock,
    "Pipfile.lock": _read_pipenv_lock,
    "requirements*.lock": _read_requirements_lock,
    "pixi.lock": _read_conda_lock,
    "*conda-lock.yml": _read_conda_lock,
    "conda-*.lock": _read_conda_lock,
}
