"""Say what a changed file is to the jobs: docs, a part of the build, or data."""

import functools
import posixpath
import re
from collections.abc import Callable, Iterable
from pathlib import Path, PurePosixPath
from typing import Any

from cardlane.config import Lane
from cardlane.config.loading import parse_toml
from cardlane.impact.project_files import ProjectFiles
from cardlane.lanes.patterns import fits_name_patterns

DOC_SUFFIXES = (".md", ".rst", ".adoc")
DOC_FOLDERS = ("docs", "doc")
# Notes for people, and the settings of tools that no job runs.
OTHER_INERT_NAMES = (
    *("LICEN[CS]E", "LICEN[CS]E.txt", "NOTICE", "COPYING", "AUTHORS", "README", "README.txt", "CODEOWNERS", "DCO"),
    *("mkdocs.y*ml", ".readthedocs.y*ml", ".gitignore", ".git-blame-ignore-revs", ".pre-commit-config.yaml"),
    *("ruff.toml", ".ruff.toml", "mypy.ini", ".test_durations", ".cardlane-baseline.json"),
)
BUILD_SCRIPTS = ("setup.py", "hatch_build.py", "pdm_build.py", "conanfile.py", "noxfile.py")
NATIVE_BUILD_FILES = ("CMakeLists.txt", "meson.build", "Makefile", "BUILD.bazel", "build.sh")
MAX_SCRIPT_BYTES = 1 << 20
# The tables of `pyproject.toml` that shape no job. A job's record has the settings of its own lane.
TOOLS_WITHOUT_EFFECT = ("ruff", "mypy", "black", "isort", "yapf", "pymarkdown", "typos", "codespell", "importlinter")
SECTIONS_WITHOUT_EFFECT = ("lanes", "lint", "check", "typecheck", "unit", "changes")

_PATH_OR_MODULE = re.compile(r"[\w.-]+")


def is_documentation(path: str) -> bool:
    """Tell whether a file matters only to a job that opens it."""
    file = PurePosixPath(path)
    if file.suffix.lower() in DOC_SUFFIXES or (len(file.parts) > 1 and file.parts[0] in DOC_FOLDERS):
        return True
    return fits_name_patterns(path, OTHER_INERT_NAMES)


class BuildInputs:
    """The Python files that a build or a lane's `prepare` may run. No record shows that."""

    def __init__(self, files: ProjectFiles) -> None:
        self._files = files
        self._find_named = functools.cache(self._find_named_anew)
        # Each job asks about each changed file.
        self.lies_among_native_code = functools.cache(self._lies_among_native_code_anew)

    def is_named_by_build(self, path: str) -> bool:
        """Tell whether the file is a build script, or whether one in the root names it."""
        if posixpath.basename(path) in BUILD_SCRIPTS:
            return True
        return self._is_among(path, self._find_named(("setup.py", "CMakeLists.txt", "meson.build", "build.sh")))

    def is_named_by_prepare(self, path: str, lane: Lane) -> bool:
        """Tell whether the lane's `prepare` names the file, or names a script that does."""
        return self._is_among(path, self._find_named(lane.prepare))

    def _lies_among_native_code_anew(self, path: str) -> bool:
        """Tell whether the file is in a folder that a native build has, as a generator of code is."""
        folders = PurePosixPath(path).parents[:-1]
        return any(str(folder / name) in self._files for folder in folders for name in NATIVE_BUILD_FILES)

    def _is_among(self, path: str, words: set[str]) -> bool:
        return posixpath.basename(path) in words or self._files.name_module(path) in words

    def _find_named_anew(self, command: Iterable[str]) -> set[str]:
        """Return the file names and the dotted names in a command, and in the project's scripts that it names."""
        parts = [part for word in command for part in word.split()]
        texts = list(parts)
        for part in parts:
            path = self._files.find_module(part) or part.removeprefix("./")
            if path in self._files:
                texts.append(_read_script(self._files.root / path))
        text = "\n".join(texts)
        words = set(_PATH_OR_MODULE.findall(text))
        for package, names in re.findall(r"from ([\w.]+) import \(?([\w\s,]+)", text):
            words.update(f"{package}.{name}" for name in _PATH_OR_MODULE.findall(names))
        return words


def _read_script(file: Path) -> str:
    if not file.is_file():
        return ""
    with open(file, encoding="utf-8", errors="replace") as stream:
        return stream.read(MAX_SCRIPT_BYTES)


def can_compare_meaning(path: str) -> bool:
    """Tell whether `has_same_meaning` knows the file's format."""
    return _choose_reader(path) is not None


def has_same_meaning(path: str, old: bytes, new: bytes) -> bool:
    """Tell whether two versions of a settings file differ only in comments, layout, or tables that shape no job."""
    import yaml

    read = _choose_reader(path)
    if read is None:
        return False
    try:
        return read(old.decode("utf-8-sig")) == read(new.decode("utf-8-sig"))
    except (ValueError, RecursionError, yaml.YAMLError):
        return False


def _choose_reader(path: str) -> Callable[[str], object] | None:
    file = PurePosixPath(path)
    if path == "pyproject.toml":
        return _read_pyproject
    if file.suffix == ".toml":
        return _read_toml
    if file.suffix in (".yaml", ".yml"):
        return _read_yaml
    if file.suffix == ".txt" and ("requirements" in path or "constraints" in path):
        return _read_requirements
    return None


def _read_toml(text: str) -> str:
    # As text, because `1 == True` in Python.
    return repr(parse_toml(text))


def _read_pyproject(text: str) -> str:
    document = parse_toml(text)
    tools = _drop_keys(document.pop("tool", {}), TOOLS_WITHOUT_EFFECT)
    settings = _drop_keys(tools.pop("cardlane", {}), SECTIONS_WITHOUT_EFFECT)
    return repr([document, tools, settings])


def _drop_keys(table: object, keys: Iterable[str]) -> dict[str, Any]:
    if not isinstance(table, dict):
        raise ValueError("it is no table")
    return {key: value for key, value in table.items() if key not in keys}


def _read_yaml(text: str) -> list[str]:
    """Return the parser's events. They need no constructor for a tag, and an alias stays small."""
    import yaml

    return [repr(event) for event in yaml.parse(text, yaml.SafeLoader)]


def _read_requirements(text: str) -> list[str]:
    lines = [re.sub(r"(^|\s)#.*", "", line).strip() for line in text.splitlines()]
    return [line for line in lines if line]
