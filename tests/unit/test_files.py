import os
import resource
import stat
from contextlib import contextmanager

import pytest

from cardlane.files import FileChangedError, FileEdit, editing_files, replace_file

as_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can give files to another user")


@pytest.fixture
def file(tmp_path):
    file = tmp_path / "a.py"
    file.write_bytes(b"old")
    return file


@contextmanager
def room_for(size):
    """Make each write beyond a size fail, as on a full disk."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def read_folder(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


@pytest.mark.parametrize("content", [b"", b"a longer content"])
def test_the_mode_and_both_kinds_of_link_stay(file, tmp_path, content):
    file.chmod(0o640)
    (tmp_path / "hard").hardlink_to(file)
    (tmp_path / "soft").symlink_to(file)

    replace_file(tmp_path / "soft", content)

    assert read_folder(tmp_path) == {"a.py": content, "hard": content, "soft": content}
    assert (tmp_path / "soft").is_symlink()
    assert stat.S_IMODE(file.stat().st_mode) == 0o640


@as_root
def test_root_takes_over_neither_an_old_file_nor_a_new_one(file, tmp_path):
    os.chown(file, 11, 12)
    os.chown(tmp_path, 13, 14)
    for name in ("a.py", "new.py"):
        replace_file(tmp_path / name, b"new")
    owners = {file.name: (file.stat().st_uid, file.stat().st_gid) for file in tmp_path.iterdir()}
    assert owners == {"a.py": (11, 12), "new.py": (13, 14)}


def test_a_file_whose_owner_a_draft_cannot_get_is_overwritten(file, monkeypatch):
    def refuse(*args):
        raise PermissionError(1, "Operation not permitted")

    monkeypatch.setattr("shutil.copystat", refuse)
    inode = file.stat().st_ino
    replace_file(file, b"new")
    assert read_folder(file.parent) == {"a.py": b"new"}
    assert file.stat().st_ino == inode


@pytest.mark.parametrize("has_hard_link", [False, True])
def test_a_full_disk_changes_nothing(file, tmp_path, has_hard_link):
    if has_hard_link:
        (tmp_path / "hard").hardlink_to(file)
    before = read_folder(tmp_path)
    edits = [FileEdit(tmp_path / "small", None, b"x"), FileEdit(file, b"old", b"x" * 100)]
    with pytest.raises(OSError, match="too large"), room_for(10), editing_files(edits):
        pass
    assert read_folder(tmp_path) == before


def test_an_edit_that_somebody_made_meanwhile_is_kept(file, tmp_path):
    edits = [FileEdit(tmp_path / "first", None, b"x"), FileEdit(file, b"what was read", b"new")]
    with pytest.raises(FileChangedError), editing_files(edits):
        pass
    assert read_folder(tmp_path) == {"a.py": b"old"}


def test_what_is_no_plain_file_is_refused(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(OSError, match="Not a plain file"):
        replace_file(tmp_path / "pipe", b"new")
