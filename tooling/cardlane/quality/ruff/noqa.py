"""Write the comments that make ruff keep an import."""

import re
from collections.abc import Collection, Sequence

from cardlane.quality.ruff.protected_imports import ProtectedImport

SORTING_RULE = "I001"
# The rules that delete an import, split it from its comment or move it, or ask the user to do so.
NOQA_RULES = ("F401", "F811", "E401", "E402", "PLC0415", "TC001", "TC002")
UNUSED_NOQA_RULE = "RUF100"
SUPPRESSED_RULES = (SORTING_RULE, *NOQA_RULES, UNUSED_NOQA_RULE)
# The fixes of these rules delete an import.
DELETING_RULES = ("F401", "F811")
# Its fix turns `import a.b as b` into `from a import b`, which doesn't count as there for a side effect.
FROM_IMPORT_RULE = "PLR0402"

_ISORT_SKIP = b"  # isort: skip"
_NOQA = re.compile(rb"#\s*noqa\b(?P<rules>:\s*[A-Z]+[0-9]+(?:[,\s]+[A-Z]+[0-9]+)*)?", re.IGNORECASE)
_TEMPORARY_COMMENT = re.compile(rb"  # noqa[^\r\n]*# cardlane-shield (?P<number>\d+)")
_PADDING_LINE = re.compile(rb"^# cardlane-padding\r?\n", re.MULTILINE)
_KEEPING_COMMENT = re.compile(rb"  # noqa[^#\r\n]*  # cardlane-keep")
_IMPORT_LINE = re.compile(rb"(?:\xef\xbb\xbf)?\s*import\s+(?P<aliases>[^;\\]+)")


class TemporaryNoqa:
    """Comments on the protected imports of a source, for one run of ruff.

    `source` is the source with those comments. Its lines keep their numbers.
    """

    def __init__(self, source: bytes, imports: Sequence[ProtectedImport]) -> None:
        # Each temporary comment replaces the line's own comment, and has that one's position in this list.
        self._original_comments: list[bytes] = []
        lines = source.splitlines(keepends=True)
        line_ranges = {(statement.first_line, statement.last_line) for statement in imports}
        for first_line, last_line in line_ranges:
            _join_continued_lines(lines, first_line, last_line)
            lines[first_line - 1] = self._replace_comment(lines[first_line - 1])
        self.source = b"".join(lines)

    def remove_from(self, source: bytes) -> bytes:
        """Take ruff's output, and put the original comments back."""
        source = _TEMPORARY_COMMENT.sub(self._find_original_comment, source)
        return _PADDING_LINE.sub(b"", source)

    def _replace_comment(self, line: bytes) -> bytes:
        code, comment, ending = _split_line(line)
        number = len(self._original_comments)
        self._original_comments.append(comment)

        # The last rule keeps ruff from removing the comment as unused.
        noqa = _add_rules(_copy_noqa(comment), (*NOQA_RULES, UNUSED_NOQA_RULE))
        return code + noqa + _ISORT_SKIP + b"  # cardlane-shield %d" % number + ending

    def _find_original_comment(self, match: re.Match[bytes]) -> bytes:
        return self._original_comments[int(match["number"])]


def add_keeping_comments(source: bytes, modules: Collection[str]) -> bytes:
    """Keep ruff from deleting the plain imports of some modules. It may still sort them.

    Only an import that has one line to itself gets a comment.
    """
    wanted = {module.encode() for module in modules}
    lines = source.splitlines(keepends=True)
    for index, line in enumerate(lines):
        code, comment, ending = _split_line(line)
        statement = _IMPORT_LINE.fullmatch(code)
        if statement and wanted.intersection(statement["aliases"].replace(b",", b" ").split()):
            noqa = _add_rules(_copy_noqa(comment), (*DELETING_RULES, FROM_IMPORT_RULE, UNUSED_NOQA_RULE))
            lines[index] = code + noqa + b"  # cardlane-keep" + comment + ending
    return b"".join(lines)


def remove_keeping_comments(source: bytes) -> bytes:
    """Take the comments of `add_keeping_comments` out of ruff's output."""
    return _KEEPING_COMMENT.sub(b"", source)


def add_permanent_noqa(source: bytes, line_number: int, rules: Collection[str]) -> bytes:
    """Turn some rules off for the import that starts on a line, so that ruff keeps it without cardlane too."""
    lines = source.splitlines(keepends=True)
    code, comment, ending = _split_line(lines[line_number - 1])
    comment = _add_rules(comment, [rule for rule in NOQA_RULES if rule in rules])
    if SORTING_RULE in rules:
        comment += _ISORT_SKIP
    lines[line_number - 1] = code + comment + ending
    return b"".join(lines)


def _join_continued_lines(lines: list[bytes], first_line: int, last_line: int) -> None:
    """Join a statement's first line with those that continue it, because no comment can follow a backslash.

    A padding comment takes the place of each line that is moved up.
    """
    first = first_line - 1
    for index in range(first + 1, last_line):
        text = lines[first].rstrip(b"\r\n")
        if not text.endswith(b"\\") or b"#" in text:
            return
        joined = text.removesuffix(b"\\").rstrip() + b" " + lines[index].lstrip()
        if not joined.endswith(b"\n"):
            joined += b"\n"
        lines[first] = joined
        lines[index] = b"# cardlane-padding\n"


def _split_line(line: bytes) -> tuple[bytes, bytes, bytes]:
    """Split an import's line into the code, the comment with the spaces before it, and the line ending."""
    text = line.rstrip(b"\r\n")
    ending = line[len(text) :]
    # An import has no string in it, so the first `#` starts the comment.
    code = text.partition(b"#")[0].rstrip()
    comment = text[len(code) :]
    return code, comment, ending


def _copy_noqa(comment: bytes) -> bytes:
    """Return a comment's `noqa` without the rest of it, or nothing if it has none."""
    noqa = _NOQA.search(comment)
    if noqa is None:
        return b""
    return b"  # noqa" + (noqa["rules"] or b"")


def _add_rules(comment: bytes, rules: Sequence[str]) -> bytes:
    """Add rules to a comment's `noqa`, or add a `noqa` if it has none. ruff reads only a line's first `noqa`."""
    if not rules:
        return comment
    rule_list = ", ".join(rules).encode()
    noqa = _NOQA.search(comment)
    if noqa is None:
        return comment.rstrip() + b"  # noqa: " + rule_list
    if not noqa["rules"]:
        # Without a list, it turns off all rules already.
        return comment
    return comment[: noqa.end()] + b", " + rule_list + comment[noqa.end() :]
