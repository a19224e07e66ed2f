"""Keep the owners and modes of a checkout's files while git replaces them.

git writes each file anew, so it belongs to whoever runs git. After root, the user couldn't even commit.
"""

import contextlib
import os
import stat
from collections.abc import Iterator, Mapping
from pathlib import Path

from cardlane.files import give_to_folder_owner, is_root
from cardlane.git import Repository

_READ_BITS = 0o444
_EXECUTE_BITS = 0o111

Statuses = Mapping[Path, os.stat_result]


@contextlib.contextmanager
def keeping_git_folder_owner(repository: Repository) -> Iterator[None]:
    """As root in another user's repository, give back what the block writes in `.git`."""
    folder = repository.folder / repository.text("rev-parse", "--git-common-dir")
    if not is_root() or folder.stat().st_uid == 0:
        yield
        return
    before = _read_folder(folder)
    try:
        yield
    finally:
        _restore(before, _read_folder(folder))


@contextlib.contextmanager
def keeping_work_tree_owners(repository: Repository) -> Iterator[None]:
    """Give each tracked file and its folders the owner and mode that they had before the block."""
    before = _read_work_tree(repository)
    try:
        yield
    finally:
        _restore(before, _read_work_tree(repository))


def _read_folder(top: Path) -> Statuses:
    statuses = {}
    for folder, subfolders, files in os.walk(top):
        for name in (*subfolders, *files):
            path = Path(folder, name)
            # Another git may remove its lock files at any time.
            with contextlib.suppress(FileNotFoundError):
                statuses[path] = path.lstat()
    return statuses


def _read_work_tree(repository: Repository) -> Statuses:
    statuses: dict[Path, os.stat_result] = {}
    for file in repository.names("ls-files"):
        path = repository.folder
        for name in file.split("/"):
            path /= name
            if path not in statuses:
                if not os.path.lexists(path):
                    break
                statuses[path] = path.lstat()
            if not stat.S_ISDIR(statuses[path].st_mode):
                # A link could lead out of the work tree.
                break
    return statuses


def _restore(before: Statuses, after: Statuses) -> None:
    """Restore the owners and modes. In `after`, a folder comes before what is in it."""
    for path, new in after.items():
        old = before.get(path)
        # Only root can give a file away, and a file may be gone again.
        with contextlib.suppress(OSError):
            if old is None or stat.S_IFMT(old.st_mode) != stat.S_IFMT(new.st_mode):
                give_to_folder_owner(path)
                continue
            mode = _choose_mode(old.st_mode, new.st_mode)
            if mode != new.st_mode and not stat.S_ISLNK(mode):
                path.chmod(stat.S_IMODE(mode))
            if (old.st_uid, old.st_gid) != (new.st_uid, new.st_gid):
                os.chown(path, old.st_uid, old.st_gid, follow_symlinks=False)


def _choose_mode(old_mode: int, new_mode: int) -> int:
    """Return the old mode, with the one change that git tracks: whether the file is executable."""
    if old_mode & stat.S_IXUSR == new_mode & stat.S_IXUSR:
        return old_mode
    if new_mode & stat.S_IXUSR:
        return old_mode | (old_mode & _READ_BITS) >> 2
    return old_mode & ~_EXECUTE_BITS
