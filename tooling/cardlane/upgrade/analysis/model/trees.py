"""The Python files of the project, or of one version of upstream."""

import functools
import os
import re
import string
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from cardlane.checks.files import ProjectFiles
from cardlane.checks.python.modules import Modules
from cardlane.upgrade.source import Source

# A stub without a source file stands for a compiled module too.
COMPILED_SUFFIXES = (".so", ".pyd", ".pyi", ".pyx")
_WORD_BYTES = (string.ascii_letters + string.digits + "_").encode() + bytes(range(128, 256))
_OTHER_BYTES = bytes(set(range(256)) - set(_WORD_BYTES))
_ONLY_WORDS = bytes.maketrans(_OTHER_BYTES, b" " * len(_OTHER_BYTES))


class Place(NamedTuple):
    """A line in a tree."""

    path: str
    line: int

    def __str__(self) -> str:
        return f"{self.path}:{self.line}"


class Tree:
    """Finds modules by their paths, and files by the words in them."""

    def __init__(self, files: ProjectFiles, modules: Modules, paths: list[str], *, is_upstream: bool) -> None:
        self.files = files
        self.modules = modules
        # The Python files that a search covers.
        self.paths = paths
        self.is_upstream = is_upstream

    def find_source_file(self, stem: str) -> str | None:
        """Return the file that has a module's code."""
        for path in (f"{stem}/__init__.py", f"{stem}.py"):
            if path in self.files.files:
                return path
        return None

    def has_module(self, stem: str) -> bool:
        return stem in self.files.folders or stem in self._compiled_stems or f"{stem}.py" in self.files.files

    def is_compiled(self, stem: str) -> bool:
        return stem in self._compiled_stems

    def is_made_by_build(self, stem: str) -> bool:
        """Tell whether git ignores a module, which a checkout then lacks until it is built."""
        return bool(self.files.select_ignored([stem, f"{stem}.py"]))

    def files_with(self, word: str) -> list[str]:
        """Return the files that have this whole word, also in a text or a comment."""
        wanted = hash(word.encode())
        return [path for path, words in self._words.items() if wanted in words]

    def search(self, word: str, pattern: str) -> Iterator[Place]:
        """Yield the first match of a pattern in each file that has the word."""
        compiled = re.compile(pattern, re.MULTILINE)
        for path in self.files_with(word):
            text = self.files.text(path)
            match = compiled.search(text)
            if match:
                yield Place(path, text.count("\n", 0, match.start()) + 1)

    @functools.cached_property
    def _words(self) -> dict[str, set[int]]:
        """The hashes of each file's words, which take far less memory than the words."""
        words = {}
        for path in self.paths:
            content = self.files.content(path) or b""
            words[path] = set(map(hash, set(content.translate(_ONLY_WORDS).split())))
        return words

    @functools.cached_property
    def _compiled_stems(self) -> set[str]:
        stems = set()
        for path in self.files.files:
            if path.endswith(COMPILED_SUFFIXES):
                folder, slash, name = path.rpartition("/")
                stems.add(folder + slash + name.partition(".")[0])
        return stems


def stem_of(path: str) -> str:
    """Return a module's path without `.py` or `/__init__.py`."""
    return path.removesuffix(".py").removesuffix("/__init__")


def read_upstream(source: Source) -> Tree:
    files = ProjectFiles(source.root, set(_list_files(source)))
    paths = sorted(path for path in files.files if path.endswith(".py"))
    return Tree(files, Modules(files, []), paths, is_upstream=True)


def _list_files(source: Source) -> Iterator[str]:
    for name in source.import_names:
        yield from (file.name for file in source.root.glob(f"{name}.*"))
        for folder, _, file_names in os.walk(source.root / name):
            prefix = Path(folder).relative_to(source.root).as_posix()
            for file_name in file_names:
                if file_name.endswith((".py", *COMPILED_SUFFIXES)):
                    yield f"{prefix}/{file_name}"
