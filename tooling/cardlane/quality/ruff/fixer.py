"""Check, fix and format one file's content with ruff, and leave its protected imports where they are."""

import ast
import copy
import dataclasses
import re
from collections.abc import Callable, Sequence

from cardlane.config import Project
from cardlane.findings import Finding
from cardlane.python_source import parse_python
from cardlane.quality.ruff.client import (
    CHECKED_SUFFIXES,
    PYTHON_SUFFIXES,
    Diagnostic,
    Ruff,
    UnusableFileError,
    find_ruff,
)
from cardlane.quality.ruff.noqa import SORTING_RULE, SUPPRESSED_RULES, TemporaryNoqa, add_permanent_noqa
from cardlane.quality.ruff.protected_imports import ProtectedImport, ProtectedModules

MOST_PASSES = 10
ENDLESS_CHANGES_MESSAGE = "ruff's fixes and its formatter keep undoing each other; check the selected rules"
# The fixes of these rules delete or move imports. They are turned off for a file whose imports can't be marked.
IMPORT_FIXING_RULES = (SORTING_RULE, "F401", "F811")

_QUOTE_BEFORE_COMMENT = re.compile(rb"[^#]*['\"]")


class SafeFixer:
    """The project's ruff, with its protected imports kept.

    A "plain" ruff, below, is one that sees the file without cardlane's temporary comments.
    """

    def __init__(self, project: Project, check_options: Sequence[str] = ()) -> None:
        self.ruff = Ruff(find_ruff(project), project.root, check_options)
        self.protection = ProtectedModules(project.lint.protected_imports)

    def ignoring_excludes(self) -> "SafeFixer":
        """Return a copy that also works on the files that ruff's config excludes."""
        fixer = copy.copy(self)
        fixer.ruff = dataclasses.replace(self.ruff, honours_excludes=False)
        return fixer

    def check(self, path: str, source: bytes) -> list[Finding]:
        """Return ruff's findings for a source, without those about protected imports."""
        diagnostics = self.filter_diagnostics(path, source, self._check_plainly(path, source))
        return [diagnostic.finding for diagnostic in diagnostics]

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
        return self.ruff.format_source(path, source)

    def fix(self, path: str, source: bytes) -> bytes:
        """Return a source with ruff's safe fixes applied."""
        if not path.endswith(CHECKED_SUFFIXES):
            return source
        imports = self._find_markable_imports(path, source)
        if imports is None:
            return self.ruff.fix_source(path, source, unfixable=IMPORT_FIXING_RULES)
        if not imports:
            return self.ruff.fix_source(path, source)

        noqa = TemporaryNoqa(source, imports)
        fixed = noqa.remove_from(self.ruff.fix_source(path, noqa.source))
        remaining_imports = self._find_markable_imports(path, fixed) or []
        if _list_names(remaining_imports) != _list_names(imports):
            reason = "ruff's fixes would delete or move a protected import with the code around it; fix that by hand"
            raise UnusableFileError(path, imports[0].first_line, reason)
        # The comments also change the blank lines around an import, which a plain ruff would only change back.
        return self._sort_plainly(path, fixed) or fixed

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

    def _check_plainly(self, path: str, source: bytes) -> list[Diagnostic]:
        if not path.endswith(CHECKED_SUFFIXES):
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
        sorted_source = self.ruff.fix_source(path, source, only=SORTING_RULE)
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
