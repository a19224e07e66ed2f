"""What ruff makes of one file, with protected imports left where they are."""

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
from cardlane.quality.ruff.noqa import SHIELDED_RULES, SORTING_RULE, TemporaryNoqa, with_lasting_comment
from cardlane.quality.ruff.protected_imports import ProtectedImport, Protection

MOST_PASSES = 10
UNSETTLED = "ruff's fixes and its formatter keep undoing each other; check the selected rules"
# The rules that have fixes, for a file in which single imports can't be told apart.
FIXING_RULES = (SORTING_RULE, "F401", "F811")


class SafeFixer:
    def __init__(self, project: Project, check_options: Sequence[str] = ()) -> None:
        self.ruff = Ruff(find_ruff(project), project.root, check_options)
        self.protection = Protection(project.lint.protected_imports)

    def ignoring_excludes(self) -> "SafeFixer":
        twin = copy.copy(self)
        twin.ruff = dataclasses.replace(self.ruff, honours_excludes=False)
        return twin

    def without_protected(self, path: str, source: bytes, found: Sequence[Diagnostic]) -> list[Diagnostic]:
        """Of what a plain ruff found in the file, that which is left once its protected imports stay as they are."""
        lines = source.splitlines()
        reached = [lines[it.reach.start - 1 : it.reach.stop - 1] for it in found if it.finding.rule in SHIELDED_RULES]
        is_far = path.endswith(PYTHON_SUFFIXES) and not any(
            self.protection.may_apply(path, b"\n".join(it)) for it in reached
        )
        if is_far or (imports := self._imports(path, source)) == []:
            return list(found)
        if imports is None:
            return [it for it in found if it.finding.rule not in FIXING_RULES]
        shielded = self.ruff.check_source(path, TemporaryNoqa(source, imports).source)
        rules = set(SHIELDED_RULES)
        if self._plainly_sorted(path, source) is not None:
            rules.remove(SORTING_RULE)
        return [it for it in found if it.finding.rule not in rules] + [
            it for it in shielded if it.finding.rule in rules
        ]

    def findings(self, path: str, source: bytes) -> list[Finding]:
        found = self.ruff.check_source(path, source) if path.endswith(CHECKED_SUFFIXES) else []
        return [it.finding for it in self.without_protected(path, source, found)]

    def formatted(self, path: str, source: bytes) -> bytes:
        return self.ruff.formatted(path, source)

    def fixed(self, path: str, source: bytes) -> bytes:
        if not path.endswith(CHECKED_SUFFIXES):
            return source
        if not (imports := self._imports(path, source)):
            return self.ruff.fixed(path, source, unfixable=FIXING_RULES if imports is None else ())
        shield = TemporaryNoqa(source, imports)
        result = shield.removed_from(self.ruff.fixed(path, shield.source))
        if _names(self._imports(path, result) or ()) != _names(imports):
            why = "ruff's fixes would drop or move a protected import with the code around it; fix that by hand"
            raise UnusableFileError(path, imports[0].first_line, why)
        # The shield also changes the blank lines around an import, which a plain ruff would only change back.
        return self._plainly_sorted(path, result) or result

    def tidied(self, path: str, source: bytes) -> bytes:
        """A fix can spoil the formatting, and formatting can allow another fix."""
        return _settled(path, source, lambda text: self.formatted(path, self.fixed(path, text)))

    def converted(self, path: str, formatted: bytes) -> bytes:
        """Tidied, with comments on those protected imports that a plain ruff would delete or move."""
        return _settled(path, formatted, lambda text: self._commented(path, self.tidied(path, text)))

    def require_lasting_protection(self, path: str, source: bytes) -> None:
        if self._imports(path, source) is None:
            for found in self.ruff.check_source(path, source) if path.endswith(CHECKED_SUFFIXES) else ():
                if found.finding.rule in FIXING_RULES:
                    why = "may have protected imports, which can't be marked in a notebook or in syntax that is newer"
                    cure = f"than cardlane's Python; settle its {found.finding.rule} by hand first"
                    raise UnusableFileError(path, found.finding.line, f"{why} {cure}")

    def _plainly_sorted(self, path: str, source: bytes) -> bytes | None:
        """None where sorting would move an import past a protected one."""
        result = self.ruff.fixed(path, source, only=SORTING_RULE)
        is_harmless = result == source or self.protection.order(path, result) == self.protection.order(path, source)
        return result if is_harmless else None

    def _commented(self, path: str, source: bytes) -> bytes:
        imports = self._imports(path, source) or ()
        found = (
            [it for it in self.ruff.check_source(path, source) if it.finding.rule in SHIELDED_RULES] if imports else []
        )
        for statement in imports:
            over_it = (
                it for it in found if it.finding.line <= statement.last_line and statement.first_line <= it.last_line
            )
            if rules := {it.finding.rule for it in over_it}:
                source = with_lasting_comment(source, statement.first_line, rules)
        return source

    def _imports(self, path: str, source: bytes) -> list[ProtectedImport] | None:
        """None for a file that may have some and can't be shielded: a notebook, or syntax newer than our Python."""
        if not path.endswith(PYTHON_SUFFIXES):
            return None if self.protection.may_apply(path, source) else []
        try:
            imports = self.protection.imports(path, source)
            lines = source.splitlines()
            # Only where an import shares its line could a comment land inside a string.
            if any(re.match(rb"[^#]*['\"]", lines[it.first_line - 1]) for it in imports):
                before, after = (parse_python(text) for text in (source, TemporaryNoqa(source, imports).source))
                return imports if ast.dump(before) == ast.dump(after) else None
        except SyntaxError:
            return None
        return imports


def _names(imports: Sequence[ProtectedImport]) -> list[str]:
    return [name for statement in imports for name in statement.names]


def _settled(path: str, source: bytes, step: Callable[[bytes], bytes]) -> bytes:
    for _ in range(MOST_PASSES):
        if (result := step(source)) == source:
            return source
        source = result
    raise UnusableFileError(path, 1, UNSETTLED)
