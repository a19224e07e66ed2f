"""Carry a branch across a batch.

Each commit is replaced by a twin that makes the same change between fixed and formatted files, and git's own
rebase picks the twins. So a real conflict leaves an ordinary rebase, for git to continue or abort.
"""

import functools
import os
import re
import shlex
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from cardlane.batches.excludes import ExcludeList, exclude_lists
from cardlane.batches.parallel import in_parallel
from cardlane.config import Project, load_project
from cardlane.errors import HostError, Status, UsageError
from cardlane.findings import print_findings
from cardlane.git import PLAIN_FILE_MODES, Change, Entry, Repository
from cardlane.pythons.requirements import ruff_config
from cardlane.quality.ruff.client import CHECKED_SUFFIXES, UnusableFileError
from cardlane.quality.ruff.fixer import SafeFixer
from cardlane.text import one_line

UNDEFINED_NAME = "F821"
GIT_SETTINGS = ("rebase.missingCommitsCheck=ignore", "rebase.updateRefs=false", "rebase.autoSquash=false")


def rebase(project: Project, onto_name: str) -> Status:
    repository = Repository(project.root)
    repository.require_top()
    repository.require_clean()
    onto, head = repository.commit_of(onto_name), repository.commit_of("HEAD")
    if (base := repository.merge_base(onto, head)) == onto:
        print("rebase: this branch has that commit already, so there is nothing to do")
        return Status.PASSED
    if merges := repository.text("rev-list", "--merges", f"{onto}..{head}").split():
        cure = f"Flatten the branch first, with `git rebase {base[:12]}`."
        raise UsageError(f"This branch holds a merge, {merges[0][:12]}, whose own changes a rebase would lose.", cure)
    own = ["--reverse", "--topo-order", "--cherry-pick", "--right-only", f"{onto}...{head}"]
    commits = repository.text("rev-list", *own).split()
    with repository.export(base) as tree:
        old_lists = exclude_lists(ruff_config(load_project(tree)))
    with repository.export(onto) as tree:
        upstream = {change.old_path: change for change in repository.changes(base, onto)}
        twins = _Twins(repository, SafeFixer(load_project(tree)), upstream, old_lists)
        todo = tree / ".git/todo"
        todo.write_text("".join(f"pick {twins.twin_of(commit)}\n" for commit in commits) or "noop\n")
        way_back = f"refs/cardlane/before-rebase/{time.strftime('%Y%m%d-%H%M%S')}-{head[:8]}"
        repository.output("update-ref", way_back, head)
        print(f"The branch as it was is saved as {way_back}.", flush=True)
        settings = [word for setting in GIT_SETTINGS for word in ("-c", setting)]
        editor = {"GIT_SEQUENCE_EDITOR": f"cp {shlex.quote(todo.as_posix())}"}
        done = repository.attempt(
            *settings, "rebase", "--interactive", "--empty=keep", "--onto", onto, base, env=editor
        )
    if done.returncode:
        return _stopped(repository, done.stderr.decode(errors="replace"))
    _warn_of_undefined_names(repository, onto)
    print(f"rebase: carried {len(commits)} commits across. To undo it: git reset --hard {way_back}")
    return Status.PASSED


class _Twins:
    def __init__(
        self,
        repository: Repository,
        tidier: SafeFixer,
        upstream: Mapping[str, Change],
        old_lists: Sequence[ExcludeList],
    ) -> None:
        self.repository, self.tidier, self.upstream = repository, tidier, upstream
        self.old_lists = old_lists
        self.suffixes = tidier.ruff.suffixes()
        self._converted = functools.cache(self._convert)

    def twin_of(self, commit: str) -> str:
        changes = [it for it in self.repository.changes(f"{commit}^", commit) if self._may_be_in_a_batch(it.old_path)]
        for change in changes:
            self._make_known(change)
        before: dict[str, tuple[str, bytes]] = {}
        after: dict[str, tuple[str, bytes]] = {}
        for change, (old, new) in zip(changes, in_parallel(self._sides, changes), strict=True):
            before |= {change.old_path: (change.before.mode, old)} if change.before and old is not None else {}
            after |= {change.path: (change.after.mode, new)} if change.after and new is not None else {}
        old_tree, tree = self.repository.write_tree(f"{commit}^", before), self.repository.write_tree(commit, after)
        if changes and old_tree == tree:
            print(f"Commit {commit[:12]} changes only what ruff undoes or has done, so it is kept empty.")
        return self._copy(commit, tree, self.repository.text("commit-tree", "-m", "converted parent", old_tree))

    def _may_be_in_a_batch(self, path: str) -> bool:
        was_excluded = any(listed.excludes(path) for listed in self.old_lists)
        return path.endswith(self.suffixes) and (was_excluded or path in self.upstream)

    def _make_known(self, change: Change) -> None:
        """ruff sorts an import of the branch's new module as first party only if it finds that module."""
        file = Path(self.tidier.ruff.root, change.path)
        if (
            change.after
            and not os.path.lexists(file)
            and not any(it.is_symlink() or it.is_file() for it in file.parents[: change.path.count("/")])
        ):
            file.parent.mkdir(parents=True, exist_ok=True)
            file.touch()

    def _sides(self, change: Change) -> Sequence[bytes | None]:
        """None leaves a side as it is. Both stay so where ruff can't work on one, or the change would be all noise."""
        try:
            return [
                self._converted(change.path, it) if it and it.mode in PLAIN_FILE_MODES else None
                for it in (change.before, change.after)
            ]
        except UnusableFileError as error:
            print(one_line(f"{change.path} is merged as it is, because ruff can't work on it: {error.finding.message}"))
            return None, None

    def _convert(self, path: str, entry: Entry) -> bytes:
        tidier = self.tidier
        if theirs := self.upstream.get(path):
            path = theirs.path
            # A batch that was made by other means may have formatted a file and left it on the exclude list.
            if not self._is_formatted(path, theirs.before) and self._is_formatted(path, theirs.after):
                tidier = tidier.ignoring_excludes()
        return tidier.converted(path, tidier.formatted(path, self.repository.read(entry)))

    def _is_formatted(self, path: str, entry: Entry | None) -> bool:
        if entry is None or entry.mode not in PLAIN_FILE_MODES:
            return False
        source = self.repository.read(entry)
        try:
            return self.tidier.ignoring_excludes().formatted(path, source) == source
        except UnusableFileError:
            return False

    def _copy(self, commit: str, tree: str, parent: str) -> str:
        """With the same author and message, byte for byte."""
        headers, _, message = self.repository.output("cat-file", "commit", commit).partition(b"\n\n")
        kept = re.findall(rb"^(?:author|committer|encoding) .*", headers, re.MULTILINE)
        twin = b"\n".join([f"tree {tree}".encode(), f"parent {parent}".encode(), *kept, b"", message])
        return self.repository.text("hash-object", "-t", "commit", "-w", "--stdin", data=twin)


def _stopped(repository: Repository, complaint: str) -> Status:
    if not (conflicts := repository.names("diff", "--name-only", "--diff-filter=U")):
        repository.attempt("rebase", "--abort")
        raise HostError(f"git could not rebase, and the branch is as it was: {complaint.strip()}")
    print(one_line(f"rebase: stopped at a real conflict in {', '.join(conflicts)}"))
    print("  To go on: edit the marked places, then `git add` the files and run `git rebase --continue`.")
    print("  To give up: `git rebase --abort` puts the branch back as it was.")
    return Status.FAILED


def _warn_of_undefined_names(repository: Repository, onto: str) -> None:
    """One side's fixes can remove an import that the other side has begun to use, and that is no conflict to git."""
    files = [it.path for it in repository.changes(onto, "HEAD") if it.after and it.path.endswith(CHECKED_SUFFIXES)]
    ruff = SafeFixer(load_project(repository.folder), [f"--select={UNDEFINED_NAME}"]).ruff
    if files and (found := ruff.check(files)):
        print("Warning: check these before you push.")
        print_findings([it.finding for it in found], "text")
