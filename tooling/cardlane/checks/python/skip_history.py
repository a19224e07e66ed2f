"""Follow a skip back through recent commits. A skip is known by what it skips, and not by its line."""

import functools
import os
from collections.abc import Callable, Collection
from dataclasses import dataclass, field

from cardlane.checks.python.skips import Skip
from cardlane.git import Entry, Repository
from cardlane.node_id import NodeId

DAY_SECONDS = 24 * 3600
DIFF_OPTIONS = ("--raw", "--no-abbrev", "--no-renames", "--relative", "-z")
# In the output of `git log`, each commit starts with this character and the ids of its parents.
COMMIT_MARK = "\1"
LOG_OPTIONS = ("--first-parent", "-m", "--root", "--no-show-signature", "--format=%x01%P")
# In place of a blob's id: the file as it is in the working tree.
WORKING_TREE = ""

# Finds the skips in one version of a file, given the file's path and content.
SkipReader = Callable[[str, bytes], list[Skip]]


@dataclass(frozen=True)
class _Change:
    """A commit, or the changes that aren't committed yet."""

    # The blob of each changed path before the change and after it. None means that the file doesn't exist then.
    before: dict[str, str | None] = field(default_factory=dict)
    after: dict[str, str | None] = field(default_factory=dict)
    has_parent: bool = True

    @functools.cached_property
    def test_files(self) -> list[str]:
        """The test files that are changed or deleted. A skip may have moved from one of them."""
        return [path for path, blob in self.before.items() if blob and path.endswith(".py") and "test" in path]


class SkipHistory:
    """The changes to some folders and to the config, in the last `days` before the time `now`."""

    def __init__(
        self, repository: Repository, now: int, days: int, folders: Collection[str], read_skips: SkipReader
    ) -> None:
        self._repository = repository
        self._since = now - days * DAY_SECONDS
        self._folders = folders
        self._read_skips = read_skips
        self._is_shallow = repository.is_shallow()
        self._skips_in = functools.cache(self._parse_blob)
        self._content_of = functools.cache(self._read_blob)

    def is_old(self, path: str, skip: Skip) -> bool | None:
        """Tell whether a skip was there through all the days. Return None if a shallow clone ends too early."""
        for change in self._changes:
            if path not in change.before:
                continue
            if not change.has_parent:
                if self._is_shallow:
                    return None
                return False
            earlier = self._find_unmoved(change, path, skip) or self._find_moved(change, path, skip)
            if earlier is None:
                return False
            path, skip = earlier
        return True

    def _find_unmoved(self, change: _Change, path: str, skip: Skip) -> tuple[str, Skip] | None:
        """Find a skip of the same test in the same file, before the change."""
        blob = change.before[path]
        # Most commits leave a skip's lines alone, and a search is far quicker than a parse.
        if skip.excerpt and skip.excerpt.encode() in self._content_of(path, blob):
            return path, skip
        for old_skip in self._skips_in(path, blob):
            if old_skip.target == skip.target:
                return path, old_skip
        return None

    def _find_moved(self, change: _Change, path: str, skip: Skip) -> tuple[str, Skip] | None:
        """Find a skip that the change took from a renamed test, or from another file."""
        for old_path in _likely_origins(change, path):
            blob_after = change.after[old_path]
            # An equal reason is a weak sign, so it counts only in the same file or in a deleted one.
            may_be_renamed = old_path == path or not blob_after
            for old_skip in self._skips_in(old_path, change.before[old_path]):
                is_similar = old_skip.target == skip.target or (may_be_renamed and old_skip.reason == skip.reason)
                if is_similar and not self._remains(old_path, blob_after, old_skip, skip):
                    return old_path, old_skip
        return None

    def _remains(self, path: str, blob: str | None, old_skip: Skip, new_skip: Skip) -> bool:
        """Tell whether the test of an old skip is still in its file, and so wasn't moved or renamed."""
        if any(skip.target == old_skip.target for skip in self._skips_in(path, blob)):
            return True
        names = NodeId(path, old_skip.target).parts
        if not names or old_skip.target == new_skip.target:
            return False
        return f"def {names[-1]}(".encode() in self._content_of(path, blob)

    def _parse_blob(self, path: str, blob: str | None) -> list[Skip]:
        return self._read_skips(path, self._content_of(path, blob))

    def _read_blob(self, path: str, blob: str | None) -> bytes:
        if blob is None:
            return b""
        if blob == WORKING_TREE:
            return (self._repository.folder / path).read_bytes()
        return self._repository.read(Entry("", blob))

    @functools.cached_property
    def _changes(self) -> list[_Change]:
        """The changes from the newest one, which is the working tree."""
        pathspecs = [f":(literal){folder}" for folder in self._folders]
        arguments = [*DIFF_OPTIONS, "HEAD", "--", *pathspecs, "pyproject.toml"]

        uncommitted = _Change()
        changes = [uncommitted]
        _parse_raw_diff(self._repository.output("diff", *arguments), changes)
        for path, blob in uncommitted.after.items():
            if blob is not None:
                uncommitted.after[path] = WORKING_TREE
        for path in self._repository.untracked():
            uncommitted.before[path] = None
            uncommitted.after[path] = WORKING_TREE

        log = self._repository.output("log", *LOG_OPTIONS, f"--max-age={self._since}", *arguments)
        _parse_raw_diff(log, changes)
        return changes


def _likely_origins(change: _Change, path: str) -> list[str]:
    """Return the files that a skip may have come from: its own, then those with its name, then the deleted ones."""
    name = os.path.basename(path)

    def unlikeliness(other: str) -> tuple[bool, bool]:
        return os.path.basename(other) != name, change.after[other] is not None

    others = [other for other in change.test_files if other != path]
    return [path, *sorted(others, key=unlikeliness)]


def _parse_raw_diff(output: bytes, changes: list[_Change]) -> None:
    """Add each file in git's raw output to the last change, and append a new change for each commit."""
    records = iter(os.fsdecode(output).split("\0"))
    for record in map(str.strip, records):
        if record.startswith(COMMIT_MARK):
            changes.append(_Change(has_parent=record != COMMIT_MARK))
        elif record:
            *_, blob_before, blob_after, status = record.split()
            path = next(records)
            change = changes[-1]
            change.before[path] = blob_before
            change.after[path] = blob_after
            if status == "A":
                change.before[path] = None
            elif status == "D":
                change.after[path] = None
