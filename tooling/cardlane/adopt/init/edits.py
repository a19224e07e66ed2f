"""Changes to a project's files. They are shown as a diff, or written all together or not at all."""

import codecs
import contextlib
import difflib
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from cardlane.config import read_text
from cardlane.errors import HostError, UsageError
from cardlane.files import FileEdit, editing_files

TEMPLATES = Path(__file__).parent / "templates"

# Takes the text of a file and returns the new text. It sees no byte order mark, and every line ends in `\n`.
Change = Callable[[str], str]


class Edit(FileEdit):
    """An edit to a text file."""

    def format_diff(self) -> str:
        old_name = self.file.name
        if self.before is None:
            old_name = "/dev/null"
        old_lines = (self.before or b"").decode("utf-8-sig").splitlines()
        new_lines = self.after.decode("utf-8-sig").splitlines()
        return "\n".join(difflib.unified_diff(old_lines, new_lines, old_name, self.file.name, lineterm=""))


def make_edit(file: Path, *changes: Change) -> Edit | None:
    """Return the edit that makes these changes in order, or None if they change nothing."""
    if os.path.lexists(file) and not file.is_file():
        raise UsageError(f"init needs to write {file}, but that path is not a file.", "Move it to another place.")
    before = None
    old_text = ""
    if file.exists():
        before = file.read_bytes()
        old_text = read_text(file)

    new_text = old_text
    for change in changes:
        new_text = change(new_text)
    if new_text == old_text:
        return None
    return Edit(file, before, _encode_like(before or b"", old_text, new_text))


def _encode_like(saved: bytes, old_text: str, new_text: str) -> bytes:
    """Encode the new text so that the byte order mark stays, and each old line keeps its own line ending."""
    mark = b""
    if saved.startswith(codecs.BOM_UTF8):
        mark = codecs.BOM_UTF8
    saved_lines = saved.removeprefix(mark).splitlines(keepends=True)
    newline = b"\n"
    if saved_lines and saved_lines[0].endswith(b"\r\n"):
        newline = b"\r\n"

    old_lines = old_text.encode().splitlines(keepends=True)
    new_lines = new_text.encode().splitlines(keepends=True)
    lines = [line.replace(b"\n", newline) for line in new_lines]
    matcher = difflib.SequenceMatcher(a=old_lines, b=new_lines, autojunk=False)
    for old_start, new_start, size in matcher.get_matching_blocks():
        lines[new_start : new_start + size] = saved_lines[old_start : old_start + size]
    return mark + b"".join(lines)


def append_paragraph(text: str, paragraph: str, empty_lines: int = 1) -> str:
    """Add a paragraph at the end of a text, with at least this many empty lines before it."""
    if not text:
        return paragraph
    trailing_newlines = len(text) - len(text.rstrip("\n"))
    return text + "\n" * (empty_lines + 1 - trailing_newlines) + paragraph


def read_template(name: str) -> str:
    return (TEMPLATES / name).read_text(encoding="utf-8")


@contextlib.contextmanager
def apply_edits(edits: Sequence[Edit]) -> Iterator[None]:
    """Write the files. If a write fails, or the `with` block does, every file is restored."""
    for edit in edits:
        if edit.before is not None and not os.access(edit.file, os.W_OK):
            raise HostError(f"{edit.file} is read-only, so nothing was changed.", "Make the file writable.")
    with editing_files(edits):
        yield
