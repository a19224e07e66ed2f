"""Check that a batch has only ruff's changes: each file must be what ruff itself makes of its old version."""

import copy
import dataclasses
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import tomlkit

from cardlane.batches.excludes import EXCLUDE_KEYS, read_exclude_lists
from cardlane.batches.syntax_diff import find_differences
from cardlane.config import Project, load_project
from cardlane.errors import UsageError, tell
from cardlane.findings import Finding
from cardlane.git import Change, Repository
from cardlane.pythons.requirements import ruff_config
from cardlane.quality.parallel import map_in_parallel
from cardlane.quality.ruff.client import CHECKED_SUFFIXES, PYTHON_SUFFIXES, UnusableFileError
from cardlane.quality.ruff.fixer import SafeFixer
from cardlane.quality.ruff.side_effect_imports import count_modules, find_lost_modules
from cardlane.text import one_line

Table = dict[str, Any]


def verify_batch(project: Project, revision: str) -> tuple[int, list[Finding]]:
    """Verify a commit, or a range as a whole. Return the number of changed files, and the findings."""
    repository = Repository(project.root)
    repository.require_top()
    old_commit, new_commit = _resolve_range(repository, revision)
    changes = repository.changes(old_commit, new_commit)
    if not changes:
        raise UsageError(f"{revision} changes no file, so there is nothing to verify.")

    findings = []
    with repository.export(new_commit) as root:
        verifier = _Verifier(repository, load_project(root), repository.files(new_commit))
        for file_findings in map_in_parallel(verifier.verify, changes):
            findings += file_findings
    return len(changes), findings


def _resolve_range(repository: Repository, revision: str) -> tuple[str, str]:
    """Return the two commits to compare. A range starts where its two ends forked, with two dots or three."""
    start, dots, end = revision.replace("...", "..").partition("..")
    if not dots:
        commit = repository.commit_of(revision)
        return repository.commit_of(f"{commit}^"), commit
    commit = repository.commit_of(end or "HEAD")
    return repository.merge_base(start or "HEAD", commit), commit


class _Verifier:
    """Verifies changed files with the ruff and the config of `project`, which is an export of the new commit."""

    def __init__(self, repository: Repository, project: Project, files: Iterable[str]) -> None:
        self._repository = repository
        self._config = ruff_config(project)
        self._fixer = SafeFixer(project).with_all_commands().ignoring_excludes()
        self._suffixes = self._fixer.ruff.find_suffixes()
        self._ruff_files = [file for file in files if file.endswith(self._suffixes)]

    def verify(self, change: Change) -> list[Finding]:
        """Return a finding for each part of a file's change that ruff wouldn't make."""
        path = change.path
        if change.before is None:
            return [_hand_edit(path, "is added, which ruff never does")]
        if change.after is None:
            return [_hand_edit(path, "is deleted, which ruff never does")]

        findings = []
        if change.old_path != path:
            findings.append(_hand_edit(path, f"is renamed from {change.old_path}, which ruff never does"))
        if change.before.mode != change.after.mode or not change.after.is_plain_file:
            findings.append(_hand_edit(path, "changes its mode, or is a link or a submodule"))
        else:
            before = self._repository.read(change.before)
            after = self._repository.read(change.after)
            findings += self._verify_content(path, before, after)
        return findings

    def _verify_content(self, path: str, before: bytes, after: bytes) -> list[Finding]:
        if before == after:
            return []
        if path == self._config.file.name:
            return self._verify_config(path, before, after)
        if not path.endswith(self._suffixes):
            return [_hand_edit(path, "is changed, but ruff doesn't work on this kind of file")]

        findings = self._find_dropped_imports(path, before, after)
        self._tell_of_deleted_imports(path, before, after)
        try:
            findings += self._find_hand_edits(path, before, after)
        except UnusableFileError as error:
            message = f"is changed, but ruff can't work on its old version: {error.finding.message}"
            findings.append(_hand_edit(path, message))
        except SyntaxError as error:
            message = f"can't be compared, because cardlane's Python can't parse it: {error.msg}"
            findings.append(_hand_edit(path, message, error.lineno or 1))
        return findings

    def _find_dropped_imports(self, path: str, before: bytes, after: bytes) -> list[Finding]:
        """Report each protected import that its function, class or module no longer has."""
        if not path.endswith(PYTHON_SUFFIXES):
            return []
        try:
            old_imports = self._fixer.protection.find_imports(path, before)
            new_imports = self._fixer.protection.find_imports(path, after)
        except SyntaxError:
            return []

        unmatched: Counter[tuple[str, str]] = Counter()
        for statement in new_imports:
            for name in statement.names:
                unmatched[statement.scope, name] += 1

        last_line = max(1, len(after.splitlines()))
        findings = []
        for statement in old_imports:
            for name in statement.names:
                if unmatched[statement.scope, name] > 0:
                    unmatched[statement.scope, name] -= 1
                    continue
                location = f"{statement.scope or 'the module'}, line {statement.first_line} of the old version"
                message = f"drops the protected import of {name} from {location}"
                findings.append(Finding("dropped-import", "error", path, min(statement.first_line, last_line), message))
        return findings

    def _tell_of_deleted_imports(self, path: str, before: bytes, after: bytes) -> None:
        """Name the imports that `apply` would have left. A plain ruff deletes them, so that is no finding."""
        if path.endswith(CHECKED_SUFFIXES):
            for module in sorted(count_modules(path, before).keys() - count_modules(path, after).keys()):
                tell(one_line(f"Note: {path} loses `import {module}`. Check that nothing needs its side effect."))

    def _find_hand_edits(self, path: str, before: bytes, after: bytes) -> list[Finding]:
        """Compare a file with each thing that ruff can make of its old version, and report against the closest."""
        candidates = []
        for candidate in self._generate_candidates(path, before, after):
            if candidate == after:
                return []
            if candidate not in candidates:
                candidates.append(candidate)
        if not path.endswith(PYTHON_SUFFIXES):
            return [_hand_edit(path, "differs from what ruff makes of its old version")]
        comparisons = [find_differences(candidate, after) for candidate in candidates]
        closest = min(comparisons, key=len)
        return [_hand_edit(path, difference.message, difference.line) for difference in closest]

    def _generate_candidates(self, path: str, before: bytes, after: bytes) -> Iterator[bytes]:
        """Yield what ruff can make of a file, with the settings of the project's hooks or without them.

        An unused import that may have a side effect can stay or go.
        """
        fixers = [self._fixer]
        if self._fixer.ruff.hooks:
            fixers.append(self._fixer.without_hooks())
        lost_modules = find_lost_modules(path, before, after)
        for fixer in fixers:
            yield from _generate_ruff_outputs(fixer.allowing_deletion(lost_modules), path, before)
            if lost_modules:
                yield from _generate_ruff_outputs(fixer, path, before)

    def _verify_config(self, path: str, before: bytes, after: bytes) -> list[Finding]:
        """Verify the file with ruff's config. A batch changes only the exclude lists in it."""
        try:
            old_document = _parse_toml(before)
            new_document = _parse_toml(after)
        except ValueError as error:
            return [_hand_edit(path, f"can't be compared with its old version: {error}")]

        findings = []
        ruff_key = self._config.table_path
        if _without_keys(old_document, [ruff_key]) != _without_keys(new_document, [ruff_key]):
            findings.append(_hand_edit(path, "changes settings other than ruff's"))

        old_settings = _get_table(old_document, ruff_key)
        new_settings = _get_table(new_document, ruff_key)
        file = self._find_newly_excluded_file(old_settings, new_settings)
        if file is not None:
            findings.append(_changed_settings(path, f"excludes {file} from ruff, which its old version didn't"))
        if _without_keys(old_settings, EXCLUDE_KEYS) != _without_keys(new_settings, EXCLUDE_KEYS):
            message = "changes ruff's settings beyond its exclude lists, and the files were verified with the new ones"
            findings.append(_changed_settings(path, message))
        return findings

    def _find_newly_excluded_file(self, old_settings: Table, new_settings: Table) -> str | None:
        old_lists = read_exclude_lists(dataclasses.replace(self._config, values=old_settings))
        new_lists = read_exclude_lists(dataclasses.replace(self._config, values=new_settings))
        for file in self._ruff_files:
            for old_list, new_list in zip(old_lists, new_lists, strict=True):
                if new_list.excludes(file) and not old_list.excludes(file):
                    return file
        return None


def _generate_ruff_outputs(fixer: SafeFixer, path: str, source: bytes) -> Iterator[bytes]:
    """Yield a source formatted, fixed, or both. Some fixes depend on a line's length, so the order counts."""
    formatted = fixer.formatted(path, source)
    yield formatted
    yield fixer.converted(path, formatted)
    fixed = fixer.fix(path, source)
    yield fixed
    yield fixer.formatted(path, fixed)
    yield fixer.fix_and_format(path, source)


def _hand_edit(path: str, message: str, line: int = 1) -> Finding:
    return Finding("hand-edit", "error", path, line, message)


def _changed_settings(path: str, message: str) -> Finding:
    return Finding("changed-settings", "warning", path, 1, message)


def _parse_toml(content: bytes) -> Table:
    return tomlkit.parse(content.decode("utf-8-sig")).unwrap()


def _get_table(document: Table, key: Sequence[str]) -> Table:
    """Return the table at a dotted key, or an empty one if there is none."""
    table = document
    for name in key:
        table = table.get(name, {})
    return table


def _without_keys(document: Table, keys: Iterable[Sequence[str]]) -> Table:
    """Return a copy of a document without some dotted keys."""
    rest = copy.deepcopy(document)
    for key in keys:
        _remove_key(rest, key)
    return rest


def _remove_key(table: Table, key: Sequence[str]) -> None:
    """Remove a dotted key, and each table that this leaves empty. The empty key stands for the whole table."""
    if not key:
        table.clear()
        return
    name, *inner_key = key
    if name not in table:
        return
    if inner_key:
        _remove_key(table[name], inner_key)
    if not inner_key or not table[name]:
        del table[name]
