"""Changes to a project's files: shown as a diff, or written all or not at all."""

import codecs
import contextlib
import difflib
import functools
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from cardlane.config import read_text
from cardlane.errors import HostError, UsageError
from cardlane.files import replace_file

TEMPLATES = Path(__file__).parent / "templates"


@dataclass(frozen=True)
class Edit:
    file: Path
    before: bytes | None
    after: bytes

    def take_back(self) -> None:
        if self.before is None:
            self.file.unlink()
        else:
            replace_file(self.file, self.before)

    def diff(self, name: str) -> str:
        old, new = (it.decode("utf-8-sig").splitlines() for it in (self.before or b"", self.after))
        return "\n".join(
            difflib.unified_diff(old, new, "/dev/null" if self.before is None else name, name, lineterm="")
        )


def edit_text(file: Path, *changes: Callable[[str], str]) -> list[Edit]:
    """No edit where nothing changes. A change sees no BOM and only `\\n`, and each old line keeps its own end."""
    if os.path.lexists(file) and not file.is_file():
        raise UsageError(f"{file} is in the way, and is no file.", "Move it aside.")
    before = file.read_bytes() if file.exists() else None
    old = "" if before is None else read_text(file)
    if (new := functools.reduce(lambda text, change: change(text), changes, old)) == old:
        return []
    mark = codecs.BOM_UTF8 if (before or b"").startswith(codecs.BOM_UTF8) else b""
    saved = (before or b"").removeprefix(mark).splitlines(keepends=True)
    newline = b"\r\n" if saved and saved[0].endswith(b"\r\n") else b"\n"
    old_lines, new_lines = (text.encode().splitlines(keepends=True) for text in (old, new))
    lines = [line.replace(b"\n", newline) for line in new_lines]
    for old_at, new_at, size in difflib.SequenceMatcher(None, old_lines, new_lines, False).get_matching_blocks():
        lines[new_at : new_at + size] = saved[old_at : old_at + size]
    return [Edit(file, before, mark + b"".join(lines))]


def with_paragraph(text: str, addition: str, gap: int = 1) -> str:
    """`addition` at the end, after `gap` empty lines."""
    missing = gap + 1 - (len(text) - len(text.rstrip("\n")))
    return text + "\n" * missing + addition if text else addition


def template(name: str) -> str:
    return (TEMPLATES / name).read_text(encoding="utf-8")


@contextlib.contextmanager
def applied(edits: Sequence[Edit]) -> Iterator[None]:
    """If a write or the block fails, every file is put back."""
    for edit in edits:
        if edit.before is not None and not os.access(edit.file, os.W_OK):
            raise HostError(f"{edit.file} is read-only, so nothing was changed.", "Make it writable.")
    with contextlib.ExitStack() as undo:
        for edit in edits:
            replace_file(edit.file, edit.after)
            undo.callback(edit.take_back)
        yield
        undo.pop_all()
