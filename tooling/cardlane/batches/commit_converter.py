"""Copy a commit, so that the copy makes the same change between files that ruff has fixed and formatted."""

import functools
import os
import re
from collections.abc import Sequence

from cardlane.batches.excludes import ExcludeList, is_excluded
from cardlane.git import Change, Entry, Repository
from cardlane.quality.parallel import map_in_parallel
from cardlane.quality.ruff.client import UnusableFileError
from cardlane.quality.ruff.fixer import SafeFixer
from cardlane.quality.ruff.side_effect_imports import find_lost_modules, find_side_effect_imports
from cardlane.text import one_line

_KEPT_HEADER = re.compile(rb"^(?:author|committer|encoding) .*", re.MULTILINE)


class CommitConverter:
    """Converts the commits of a branch, for a rebase across a batch.

    The fixer works in a temporary export of the commit that has the batch. `upstream_changes` lead from the branch's
    base to that commit, and `old_exclude_lists` are those of the base.
    """

    def __init__(
        self,
        repository: Repository,
        fixer: SafeFixer,
        upstream_changes: Sequence[Change],
        old_exclude_lists: Sequence[ExcludeList],
    ) -> None:
        self._repository = repository
        self._fixer = fixer
        self._upstream_changes = {change.old_path: change for change in upstream_changes}
        self._old_exclude_lists = old_exclude_lists
        self._suffixes = fixer.ruff.find_suffixes()
        # A file after one commit is the same file before the next.
        self._convert_file_once = functools.cache(self._convert_file)

    def convert(self, commit: str) -> str:
        """Store the copy of a commit, with a converted parent of its own, and return the copy's hash."""
        parent = f"{commit}^"
        changes = [change for change in self._repository.changes(parent, commit) if self._may_be_in_batch(change)]
        for change in changes:
            self._create_placeholder(change)

        old_files = {}
        new_files = {}
        converted_sides = map_in_parallel(self._convert_both_sides, changes)
        for change, (old_content, new_content) in zip(changes, converted_sides, strict=True):
            if change.before is not None and old_content is not None:
                old_files[change.old_path] = (change.before.mode, old_content)
            if change.after is not None and new_content is not None:
                new_files[change.path] = (change.after.mode, new_content)

        old_tree = self._repository.write_tree(parent, old_files)
        new_tree = self._repository.write_tree(commit, new_files)
        if changes and old_tree == new_tree:
            print(f"Commit {commit[:12]} is kept as an empty commit, because ruff makes or undoes all its changes.")
        new_parent = self._repository.text("commit-tree", "-m", "converted parent", old_tree)
        return self._copy_commit(commit, new_tree, new_parent)

    def _may_be_in_batch(self, change: Change) -> bool:
        path = change.old_path
        if not path.endswith(self._suffixes):
            return False
        return path in self._upstream_changes or is_excluded(path, self._old_exclude_lists)

    def _create_placeholder(self, change: Change) -> None:
        """Put an empty file into the export for a module that the branch adds.

        ruff sorts an import of that module as first party only if it finds the module.
        """
        file = self._fixer.ruff.root / change.path
        if change.after is None or os.path.lexists(file):
            return
        # A link could lead out of the export, and a file can't have children.
        parents_in_export = file.parents[: change.path.count("/")]
        if any(parent.is_symlink() or parent.is_file() for parent in parents_in_export):
            return
        file.parent.mkdir(parents=True, exist_ok=True)
        file.touch()

    def _convert_both_sides(self, change: Change) -> tuple[bytes | None, bytes | None]:
        """Return a file's converted content before and after a change. None leaves that side as it is."""
        try:
            old_content = self._convert_file_once(change.path, change.before)
            new_content = self._convert_file_once(change.path, change.after)
        except UnusableFileError as error:
            # With only one side converted, the change would seem to rewrite the whole file.
            print(one_line(f"{change.path} is merged as it is, because ruff can't work on it: {error.finding.message}"))
            return None, None
        return old_content, new_content

    def _convert_file(self, path: str, entry: Entry | None) -> bytes | None:
        if entry is None or not entry.is_plain_file:
            return None
        source = self._repository.read(entry)
        fixer = self._fixer
        upstream_change = self._upstream_changes.get(path)
        if upstream_change is not None:
            path = upstream_change.path
            fixer = self._choose_fixer(upstream_change)
            fixer = fixer.allowing_deletion(self._find_modules_deleted_upstream(upstream_change, source))
        formatted = fixer.formatted(path, source)
        return fixer.converted(path, formatted)

    def _choose_fixer(self, change: Change) -> SafeFixer:
        """Return a fixer that treats a file as the other side did.

        A batch may have formatted a file that is still on the exclude list, or without the settings of ruff's hooks.
        """
        fixers = [self._fixer.ignoring_excludes()]
        if self._fixer.ruff.hooks:
            fixers.append(fixers[0].without_hooks())
        for fixer in fixers:
            was_formatted = self._is_formatted(fixer, change.path, change.before)
            if not was_formatted and self._is_formatted(fixer, change.path, change.after):
                return fixer
        return self._fixer

    def _find_modules_deleted_upstream(self, change: Change, source: bytes) -> set[str]:
        """Return the modules whose plain imports the other side has deleted, unless the branch adds one of its own.

        If they stayed on this side, git would see a conflict with each edit next to them.
        """
        if change.before is None or change.after is None or not change.after.is_plain_file:
            return set()
        path = change.path
        before = self._repository.read(change.before)
        after = self._repository.read(change.after)
        own_imports = find_side_effect_imports(path, source) - find_side_effect_imports(path, before)
        return find_lost_modules(path, before, after) - {own_import.module for own_import in own_imports}

    def _is_formatted(self, fixer: SafeFixer, path: str, entry: Entry | None) -> bool:
        if entry is None or not entry.is_plain_file:
            return False
        source = self._repository.read(entry)
        try:
            return fixer.formatted(path, source) == source
        except UnusableFileError:
            return False

    def _copy_commit(self, commit: str, tree: str, parent: str) -> str:
        """Store a commit with another tree and parent, and with the same author and message, byte for byte."""
        original = self._repository.output("cat-file", "commit", commit)
        old_headers, _, message = original.partition(b"\n\n")
        headers = [f"tree {tree}".encode(), f"parent {parent}".encode(), *_KEPT_HEADER.findall(old_headers)]
        copy = b"\n".join(headers) + b"\n\n" + message
        return self._repository.text("hash-object", "-t", "commit", "-w", "--stdin", data=copy)
