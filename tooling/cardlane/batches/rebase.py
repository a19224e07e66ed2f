"""Rebase a branch across a batch.

`commit_converter` makes a copy of each commit, which makes the same change between fixed and formatted files. git's
own rebase picks those copies. So a real conflict leaves an ordinary rebase, which git can continue or abort.
"""

import functools
import shlex
import subprocess
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from cardlane.batches.commit_converter import CommitConverter
from cardlane.batches.excludes import read_exclude_lists
from cardlane.batches.owners import keeping_git_folder_owner, keeping_work_tree_owners
from cardlane.batches.rebase_undo import RebaseUndo
from cardlane.config import Project, load_project
from cardlane.errors import HostError, Status, UsageError
from cardlane.findings import print_findings
from cardlane.git import Repository, error_text
from cardlane.processes.signals import Interrupts
from cardlane.processes.write_step import run_write_step
from cardlane.pythons.requirements import ruff_config
from cardlane.quality.ruff.answers import require_recent_ruff
from cardlane.quality.ruff.client import CHECKED_SUFFIXES, Ruff
from cardlane.quality.ruff.fixer import SafeFixer
from cardlane.text import one_line

UNDEFINED_NAME_RULE = "F821"
# The user's own values of these settings would make git refuse or change the list of commits, or hide a conflict.
GIT_SETTINGS = (
    "rebase.missingCommitsCheck=ignore",
    "rebase.updateRefs=false",
    "rebase.autoSquash=false",
    "rerere.autoUpdate=false",
)


def rebase_across_batch(project: Project, onto_revision: str) -> Status:
    """Rebase the current branch onto a revision that contains a batch."""
    repository = Repository(project.root)
    repository.require_top()
    repository.require_clean()
    onto = repository.commit_of(onto_revision)
    head = repository.commit_of("HEAD")
    base = repository.merge_base(onto, head)
    if base == onto:
        print("rebase: this branch has that commit already, so there is nothing to do")
        return Status.PASSED
    _require_no_merge(repository, base, onto, head)
    commits = _list_own_commits(repository, onto, head)

    with repository.export(base) as base_root:
        old_exclude_lists = read_exclude_lists(ruff_config(load_project(base_root)))
    backup_ref = f"refs/cardlane/before-rebase/{time.strftime('%Y%m%d-%H%M%S')}-{head[:8]}"
    with repository.export(onto) as onto_root:
        fixer = SafeFixer(load_project(onto_root)).with_all_commands()
        require_recent_ruff(fixer.ruff)
        converter = CommitConverter(repository, fixer, repository.changes(base, onto), old_exclude_lists)
        rebase = _Rebase(repository, head, base, onto, commits, backup_ref, todo_file=onto_root / ".git/todo")
        write = functools.partial(rebase.run, converter)
        conflicts = run_write_step(write, needs_terminal=repository.signs_commits())

    print(f"The old branch is saved as {backup_ref}.")
    if conflicts:
        print(one_line(f"rebase: stopped at a real conflict in {', '.join(conflicts)}"))
        print("  To continue: edit the marked places, then `git add` the files and run `git rebase --continue`.")
        print("  To cancel: `git rebase --abort` restores the old branch.")
        return Status.FAILED
    _print_warnings(repository, onto)
    print(f"rebase: moved {len(commits)} commits across the batch. To undo this: git reset --hard {backup_ref}")
    return Status.PASSED


@dataclass(frozen=True)
class _Rebase:
    """The part of a rebase that writes to the repository."""

    repository: Repository
    head: str
    base: str
    onto: str
    commits: Sequence[str]
    backup_ref: str
    todo_file: Path

    def run(self, converter: CommitConverter, interrupts: Interrupts) -> list[str]:
        """Convert the commits and rebase them. Return the files with conflicts, which are left to the user."""
        with keeping_git_folder_owner(self.repository):
            with interrupts.allowed():
                _write_todo_file(self.todo_file, [converter.convert(commit) for commit in self.commits])
                undo = RebaseUndo(self.repository, self.onto, self.commits)
                self._require_unchanged()
            with keeping_work_tree_owners(self.repository):
                return self._rebase_or_undo(undo)

    def _require_unchanged(self) -> None:
        """The conversion took a while, and the user may have gone on working."""
        self.repository.require_clean()
        if self.repository.commit_of("HEAD") != self.head:
            cause = "HEAD moved while the commits were converted, so nothing was changed."
            raise UsageError(cause, "Run the command again.")

    def _rebase_or_undo(self, undo: RebaseUndo) -> list[str]:
        repository = self.repository.without_hooks()
        with undo.reserving_space():
            repository.output("update-ref", self.backup_ref, self.head)
            process = self._run_git_rebase()
        if process.returncode == 0:
            return []
        unmerged_entries = repository.names("ls-files", "--unmerged")
        if unmerged_entries:
            return list(dict.fromkeys(entry.partition("\t")[2] for entry in unmerged_entries))
        if not undo.undo():
            raise HostError(
                f"git could not finish the rebase, and the checkout isn't as it was: {error_text(process)}",
                f"See `git status`. The old branch is saved as {self.backup_ref}.",
            )
        repository.attempt("update-ref", "-d", self.backup_ref)
        raise HostError(f"git could not rebase, and the branch is unchanged: {error_text(process)}")

    def _run_git_rebase(self) -> subprocess.CompletedProcess[bytes]:
        """Run an interactive rebase, with an editor that replaces git's list of commits with ours."""
        editor = f"cp {shlex.quote(self.todo_file.as_posix())}"
        args = ["rebase", "--interactive", "--empty=keep", "--onto", self.onto, self.base]
        return self.repository.with_settings(*GIT_SETTINGS).attempt(*args, env={"GIT_SEQUENCE_EDITOR": editor})


def _require_no_merge(repository: Repository, base: str, onto: str, head: str) -> None:
    merges = repository.text("rev-list", "--merges", f"{onto}..{head}").split()
    if merges:
        raise UsageError(
            f"This branch contains a merge commit, {merges[0][:12]}. A rebase would lose the changes made in it.",
            f"Remove the merge commits first, with `git rebase {base[:12]}`.",
        )


def _list_own_commits(repository: Repository, onto: str, head: str) -> list[str]:
    """List the branch's commits, the oldest first, without those whose change `onto` has already."""
    options = ["--reverse", "--topo-order", "--cherry-pick", "--right-only"]
    return repository.text("rev-list", *options, f"{onto}...{head}").split()


def _write_todo_file(file: Path, commits: Sequence[str]) -> None:
    if commits:
        file.write_text("".join(f"pick {commit}\n" for commit in commits))
    else:
        # An empty list would make git abort the rebase.
        file.write_text("noop\n")


def _print_warnings(repository: Repository, onto: str) -> None:
    """Warn of the imports that were left for a person, and of undefined names.

    A name is undefined where one side's fixes removed an import that the other side has begun to use.
    """
    files = []
    for change in repository.changes(onto, "HEAD"):
        if change.after is not None and change.after.is_plain_file and change.path.endswith(CHECKED_SUFFIXES):
            files.append(change.path)
    if not files:
        return
    # The rebase may have changed the config, and with it the version of ruff.
    project = load_project(repository.folder)
    fixer = SafeFixer(project).with_all_commands()
    ruff = Ruff(fixer.ruff.program, project.root, [f"--select={UNDEFINED_NAME_RULE}"])
    findings = [diagnostic.finding for diagnostic in ruff.check(files)]
    for path in {diagnostic.finding.path for diagnostic in fixer.ruff.check(files) if diagnostic.has_safe_fix}:
        findings += fixer.find_left_imports(path, (project.root / path).read_bytes())
    if findings:
        print("Warning: check these before you push.")
        print_findings(findings, "text")
