"""Find what a project's lane tests import, without running them.

The search starts at the lanes' files and their conftests, and follows each import that leads to a file of the project.
It reads import statements as text, which is many times quicker than parsing. A false match, as in a docstring, does
little harm, because only a package that the project declares is ever installed.
"""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from cardlane.config import Lane
from cardlane.lanes import list_import_folders
from cardlane.lanes.discovery import TestFiles, is_excluded
from cardlane.lanes.needs import list_entries
from cardlane.node_id import NodeId

# Of a larger file, the rest isn't read.
MOST_CHARACTERS = 1 << 22

_STATEMENT = re.compile(
    r"""
    ^(?=.*import)  # a quick test that most lines fail
    (?P<before>[ \t]*|[^\n\#]{1,200}?[:;][ \t]*)
    (?:from[ \t]+(?P<source>[.\w]+)[ \t]+)?
    import\b[ \t]*(?P<names>\([^()]*\)|[^\n;\#]*)
    """,
    re.VERBOSE | re.MULTILINE,
)
_COMMENT = re.compile(r"#.*")
_BY_NAME = re.compile(r"""(?:importorskip|import_module)\(\s*["']([\w.]+)["']""")
_PLUGINS = re.compile(r"^pytest_plugins\b[^=\n]*=\s*(\[[^]]*\]|\([^)]*\)|.*)", re.MULTILINE)
_QUOTED_NAME = re.compile(r"""["']([\w.]+)["']""")


@dataclass
class Imports:
    # Dotted names from outside the project. The last part may be a name in a module.
    modules: set[str] = field(default_factory=set)
    # The text of each test, conftest and test helper, by its file.
    test_texts: dict[Path, str] = field(default_factory=dict)


def find_imports(root: Path, lanes: Sequence[Lane]) -> Imports:
    """Collect every import of the test code, and those at the top level of the project's other code that it reaches."""
    tests = _test_files(root, lanes)
    conftests = {folder / "conftest.py" for folder in folders_above(tests, root)}
    starts = {*tests, *filter(Path.is_file, conftests)}
    test_folders = {root / file.relative_to(root).parts[0] for file in starts}
    folders = [folder for lane in lanes for folder in list_import_folders(root, lane)]
    finder = _Finder(list(dict.fromkeys([*folders, root / "src", *sorted(map(_import_root, conftests))])))
    found = Imports()
    seen = set(starts)
    waiting = list(starts)
    while waiting:
        file = waiting.pop()
        text = _read(file)
        is_test_code = not test_folders.isdisjoint((file, *file.parents))
        if is_test_code:
            found.test_texts[file] = text
        for module, is_top_level in _imports_in(text):
            own_files = finder.files_of(module, file)
            if own_files:
                waiting += own_files - seen
                seen |= own_files
            elif not module.startswith(".") and (is_test_code or is_top_level):
                found.modules.add(module)
    return found


def folders_above(files: Sequence[Path], root: Path) -> set[Path]:
    """Return the folders of the project that the files lie in, at any depth."""
    return {folder for file in files for folder in file.parents if folder.is_relative_to(root)}


def _test_files(root: Path, lanes: Sequence[Lane]) -> list[Path]:
    test_files = TestFiles(root)
    files = []
    for lane in lanes:
        for path in {NodeId.parse(entry).path for entry in list_entries(root, lane)}:
            for file in test_files.of_lane(lane, path) or ():
                if file.endswith(".py") and not is_excluded(lane, file):
                    files.append(root / file)
    return files


def _import_root(file: Path) -> Path:
    """Return the folder that pytest puts on the path for this file: the nearest one that is no package."""
    for folder in file.parents:
        if not (folder / "__init__.py").exists():
            return folder
    return file.parent


def _read(file: Path) -> str:
    try:
        with open(file, encoding="utf-8-sig", errors="replace") as stream:
            return stream.read(MOST_CHARACTERS)
    except OSError:
        # pytest reports it, if a test needs it.
        return ""


def _imports_in(text: str) -> Iterator[tuple[str, bool]]:
    """Yield each dotted name that the text imports, and whether it does so at the top level."""
    for statement in _STATEMENT.finditer(text.replace("\\\n", " ")):
        prefix = statement["source"] or ""
        if prefix and not prefix.endswith("."):
            prefix += "."
        for part in _COMMENT.sub("", statement["names"]).strip("()").split(","):
            words = part.split()
            if words and re.fullmatch(r"[\w.]+|\*", words[0]):
                yield prefix + words[0], not statement["before"]
    for name in _BY_NAME.findall(text):
        yield name, False
    for plugins in _PLUGINS.findall(text):
        for name in _QUOTED_NAME.findall(plugins):
            yield name, False


class _Finder:
    """Finds the project's files that an import runs."""

    def __init__(self, folders: Sequence[Path]) -> None:
        self._folders = folders
        self._listings: dict[Path, set[str]] = {}
        self._absolute: dict[str, set[Path]] = {}

    def files_of(self, module: str, importer: Path) -> set[Path]:
        name = module.lstrip(".")
        level = len(module) - len(name)
        if level > len(importer.parents):
            return set()
        if level:
            return self._files_under(importer.parents[level - 1], name)
        if module not in self._absolute:
            self._absolute[module] = {file for folder in self._folders for file in self._files_under(folder, name)}
        return self._absolute[module]

    def _files_under(self, folder: Path, name: str) -> set[Path]:
        files = set()
        for part in name.split("."):
            if f"{part}.py" in self._listing(folder):
                files.add(folder / f"{part}.py")
            if part not in self._listing(folder):
                break
            folder /= part
            if "__init__.py" in self._listing(folder):
                files.add(folder / "__init__.py")
        return files

    def _listing(self, folder: Path) -> set[str]:
        if folder not in self._listings:
            try:
                self._listings[folder] = set(os.listdir(folder))
            except OSError:
                self._listings[folder] = set()
        return self._listings[folder]
