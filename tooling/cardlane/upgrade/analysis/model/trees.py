"""The Python files of the project, or of one version of upstream."""

import functools
import os
import re
import string
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from cardlane.checks.files import ProjectFiles
from cardlane.checks.python.lazy_bodies import parse_lazily
from cardlane.checks.python.modules import Module, Modules
from cardlane.upgrade.source import Source

# A stub without a source file stands for a compiled module too.
COMPILED_SUFFIXES = (".so", ".pyd", ".pyi", ".pyx")
_WORD_BYTES = (string.ascii_letters + string.digits + "_").encode() + bytes(range(128, 256))
_OTHER_BYTES = bytes(set(range(256)) - set(_WORD_BYTES))
_ONLY_WORDS = bytes.maketrans(_OTHER_BYTES, b" " * len(_OTHER_BYTES))


Parser = Callable[[str, bytes], Module]


class Place(NamedTuple):
    """A line in a tree."""

    path: str
    line: int

    def __str__(self) -> str:
        return f"{self.path}:{self.line}"


class Tree:
    """Finds modules by their paths, and files by the words in them."""

    def __init__(
        self, files: ProjectFiles, modules: Modules, paths: list[str], *, is_upstream: bool, has_index: bool
    ) -> None:
        """An index takes as long to make as some fifty searches."""
        self._has_index = has_index
        self.files = files
        self.modules = modules
        # The Python files that a search covers.
        self.paths = paths
        self.is_upstream = is_upstream
        self._files_by_word: dict[str, list[str]] = {}
        self._answers: dict[tuple[str, str], bool] = {}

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
        """Return the files that have this word, also in a comment. Without an index, a longer word counts too."""
        if word not in self._files_by_word:
            wanted = word.encode()
            if self._has_index:
                paths = [path for path, words in self._words.items() if wanted in words]
            else:
                paths = [path for path in self.paths if self.has_word(path, word)]
            self._files_by_word[word] = paths
        return self._files_by_word[word]

    def has_word(self, path: str, word: str) -> bool:
        """Tell whether `files_with` would return a file."""
        if self._has_index:
            return word.encode() in self._words[path]
        return word.encode() in (self.files.content(path) or b"")

    def search(self, word: str, pattern: str, paths: Iterable[str] | None = None) -> Iterator[Place]:
        """Yield the first line of each file that has the word and fits the pattern."""
        if paths is None:
            paths = self.files_with(word)
        for path in paths:
            line = next(self.find_lines(path, word, pattern), None)
            if line:
                yield Place(path, line)

    def find_lines(self, path: str, word: str, pattern: str) -> Iterator[int]:
        """Yield the numbers of a file's lines that have the word and fit the pattern."""
        content = self.files.content(path) or b""
        fits = re.compile(pattern.encode()).search
        for start, line in _lines_with(content, word.encode()):
            if fits(line):
                yield content.count(b"\n", 0, start) + 1

    def has_line(self, word: str, pattern: str) -> bool:
        """Tell whether some line has the word and fits the pattern."""
        if (word, pattern) not in self._answers:
            self._answers[word, pattern] = any(self.search(word, pattern))
        return self._answers[word, pattern]

    @functools.cached_property
    def _words(self) -> dict[str, frozenset[bytes]]:
        return {path: _list_words(self.files.content(path) or b"") for path in self.paths}

    @functools.cached_property
    def _compiled_stems(self) -> set[str]:
        stems = set()
        for path in self.files.files:
            if path.endswith(COMPILED_SUFFIXES):
                folder, slash, name = path.rpartition("/")
                stems.add(folder + slash + name.partition(".")[0])
        return stems


def _list_words(content: bytes) -> frozenset[bytes]:
    return frozenset(content.translate(_ONLY_WORDS).split())


def _lines_with(content: bytes, word: bytes) -> Iterator[tuple[int, bytes]]:
    """Yield each line that contains a word, with its offset. That is far quicker than a pattern on the whole file."""
    position = content.find(word)
    while position >= 0:
        start = content.rfind(b"\n", 0, position) + 1
        end = content.find(b"\n", position)
        if end < 0:
            end = len(content)
        yield start, content[start:end]
        position = content.find(word, end)


def stem_of(path: str) -> str:
    """Return a module's path without `.py` or `/__init__.py`."""
    return path.removesuffix(".py").removesuffix("/__init__")


def module_name(path: str) -> str:
    """Return the dotted name under which a file is imported."""
    return stem_of(path).replace("/", ".")


def make_shared_parser() -> Parser:
    """Return a parser for several versions of upstream. It parses a file that they share only once."""
    return functools.cache(functools.partial(Module, parse=parse_lazily))


def read_upstream(source: Source, parse: Parser, *, has_index: bool) -> Tree:
    files = ProjectFiles(source.root, set(_list_files(source)))
    paths = sorted(path for path in files.files if path.endswith(".py"))
    return Tree(files, Modules(files, [], parse), paths, is_upstream=True, has_index=has_index)


def _list_files(source: Source) -> Iterator[str]:
    for name in source.import_names:
        yield from (file.name for file in source.root.glob(f"{name}.*"))
        for folder, _, file_names in os.walk(source.root / name):
            prefix = Path(folder).relative_to(source.root).as_posix()
            for file_name in file_names:
                if file_name.endswith((".py", *COMPILED_SUFFIXES)):
                    yield f"{prefix}/{file_name}"
