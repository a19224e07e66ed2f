"""Write the files that a user or another run depends on.

A file is never half written, and it keeps its owner, its mode and its links. A new file that root writes belongs to
the owner of its folder.
"""

import contextlib
import errno
import os
import shutil
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

# With these, a file may be writable though no new file can take its place. EINVAL is for an owner that a container
# doesn't know, and EBUSY for a file that is a mount point.
_CANNOT_REPLACE = (errno.EACCES, errno.EPERM, errno.EROFS, errno.EINVAL, errno.EBUSY)


class FileChangedError(Exception):
    """Somebody changed a file after it was read, and writing it would lose that change."""

    def __init__(self, file: Path) -> None:
        super().__init__(file)
        self.file = file


@dataclass(frozen=True)
class FileEdit:
    """A file's content as it was read, and as it should be."""

    file: Path
    # None for a new file.
    before: bytes | None
    after: bytes


def replace_file(file: Path, content: bytes) -> None:
    """Write a file in one step. If it is a symbolic link, write the file that it points to."""
    with _Draft(file, content, keep_hard_links=True) as draft:
        draft.publish()


@contextlib.contextmanager
def editing_files(edits: Sequence[FileEdit], *, keep_hard_links: bool = True) -> Iterator[None]:
    """Write all files or none. If the `with` block fails, the files are put back too.

    All new contents are on the disk before the first file changes, so a full disk changes nothing.
    """
    with contextlib.ExitStack() as undo_stack:
        with contextlib.ExitStack() as draft_stack:
            drafts = [draft_stack.enter_context(_Draft(edit.file, edit.after, keep_hard_links)) for edit in edits]
            for edit, draft in zip(edits, drafts, strict=True):
                if _read_if_there(edit.file) != edit.before:
                    raise FileChangedError(edit.file)
                draft.publish()
                undo_stack.callback(_undo, edit)
        yield
        undo_stack.pop_all()


def is_root() -> bool:
    """Tell whether this process runs as root."""
    return sys.platform != "win32" and os.geteuid() == 0


def give_to_folder_owner(path: Path) -> None:
    """Give something that root has just created to the owner of its folder."""
    if is_root():
        folder = path.parent.stat()
        # A container's root may not be allowed to.
        with contextlib.suppress(OSError):
            os.chown(path, folder.st_uid, folder.st_gid, follow_symlinks=False)


class _Draft:
    """A file's new content, in a temporary file beside it.

    A draft can't stand in for a file that has other hard links, or whose owner it can't get. That file is overwritten.
    """

    def __init__(self, file: Path, content: bytes, keep_hard_links: bool) -> None:
        self._target = file.resolve()
        self._content = content
        self._keep_hard_links = keep_hard_links
        self._path = self._target.with_name(f".cardlane-{os.urandom(8).hex()}")
        self._is_written = False

    def __enter__(self) -> "_Draft":
        if self._target.exists():
            if not self._target.is_file():
                raise OSError(errno.EINVAL, "Not a plain file", str(self._target))
            if self._keep_hard_links and self._target.stat().st_nlink > 1:
                return self
        try:
            with self._allowing_overwrite():
                self._write()
                self._is_written = True
        finally:
            if not self._is_written:
                self._remove()
        return self

    def __exit__(self, *error: object) -> None:
        self._remove()

    def publish(self) -> None:
        """Give the file its new content."""
        if self._is_written:
            with self._allowing_overwrite():
                self._path.replace(self._target)
                return
        _overwrite(self._target, self._content)

    def _write(self) -> None:
        with open(self._path, "xb") as stream:
            # First, so that others can't read the content of a private file.
            self._copy_permissions()
            stream.write(self._content)
            stream.flush()
            os.fsync(stream.fileno())

    def _copy_permissions(self) -> None:
        if not self._target.exists():
            give_to_folder_owner(self._path)
            return
        old = self._target.stat()
        new = self._path.stat()
        if (old.st_uid, old.st_gid) != (new.st_uid, new.st_gid):
            os.chown(self._path, old.st_uid, old.st_gid, follow_symlinks=False)
        # This also copies access control lists. The time of the last change must be new.
        shutil.copystat(self._target, self._path)
        os.utime(self._path)

    def _remove(self) -> None:
        if self._path.exists():
            self._path.unlink()

    @contextlib.contextmanager
    def _allowing_overwrite(self) -> Iterator[None]:
        """Drop an error after which the file can still be overwritten. Name the file, not the draft, in the others."""
        try:
            yield
        except OSError as error:
            if error.errno not in _CANNOT_REPLACE or not self._target.exists():
                raise OSError(error.errno, error.strerror, str(self._target)) from None


def _overwrite(file: Path, content: bytes) -> None:
    """Write into a file itself. Between the steps, it has its old or its new content, and empty lines after that."""
    old_content = file.read_bytes()
    size = max(len(old_content), len(content))
    try:
        # This gets all the space that is needed, before any old byte is lost.
        _write_from_start(file, old_content.ljust(size, b"\n"))
        _write_from_start(file, content.ljust(size, b"\n"))
    except BaseException:
        os.truncate(file, len(old_content))
        _write_from_start(file, old_content)
        raise
    os.truncate(file, len(content))


def _write_from_start(file: Path, content: bytes) -> None:
    with open(file, "r+b") as stream:
        stream.write(content)


def _undo(edit: FileEdit) -> None:
    if _read_if_there(edit.file) != edit.after:
        # Somebody has changed it since.
        return
    if edit.before is None:
        edit.file.unlink()
        return
    try:
        replace_file(edit.file, edit.before)
    except OSError:
        # A full disk has no room for a draft.
        _overwrite(edit.file, edit.before)


def _read_if_there(file: Path) -> bytes | None:
    if not file.exists():
        return None
    return file.read_bytes()
