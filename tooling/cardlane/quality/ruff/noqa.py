"""The comments that keep ruff's hands off a protected import."""

import re
from collections.abc import Collection, Sequence

from cardlane.quality.ruff.protected_imports import ProtectedImport

SORTING_RULE = "I001"
# The rules that delete an import, split it from its comment or move it, or ask a person to.
NOQA_RULES = ("F401", "F811", "E401", "E402", "PLC0415", "TC001", "TC002")
UNUSED_NOQA_RULE = "RUF100"
SHIELDED_RULES = (SORTING_RULE, *NOQA_RULES, UNUSED_NOQA_RULE)

_NOQA = re.compile(rb"#\s*noqa\b(?P<list>:\s*[A-Z]+[0-9]+(?:[,\s]+[A-Z]+[0-9]+)*)?", re.IGNORECASE)
_SHIELD = re.compile(rb"  # noqa[^\r\n]*# cardlane-shield (\d+)")
_PADDING = re.compile(rb"^# cardlane-padding\r?\n", re.MULTILINE)


class TemporaryNoqa:
    """A source whose protected imports carry comments for one call to ruff. Its lines keep their numbers."""

    def __init__(self, source: bytes, imports: Sequence[ProtectedImport]) -> None:
        lines = source.splitlines(keepends=True)
        self._comments: list[bytes] = []
        for first, last in {(it.first_line - 1, it.last_line) for it in imports}:
            # A line that ends in a backslash can't carry a comment.
            joined = 0
            while (
                first + joined + 1 < last and lines[first].rstrip(b"\r\n").endswith(b"\\") and b"#" not in lines[first]
            ):
                joined += 1
                lines[first] = lines[first].rstrip(b"\r\n")[:-1].rstrip() + b" " + lines[first + joined].lstrip()
                lines[first] += b"" if lines[first].endswith(b"\n") else b"\n"
                lines[first + joined] = b"# cardlane-padding\n"
            code, comment, ending = _split(lines[first])
            own = _NOQA.search(comment)
            # The last rule keeps ruff from removing the comment as unused.
            noqa = _with_noqa(b"  # noqa" + (own["list"] or b"") if own else b"", (*NOQA_RULES, UNUSED_NOQA_RULE))
            lines[first] = code + noqa + b"  # isort: skip  # cardlane-shield %d" % len(self._comments) + ending
            self._comments.append(comment)
        self.source = b"".join(lines)

    def removed_from(self, source: bytes) -> bytes:
        return _PADDING.sub(b"", _SHIELD.sub(lambda match: self._comments[int(match[1])], source))


def with_lasting_comment(source: bytes, line_number: int, rules: Collection[str]) -> bytes:
    """For the import that starts on this line, so that a plain ruff keeps it too."""
    lines = source.splitlines(keepends=True)
    code, comment, ending = _split(lines[line_number - 1])
    comment = _with_noqa(comment, [rule for rule in NOQA_RULES if rule in rules])
    lines[line_number - 1] = code + comment + (b"  # isort: skip" if SORTING_RULE in rules else b"") + ending
    return b"".join(lines)


def _split(line: bytes) -> tuple[bytes, bytes, bytes]:
    """The code, the comment with the space before it, and the line's ending. An import holds no string."""
    text = line.rstrip(b"\r\n")
    code = text.partition(b"#")[0].rstrip()
    return code, text[len(code) :], line[len(text) :]


def _with_noqa(comment: bytes, rules: Sequence[str]) -> bytes:
    """ruff reads only a line's first `noqa`, so the rules join one that is there."""
    listed = ", ".join(rules).encode()
    if not rules:
        return comment
    if (own := _NOQA.search(comment)) is None:
        return comment.rstrip() + b"  # noqa: " + listed
    return comment[: own.end()] + b", " + listed + comment[own.end() :] if own["list"] else comment
