"""Convert a project's excluded files in memory, as they are in HEAD."""

import difflib
from collections.abc import Sequence
from dataclasses import dataclass

from cardlane.batches.excludes import is_excluded, read_exclude_lists
from cardlane.batches.parallel import map_in_parallel
from cardlane.config import Project
from cardlane.findings import Finding
from cardlane.git import Repository
from cardlane.pythons.requirements import ruff_config
from cardlane.quality.ruff.client import CHECKED_SUFFIXES, UnusableFileError
from cardlane.quality.ruff.fixer import SafeFixer


@dataclass(frozen=True)
class Conversion:
    """One file's content at each step of its move to ruff."""

    path: str
    original: bytes
    formatted: bytes
    # Formatted, fixed, and with the comments that keep its protected imports.
    finished: bytes
    # What ruff still finds in the finished file.
    findings: Sequence[Finding]

    def count_changed_lines(self) -> int:
        """Count the added and the removed lines, as a diff does."""
        old_lines = self.original.splitlines(keepends=True)
        new_lines = self.finished.splitlines(keepends=True)
        matcher = difflib.SequenceMatcher(None, old_lines, new_lines)
        unchanged = sum(block.size for block in matcher.get_matching_blocks())
        removed = len(old_lines) - unchanged
        added = len(new_lines) - unchanged
        return removed + added


class Converter:
    """The files in a project's HEAD that ruff still excludes, and the tools to convert them."""

    def __init__(self, project: Project) -> None:
        self.repository = Repository(project.root)
        self.repository.require_top()
        self.head = self.repository.commit_of("HEAD")
        self.head_files = self.repository.files(self.head)
        self.config = ruff_config(project)
        self.exclude_lists = read_exclude_lists(self.config)
        self.fixer = SafeFixer(project).ignoring_excludes()
        self.ruff_files = self._list_ruff_files()
        self.excluded_files = [file for file in self.ruff_files if is_excluded(file, self.exclude_lists)]

    def convert(self, files: Sequence[str]) -> tuple[list[Conversion], list[Finding]]:
        """Return the conversions, and a finding for each file that can't be converted."""
        results = map_in_parallel(self._convert_file, files)
        conversions = [result for result in results if isinstance(result, Conversion)]
        unusable = [result for result in results if isinstance(result, Finding)]
        return conversions, unusable

    def _list_ruff_files(self) -> list[str]:
        """List the files in HEAD that ruff would work on without the project's exclude lists."""
        suffixes = self.fixer.ruff.find_suffixes()
        # What ruff skips by default, such as `dist`, is no part of any batch.
        # A project's own `exclude` replaces that default list.
        if "exclude" in self.config.values:
            checked_files = self.fixer.ruff.list_files({"exclude": [".git"]})
        else:
            checked_files = self.fixer.ruff.list_files({})

        files = []
        for file in sorted(self.head_files):
            if file.endswith(CHECKED_SUFFIXES) and file not in checked_files:
                continue
            if file.endswith(suffixes):
                files.append(file)
        return files

    def _convert_file(self, path: str) -> Conversion | Finding:
        original = self.repository.read(self.head_files[path])
        try:
            formatted = self.fixer.formatted(path, original)
            finished = self.fixer.converted(path, formatted)
            self.fixer.require_permanent_protection(path, finished)
        except UnusableFileError as error:
            return error.finding
        return Conversion(path, original, formatted, finished, self.fixer.check(path, finished))
