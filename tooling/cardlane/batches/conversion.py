"""Convert a project's excluded files in memory, from HEAD."""

import difflib
from collections.abc import Sequence
from dataclasses import dataclass

from cardlane.batches.excludes import exclude_lists
from cardlane.batches.parallel import in_parallel
from cardlane.config import Project
from cardlane.findings import Finding
from cardlane.git import Repository
from cardlane.pythons.requirements import ruff_config
from cardlane.quality.ruff.client import CHECKED_SUFFIXES, UnusableFileError
from cardlane.quality.ruff.fixer import SafeFixer


@dataclass(frozen=True)
class Conversion:
    path: str
    original: bytes
    formatted: bytes
    finished: bytes
    findings: Sequence[Finding]

    def changed_lines(self) -> int:
        """Added and removed, as a diff counts them."""
        matcher = difflib.SequenceMatcher(None, self.original.splitlines(True), self.finished.splitlines(True))
        return sum(
            end - start + new_end - new_start
            for kind, start, end, new_start, new_end in matcher.get_opcodes()
            if kind != "equal"
        )


class ExcludedFiles:
    def __init__(self, project: Project) -> None:
        self.repository = Repository(project.root)
        self.repository.require_top()
        self.head = self.repository.commit_of("HEAD")
        self.entries = self.repository.files(self.head)
        self.config = ruff_config(project)
        self.lists = exclude_lists(self.config)
        self.tidier = SafeFixer(project).ignoring_excludes()
        suffixes = self.tidier.ruff.suffixes()
        # What ruff passes over even without the project's lists, such as `dist`, is no part of any batch.
        # An `exclude` of its own replaces that default list.
        seen = self.tidier.ruff.files({"exclude": [".git"]} if "exclude" in self.config.values else {})
        ours = (file for file in self.entries if file in seen or not file.endswith(CHECKED_SUFFIXES))
        self.files = sorted(file for file in ours if file.endswith(suffixes))
        self.excluded = [file for file in self.files if any(it.excludes(file) for it in self.lists)]

    def convert(self, files: Sequence[str]) -> tuple[list[Conversion], list[Finding]]:
        """The conversions, and a finding for each file that can't be converted."""
        results = in_parallel(self._convert, files)
        return [it for it in results if isinstance(it, Conversion)], [it for it in results if isinstance(it, Finding)]

    def _convert(self, path: str) -> Conversion | Finding:
        original = self.repository.read(self.entries[path])
        try:
            formatted = self.tidier.formatted(path, original)
            finished = self.tidier.converted(path, formatted)
            self.tidier.require_lasting_protection(path, finished)
        except UnusableFileError as error:
            return error.finding
        return Conversion(path, original, formatted, finished, self.tidier.findings(path, finished))
