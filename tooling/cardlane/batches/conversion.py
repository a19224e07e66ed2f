"""Convert a project's excluded files in memory, as they are in HEAD."""

import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from cardlane.batches.excludes import is_excluded, read_exclude_lists
from cardlane.batches.line_count import count_changed_lines
from cardlane.config import Project
from cardlane.findings import Finding
from cardlane.git import LINK_MODE, SUBMODULE_MODE, Repository
from cardlane.pythons.requirements import ruff_config
from cardlane.quality.parallel import map_in_parallel
from cardlane.quality.ruff.answers import require_recent_ruff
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
    changed_lines: int


class Converter:
    """The files in a project's HEAD that ruff still excludes, and the tools to convert them."""

    def __init__(self, project: Project) -> None:
        self.repository = Repository(project.root)
        self.repository.require_top()
        self.head = self.repository.commit_of("HEAD")
        self.head_files = self.repository.files(self.head)
        self.config = ruff_config(project)
        self.exclude_lists = read_exclude_lists(self.config)
        self.fixer = SafeFixer(project).with_all_commands().ignoring_excludes()
        require_recent_ruff(self.fixer.ruff)
        self.ruff_files = self._list_ruff_files()
        self.excluded_files = [file for file in self.ruff_files if is_excluded(file, self.exclude_lists)]

    def convert(self, files: Sequence[str]) -> tuple[list[Conversion], list[Finding]]:
        """Return the conversions, and a finding for each file that can't be converted."""
        results = map_in_parallel(self._convert_file, files)
        conversions = [result for result in results if isinstance(result, Conversion)]
        unusable = [result for result in results if isinstance(result, Finding)]
        return conversions, unusable

    def list_submodules(self) -> dict[str, list[str]]:
        """Return each submodule's path, with those of its files that are checked out and that ruff could work on."""
        root = self.repository.folder
        suffixes = self.fixer.ruff.find_suffixes()
        submodules = {}
        for path in self.repository.files(self.head, [SUBMODULE_MODE]):
            files = [file for file in (root / path).rglob("*") if file.name.endswith(suffixes)]
            submodules[path] = sorted(file.relative_to(root).as_posix() for file in files)
        return submodules

    def list_links_to_keep(self, converted: Collection[str]) -> list[str]:
        """List the symbolic links through which ruff would reach a file that isn't converted."""
        root = self.repository.folder.resolve()
        suffixes = self.fixer.ruff.find_suffixes()
        tidy_files = set(self.ruff_files).difference(self.excluded_files).union(converted)
        links = []
        for link in self.repository.files(self.head, [LINK_MODE]):
            target = os.path.relpath(os.path.realpath(root / link), root)
            if link.endswith(suffixes) and target not in tidy_files:
                links.append(link)
        return links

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
        findings = self.fixer.check(path, finished)
        return Conversion(path, original, formatted, finished, findings, count_changed_lines(original, finished))
