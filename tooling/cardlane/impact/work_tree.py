"""Ask git how the work tree differs from a commit, and from the files that a recorded run had."""

import functools
import hashlib
import os
import posixpath
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from cardlane.events import EVENTS_FILE, HTML_FILE, JUNIT_FILE
from cardlane.git import Change, Entry, Repository
from cardlane.impact.project_files import ProjectFiles

# A larger file is known by its size and its time.
MAX_DIGESTED_BYTES = 1 << 24
# These two stand in the place of a file's digest.
ABSENT = "absent"
UNSTEADY = "changed during the run"
# It stands before the digest of a file that the run itself has written.
WRITTEN = "written: "


@dataclass(frozen=True)
class FileChange:
    """A file that differs. Its path counts from the project's root, and may lead out of it."""

    path: str
    is_added: bool = False
    is_deleted: bool = False
    # It returns the old content and the new. It is None unless both are known, and nothing else has changed.
    read_versions: Callable[[], tuple[bytes, bytes]] | None = None
    # A recorded run had this file beside those of git. It is gone, or it is an output that every run writes.
    was_untracked: bool = False


@dataclass(frozen=True)
class Snapshot:
    """The files of a run: a commit, and a digest for each file that differed from it."""

    commit: str | None
    uncommitted: Mapping[str, str]


class WorkTree:
    """The project's files as they are now. `own_files` are the inputs and outputs of cardlane's own command."""

    def __init__(self, root: Path, own_files: Iterable[Path] = ()) -> None:
        self._root = root
        self._repository = Repository(root)
        self._own_files = {file.resolve() for file in own_files}
        self._holds_a_run = functools.cache(_holds_a_run)
        # Equal changes are then one object, and are compared once.
        self._make_reader = functools.cache(self._make_reader_anew)
        self.compare_with_commit = functools.cache(self._compare_with_commit)

    @functools.cached_property
    def files(self) -> ProjectFiles:
        paths = self._repository.names("ls-files", "--cached", "--others", "--exclude-standard")
        return ProjectFiles(self._root, paths)

    def take_snapshot(self, commit: str) -> Snapshot:
        changes = self.compare_with_commit(commit)
        return Snapshot(commit, {change.path: self._digest(change.path) for change in changes})

    def compare_with_snapshot(self, commit: str, uncommitted: Mapping[str, str]) -> list[FileChange]:
        """List the files that differ from those of a recorded run."""
        changes = [change for change in self.compare_with_commit(commit) if change.path not in uncommitted]
        differing = {change.path for change in self.compare_with_commit(commit)}
        for path, old_digest in uncommitted.items():
            digest = self._digest(path)
            if digest == old_digest.removeprefix(WRITTEN):
                continue
            is_deleted = digest == ABSENT
            is_gone_without_trace = is_deleted and path not in differing
            is_written_again = old_digest.startswith(WRITTEN) and self.is_untracked(path)
            was_untracked = is_gone_without_trace or is_written_again
            changes.append(FileChange(path, old_digest == ABSENT, is_deleted, was_untracked=was_untracked))
        return changes

    def is_untracked(self, path: str) -> bool:
        return path in self._untracked

    def _compare_with_commit(self, commit: str) -> list[FileChange]:
        """List the files that differ from a commit, in the whole repository."""
        changes = {path: FileChange(path, is_added=True) for path in sorted(self._untracked)}
        for change in self._repository.work_tree_changes(commit):
            path = self._count_from_root(change.path)
            changes[path] = self._describe(change, path)
        return list(changes.values())

    def _describe(self, change: Change, path: str) -> FileChange:
        before = change.before
        after = change.after
        if before and after and before.is_plain_file and before.mode == after.mode:
            return FileChange(path, read_versions=self._make_reader(before, path))
        return FileChange(path, is_added=before is None, is_deleted=after is None)

    def _make_reader_anew(self, before: Entry, path: str) -> Callable[[], tuple[bytes, bytes]]:
        return lambda: (self._repository.read(before), (self._root / path).read_bytes())

    @functools.cached_property
    def _prefix(self) -> str:
        return self._repository.text("rev-parse", "--show-prefix")

    def _count_from_root(self, path_from_top: str) -> str:
        return posixpath.relpath(f"/{path_from_top}", f"/{self._prefix}")

    @functools.cached_property
    def _untracked(self) -> set[str]:
        """The project's files that git neither tracks nor ignores, without what runs and Python leave behind."""
        paths = [path.removesuffix("/") for path in self._repository.untracked()]
        return {path for path in paths if path.endswith(".py") or not self._is_output(path)}

    def _is_output(self, path: str) -> bool:
        if path.endswith((".pyc", ".coverage")):
            return True
        root = self._root.resolve()
        file = root / path
        if _is_own_stream(file):
            return True
        folders = [folder for folder in file.parents if root in folder.parents]
        return not self._own_files.isdisjoint([file, *folders]) or any(map(self._holds_a_run, folders))

    def _digest(self, path: str) -> str:
        file = self._root / path
        if file.is_symlink():
            return f"link to {os.readlink(file)}"
        if file.is_dir():
            return _describe_inner_repository(file)
        if not file.is_file():
            return ABSENT
        status = file.stat()
        if status.st_size > MAX_DIGESTED_BYTES or not os.access(file, os.R_OK):
            return f"{status.st_size} bytes at {status.st_mtime_ns}"
        return hashlib.sha256(file.read_bytes()).hexdigest()


def merge_snapshots(start: Snapshot, end: Snapshot) -> Snapshot:
    """Describe the files of a run from those at its two ends. Nobody knows which version of an edited module it ran."""
    uncommitted = dict(end.uncommitted)
    for path in {*start.uncommitted, *end.uncommitted}:
        if start.uncommitted.get(path) == end.uncommitted.get(path):
            continue
        if path.endswith(".py"):
            uncommitted[path] = UNSTEADY
        elif path in uncommitted:
            uncommitted[path] = WRITTEN + uncommitted[path]
    return Snapshot(start.commit, uncommitted)


def _is_own_stream(file: Path) -> bool:
    """Tell whether the user has sent cardlane's output into this file, as with `> matrix.json`."""
    return any(file.resolve() == Path(f"/proc/self/fd/{descriptor}").resolve() for descriptor in (1, 2))


def _holds_a_run(folder: Path) -> bool:
    """Tell whether a folder is that of a run, or of a merged report."""
    return (folder / EVENTS_FILE).exists() or all((folder / name).exists() for name in (HTML_FILE, JUNIT_FILE))


def _describe_inner_repository(folder: Path) -> str:
    """Describe a submodule, or another clone in the project's folder, by its commit and its edits."""
    repository = Repository(folder)
    questions: Sequence[Sequence[str]] = (["rev-parse", "HEAD"], ["diff-index", "--patch", "HEAD"])
    return hashlib.sha256(b"".join(repository.attempt(*question).stdout for question in questions)).hexdigest()
