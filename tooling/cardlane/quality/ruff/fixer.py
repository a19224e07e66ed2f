"""Check, fix and format one file's content with ruff, and keep the imports that have side effects.

A protected import stays where it is. An import that only may have a side effect can be sorted, but is never deleted.
"""

import ast
import copy
import dataclasses
import re
from collections.abc import Callable, Collection, Sequence

from cardlane.config import Project
from cardlane.findings import Finding
from cardlane.python_source import parse_python
from cardlane.quality.ruff.answers import require_fixed_version, require_formatted_version
from cardlane.quality.ruff.client import (
    CHECKED_SUFFIXES,
    PYTHON_SUFFIXES,
    Diagnostic,
    Ruff,
    UnusableFileError,
)
from cardlane.quality.ruff.noqa import (
    DELETING_RULES,
    FROM_IMPORT_RULE,
    SORTING_RULE,
    SUPPRESSED_RULES,
    TemporaryNoqa,
    add_keeping_comments,
    add_permanent_noqa,
    remove_keeping_comments,
)
from cardlane.quality.ruff.protected_imports import ProtectedImport, ProtectedModules
from cardlane.quality.ruff.side_effect_imports import count_modules, find_lost_modules, find_side_effect_imports

MOST_PASSES = 10
ENDLESS_CHANGES_MESSAGE = "ruff's fixes and its formatter keep undoing each other; check the selected rules"
# The fixes of these rules delete or move imports. They are turned off for a file whose imports can't be marked.
IMPORT_FIXING_RULES = (SORTING_RULE, *DELETING_RULES)
LEFT_IMPORT_ADVICE = "left, because the import may have a side effect: delete it, or add `# noqa: {rule}`"

_QUOTE_BEFORE_COMMENT = re.compile(rb"[^#]*['\"]")
_QUOTED_NAME = re.compile(r"`([^`]+)`")


class SafeFixer:
    """The project's ruff, which keeps protected imports and those that may have a side effect.

    A "plain" ruff, below, is one that sees the file without cardlane's temporary comments.
    """

    def __init__(self, project: Project, check_options: Sequence[str] = ()) -> None:
        self.ruff = Ruff.for_project(project, check_options)
        self.protection = ProtectedModules(project.lint.protected_imports)
        self._deletable_modules: frozenset[str] = frozenset()

    def allowing_deletion(self, modules: Collection[str]) -> "SafeFixer":
        """Return a copy that deletes unused plain imports of these modules, to repeat what somebody has done."""
        fixer = copy.copy(self)
        fixer._deletable_modules = frozenset(modules)
        return fixer

    def ignoring_excludes(self) -> "SafeFixer":
        """Return a copy that also works on the files that ruff's config excludes."""
        fixer = copy.copy(self)
        fixer.ruff = dataclasses.replace(self.ruff, honours_excludes=False)
        return fixer

    def with_all_commands(self) -> "SafeFixer":
        """Return a copy that fixes and formats, even in a project that has another formatter. Batches need that."""
        fixer = copy.copy(self)
        fixer.ruff = self.ruff.with_all_commands()
        return fixer

    def without_hooks(self) -> "SafeFixer":
        """Return a copy that ignores the files and the options of the project's ruff hooks."""
        fixer = copy.copy(self)
        fixer.ruff = self.ruff.without_hooks()
        return fixer

    def check(self, path: str, source: bytes) -> list[Finding]:
        """Return ruff's findings for a source, without those about protected imports."""
        diagnostics = self.filter_diagnostics(path, source, self._check_plainly(path, source))
        return [_explain_left_import(path, source, diagnostic) or diagnostic.finding for diagnostic in diagnostics]

    def find_left_imports(self, path: str, source: bytes) -> list[Finding]:
        """Return a warning for each import that a plain ruff would delete, and that is left for a person to decide."""
        if not find_side_effect_imports(path, source):
            return []
        warnings = []
        for diagnostic in self.filter_diagnostics(path, source, self._check_plainly(path, source)):
            finding = _explain_left_import(path, source, diagnostic)
            if finding is not None:
                warnings.append(dataclasses.replace(finding, severity="warning"))
        return warnings

    def filter_diagnostics(self, path: str, source: bytes, diagnostics: Sequence[Diagnostic]) -> list[Diagnostic]:
        """Take what a plain ruff found in a file, and return what is still wrong if its protected imports stay."""
        if not self._may_affect_protected_imports(path, source, diagnostics):
            return list(diagnostics)
        imports = self._find_markable_imports(path, source)
        if imports is None:
            return [diagnostic for diagnostic in diagnostics if diagnostic.finding.rule not in IMPORT_FIXING_RULES]
        if not imports:
            return list(diagnostics)

        # For these rules, a second run of ruff decides, which sees the protected imports marked.
        rules = set(SUPPRESSED_RULES)
        if self._sort_plainly(path, source) is not None:
            rules.remove(SORTING_RULE)
        marked_diagnostics = self.ruff.check_source(path, TemporaryNoqa(source, imports).source)
        remaining = [diagnostic for diagnostic in diagnostics if diagnostic.finding.rule not in rules]
        remaining += [diagnostic for diagnostic in marked_diagnostics if diagnostic.finding.rule in rules]
        return remaining

    def formatted(self, path: str, source: bytes) -> bytes:
        """Return a source as ruff formats it."""
        answer = self.ruff.format_source(path, source)
        require_formatted_version(self.ruff, path, source, answer)
        return answer

    def fix(self, path: str, source: bytes) -> bytes:
        """Return a source with ruff's safe fixes applied."""
        if not path.endswith(CHECKED_SUFFIXES) and not self.ruff.is_script(path):
            return source
        fixed = self._fix_around_protected_imports(path, source)
        if not self._find_lost_modules(path, source, fixed):
            return fixed

        # Fixes also merge repeated imports and rewrite others. Only what the deleting rules add to that is a loss.
        cautious = self._fix_around_protected_imports(path, source, (*DELETING_RULES, FROM_IMPORT_RULE))
        vanished = self._find_lost_modules(path, source, cautious).difference(count_modules(path, cautious))
        if vanished:
            reason = f"ruff's fixes would delete `import {min(vanished)}`, which may have a side effect"
            raise UnusableFileError(path, 1, f"{reason}; fix that by hand")
        with_deletions = self._fix_around_protected_imports(path, source, (FROM_IMPORT_RULE,))
        modules = self._find_lost_modules(path, cautious, with_deletions)
        if not modules:
            return fixed

        marked = add_keeping_comments(cautious, modules)
        fixed = remove_keeping_comments(self._fix_around_protected_imports(path, marked))
        if modules & find_lost_modules(path, cautious, fixed):
            # An import couldn't get its comment, as in a notebook. So the file keeps all its imports.
            return cautious
        return fixed

    def fix_and_format(self, path: str, source: bytes) -> bytes:
        """Fix and format until nothing changes. A fix can spoil the format, and formatting can allow another fix."""

        def run_once(text: bytes) -> bytes:
            return self.formatted(path, self.fix(path, text))

        return _repeat_until_stable(run_once, path, source)

    def converted(self, path: str, formatted: bytes) -> bytes:
        """Fix and format a source, and add comments to the protected imports that a plain ruff would delete or move."""

        def run_once(text: bytes) -> bytes:
            return self._add_permanent_comments(path, self.fix_and_format(path, text))

        return _repeat_until_stable(run_once, path, formatted)

    def require_permanent_protection(self, path: str, source: bytes) -> None:
        """Raise `UnusableFileError` if a plain ruff would change imports in a file that can't get the comments."""
        if self._find_markable_imports(path, source) is not None:
            return
        for diagnostic in self._check_plainly(path, source):
            finding = diagnostic.finding
            if finding.rule in IMPORT_FIXING_RULES:
                reason = (
                    "may have protected imports, which can't be marked in a notebook or in syntax that is newer "
                    f"than cardlane's Python; fix this {finding.rule} by hand first"
                )
                raise UnusableFileError(path, finding.line, reason)

    def _find_lost_modules(self, path: str, before: bytes, after: bytes) -> set[str]:
        return find_lost_modules(path, before, after) - self._deletable_modules

    def _fix_plainly(self, path: str, source: bytes, unfixable: Sequence[str] = (), only: str | None = None) -> bytes:
        answer = self.ruff.fix_source(path, source, unfixable, only)
        require_fixed_version(self.ruff, path, source, answer)
        return answer

    def _fix_around_protected_imports(self, path: str, source: bytes, unfixable: Sequence[str] = ()) -> bytes:
        imports = self._find_markable_imports(path, source)
        if imports is None:
            return self._fix_plainly(path, source, (*unfixable, *IMPORT_FIXING_RULES))
        if not imports:
            return self._fix_plainly(path, source, unfixable)

        noqa = TemporaryNoqa(source, imports)
        fixed = noqa.remove_from(self._fix_plainly(path, noqa.source, unfixable))
        remaining_imports = self._find_markable_imports(path, fixed) or []
        if _list_names(remaining_imports) != _list_names(imports):
            reason = "ruff's fixes would delete or move a protected import with the code around it; fix that by hand"
            raise UnusableFileError(path, imports[0].first_line, reason)
        # The comments also change the blank lines around an import, which a plain ruff would only change back.
        return self._sort_plainly(path, fixed) or fixed

    def _check_plainly(self, path: str, source: bytes) -> list[Diagnostic]:
        if not path.endswith(CHECKED_SUFFIXES) and not self.ruff.is_script(path):
            return []
        return self.ruff.check_source(path, source)

    def _may_affect_protected_imports(self, path: str, source: bytes, diagnostics: Sequence[Diagnostic]) -> bool:
        """Look only at the lines of the diagnostics, so that most files need no parsing and no second run of ruff."""
        if not path.endswith(PYTHON_SUFFIXES):
            # A notebook's line numbers aren't those of its file.
            return True
        lines = source.splitlines()
        for diagnostic in diagnostics:
            if diagnostic.finding.rule in SUPPRESSED_RULES:
                numbers = diagnostic.affected_lines
                affected_text = b"\n".join(lines[numbers.start - 1 : numbers.stop - 1])
                if self.protection.may_apply(path, affected_text):
                    return True
        return False

    def _sort_plainly(self, path: str, source: bytes) -> bytes | None:
        """Sort the imports as a plain ruff does. Return None if that would move an import across a protected one."""
        sorted_source = self._fix_plainly(path, source, only=SORTING_RULE)
        if sorted_source == source:
            return source
        if self.protection.read_order(path, sorted_source) == self.protection.read_order(path, source):
            return sorted_source
        return None

    def _add_permanent_comments(self, path: str, source: bytes) -> bytes:
        """Add a comment to each protected import that a plain ruff has a finding for."""
        imports = self._find_markable_imports(path, source)
        if not imports:
            return source
        diagnostics = self.ruff.check_source(path, source)
        for statement in imports:
            rules = {diagnostic.finding.rule for diagnostic in diagnostics if _overlap(diagnostic, statement)}
            rules.intersection_update(SUPPRESSED_RULES)
            if rules:
                source = add_permanent_noqa(source, statement.first_line, rules)
        return source

    def _find_markable_imports(self, path: str, source: bytes) -> list[ProtectedImport] | None:
        """Return a file's protected imports, or None if it may have some that can't be marked with comments.

        That is so for a notebook, and for syntax that is newer than this Python.
        """
        if not self.protection.may_apply(path, source):
            return []
        if not path.endswith(PYTHON_SUFFIXES):
            return None
        try:
            imports = self.protection.find_imports(path, source)
            if _would_comments_change_code(source, imports):
                return None
        except SyntaxError:
            return None
        return imports


def _explain_left_import(path: str, source: bytes, diagnostic: Diagnostic) -> Finding | None:
    """Return the finding with advice, if its fix would delete an import that may have a side effect."""
    finding = diagnostic.finding
    name = _QUOTED_NAME.search(finding.message)
    if finding.rule not in DELETING_RULES or not diagnostic.has_safe_fix or name is None:
        return None
    if not any(name[1] in (found.module, found.name) for found in find_side_effect_imports(path, source)):
        return None
    advice = LEFT_IMPORT_ADVICE.format(rule=finding.rule)
    return dataclasses.replace(finding, message=f"{finding.message}; {advice}")


def _would_comments_change_code(source: bytes, imports: Sequence[ProtectedImport]) -> bool:
    # A comment can land inside a string only where an import shares its line with one.
    lines = source.splitlines()
    if not any(_QUOTE_BEFORE_COMMENT.match(lines[statement.first_line - 1]) for statement in imports):
        return False
    marked_source = TemporaryNoqa(source, imports).source
    return ast.dump(parse_python(source)) != ast.dump(parse_python(marked_source))


def _overlap(diagnostic: Diagnostic, statement: ProtectedImport) -> bool:
    return diagnostic.finding.line <= statement.last_line and statement.first_line <= diagnostic.last_line


def _list_names(imports: Sequence[ProtectedImport]) -> list[str]:
    names: list[str] = []
    for statement in imports:
        names += statement.names
    return names


def _repeat_until_stable(step: Callable[[bytes], bytes], path: str, source: bytes) -> bytes:
    for _ in range(MOST_PASSES):
        result = step(source)
        if result == source:
            return source
        source = result
    raise UnusableFileError(path, 1, ENDLESS_CHANGES_MESSAGE)
