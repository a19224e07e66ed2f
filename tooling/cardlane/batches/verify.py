"""Prove that a batch is mechanical: each file is what ruff itself makes of its parent."""

import contextlib
import copy
import dataclasses
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import tomlkit

from cardlane.batches.excludes import KEYS, exclude_lists
from cardlane.batches.parallel import in_parallel
from cardlane.batches.syntax_diff import differences
from cardlane.config import Project, load_project
from cardlane.errors import UsageError
from cardlane.findings import Finding
from cardlane.git import PLAIN_FILE_MODES, Change, Repository
from cardlane.pythons.requirements import ruff_config
from cardlane.quality.ruff.client import PYTHON_SUFFIXES, UnusableFileError
from cardlane.quality.ruff.fixer import SafeFixer


def verify(project: Project, revision: str) -> tuple[int, list[Finding]]:
    """The number of changed files, and the findings."""
    repository = Repository(project.root)
    repository.require_top()
    start, dots, end = revision.replace("...", "..").partition("..")
    result = repository.commit_of((end or "HEAD") if dots else revision)
    parent = repository.merge_base(start or "HEAD", result) if dots else repository.commit_of(f"{result}^")
    if not (changes := repository.changes(parent, result)):
        raise UsageError(f"{revision} changes no file, so there is nothing to verify.")
    with repository.export(result) as tree:
        judge = _Judge(repository, load_project(tree), repository.files(result))
        return len(changes), [it for found in in_parallel(lambda it: list(judge.findings(it)), changes) for it in found]


class _Judge:
    def __init__(self, repository: Repository, result: Project, files: Iterable[str]) -> None:
        self.repository, self.config = repository, ruff_config(result)
        self.tidier = SafeFixer(result).ignoring_excludes()
        self.suffixes = self.tidier.ruff.suffixes()
        self.files = [file for file in files if file.endswith(self.suffixes)]

    def findings(self, change: Change) -> Iterator[Finding]:
        path = change.path
        if not change.before or not change.after:
            yield _edit(path, 1, f"is {'added' if change.after else 'deleted'}, which ruff never does")
            return
        if change.old_path != path:
            yield _edit(path, 1, f"is renamed from {change.old_path}, which ruff never does")
        if change.before.mode != change.after.mode or change.after.mode not in PLAIN_FILE_MODES:
            yield _edit(path, 1, "changes its mode, or is a link or a submodule")
            return
        before, after = self.repository.read(change.before), self.repository.read(change.after)
        if before == after:
            return
        if path == self.config.file.name:
            yield from self._config_findings(path, before, after)
        elif not path.endswith(self.suffixes):
            yield _edit(path, 1, "is changed, but is no file that ruff works on")
        else:
            try:
                yield from self._dropped_imports(path, before, after)
                yield from self._edits(path, before, after)
            except UnusableFileError as error:
                yield _edit(path, 1, f"is changed, but ruff can't work on its parent: {error.finding.message}")
            except SyntaxError as error:
                yield _edit(
                    path, error.lineno or 1, f"can't be compared, because this Python can't parse it: {error.msg}"
                )

    def _dropped_imports(self, path: str, before: bytes, after: bytes) -> Iterator[Finding]:
        with contextlib.suppress(SyntaxError):
            old, new = (
                self.tidier.protection.imports(path, it) if path.endswith(PYTHON_SUFFIXES) else []
                for it in (before, after)
            )
            kept = Counter((name, it.scope) for it in new for name in it.names)
            for statement, name in ((it, name) for it in old for name in it.names):
                kept[name, statement.scope] -= 1
                if kept[name, statement.scope] < 0:
                    where = f"{statement.scope or 'the module'}, line {statement.first_line} of the parent"
                    line = min(statement.first_line, max(1, len(after.splitlines())))
                    yield Finding(
                        "dropped-import", "error", path, line, f"drops the protected import of {name} from {where}"
                    )

    def _edits(self, path: str, before: bytes, after: bytes) -> Iterator[Finding]:
        is_python, candidates = path.endswith(PYTHON_SUFFIXES), []
        for candidate in self._what_ruff_makes(path, before):
            if candidate == after:
                return
            candidates.append(candidate)
        if not is_python:
            yield _edit(path, 1, "differs from what ruff makes of it")
            return
        for difference in min((differences(it, after) for it in dict.fromkeys(candidates)), key=len):
            yield _edit(path, difference.line, difference.words)

    def _what_ruff_makes(self, path: str, source: bytes) -> Iterator[bytes]:
        """Formatting, fixes or both. Some fixes depend on a line's length, so the order of the two counts."""
        tidier = self.tidier
        yield (formatted := tidier.formatted(path, source))
        yield tidier.converted(path, formatted)
        yield (fixed := tidier.fixed(path, source))
        yield tidier.formatted(path, fixed)
        yield tidier.tidied(path, source)

    def _config_findings(self, path: str, before: bytes, after: bytes) -> Iterator[Finding]:
        try:
            old, new = (tomlkit.parse(it.decode("utf-8-sig")).unwrap() for it in (before, after))
        except ValueError as error:
            yield _edit(path, 1, f"can't be compared with its parent: {error}")
            return
        table = self.config.table_path
        if _without(old, [table]) != _without(new, [table]):
            yield _edit(path, 1, "changes settings other than ruff's")
        was, now = (exclude_lists(dataclasses.replace(self.config, values=_at(it, table))) for it in (old, new))
        for file in self.files:
            if any(
                later.excludes(file) and not earlier.excludes(file) for earlier, later in zip(was, now, strict=True)
            ):
                yield Finding(
                    "changed-settings", "warning", path, 1, f"excludes {file} from ruff, which its parent didn't"
                )
                break
        lists = [(*table, *key) for key in KEYS]
        if _at(_without(old, lists), table) != _at(_without(new, lists), table):
            message = "changes ruff's settings beyond its exclude lists, and the files were judged under the new ones"
            yield Finding("changed-settings", "warning", path, 1, message)


def _edit(path: str, line: int, message: str) -> Finding:
    return Finding("hand-edit", "error", path, line, message)


def _at(document: dict[str, Any], key: tuple[str, ...]) -> Any:
    return _at(document.get(key[0], {}), key[1:]) if key else document


def _without(document: dict[str, Any], keys: list[tuple[str, ...]]) -> dict[str, Any]:
    """Tables that this leaves empty go too."""
    rest = copy.deepcopy(document)
    for key in keys:
        if not key:
            return {}
        _at(rest, key[:-1]).pop(key[-1], None)
        for length in reversed(range(1, len(key))):
            if not _at(rest, key[:length]):
                _at(rest, key[: length - 1]).pop(key[length - 1], None)
    return rest
