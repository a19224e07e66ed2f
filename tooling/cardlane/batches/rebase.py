"""Rebase a branch across a batch.

`commit_converter` makes a copy of each commit, which makes the same change between fixed and formatted files. git's
own rebase picks those copies. So a real conflict leaves an ordinary rebase, which git can continue or abort.
"""

import shlex
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path

from cardlane.batches.commit_converter import CommitConverter
from cardlane.batches.excludes import read_exclude_lists
from cardlane.config import Project, load_project
from cardlane.errors import HostError, Status, UsageError
from cardlane.findings import print_findings
from cardlane.git import Repository, error_text
from cardlane.pythons.requirements import ruff_config
from cardlane.quality.ruff.client import CHECKED_SUFFIXES, Ruff, find_ruff
from cardlane.quality.ruff.fixer import SafeFixer
from cardlane.text import one_line

UNDEFINED_NAME_RULE = "F821"
# The user's own values of these settings would make git refuse or change the list of commits to pick.
GIT_SETTINGS = ("rebase.missingCommitsCheck=ignore", "rebase.updateRefs=false", "rebase.autoSquash=false")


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
    with repository.export(onto) as onto_root:
        fixer = SafeFixer(load_project(onto_root))
        converter = CommitConverter(repository, fixer, repository.changes(base, onto), old_exclude_lists)
        todo_file = onto_root / ".git/todo"
        _write_todo_file(todo_file, [converter.convert(commit) for commit in commits])
        backup_ref = _save_branch(repository, head)
        process = _run_git_rebase(repository, base, onto, todo_file)

    if process.returncode != 0:
        return _handle_stop(repository, error_text(process))
    _warn_of_undefined_names(repository, onto)
    print(f"rebase: moved {len(commits)} commits across the batch. To undo this: git reset --hard {backup_ref}")
    return Status.PASSED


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


def _save_branch(repository: Repository, head: str) -> str:
    """Make a ref that points to the branch as it is now, and return the ref's name."""
    backup_ref = f"refs/cardlane/before-rebase/{time.strftime('%Y%m%d-%H%M%S')}-{head[:8]}"
    repository.output("update-ref", backup_ref, head)
    print(f"The old branch is saved as {backup_ref}.", flush=True)
    return backup_ref


def _run_git_rebase(
    repository: Repository, base: str, onto: str, todo_file: Path
) -> subprocess.CompletedProcess[bytes]:
    """Run an interactive rebase, with an editor that replaces git's list of commits with the given file."""
    args = []
    for setting in GIT_SETTINGS:
        args += ["-c", setting]
    args += ["rebase", "--interactive", "--empty=keep", "--onto", onto, base]
    editor = f"cp {shlex.quote(todo_file.as_posix())}"
    return repository.attempt(*args, env={"GIT_SEQUENCE_EDITOR": editor})


def _handle_stop(repository: Repository, git_error: str) -> Status:
    """Leave a conflict to the user. After any other failure, abort the rebase."""
    conflicts = repository.names("diff", "--name-only", "--diff-filter=U")
    if not conflicts:
        repository.attempt("rebase", "--abort")
        raise HostError(f"git could not rebase, and the branch is unchanged: {git_error}")
    print(one_line(f"rebase: stopped at a real conflict in {', '.join(conflicts)}"))
    print("  To continue: edit the marked places, then `git add` the files and run `git rebase --continue`.")
    print("  To cancel: `git rebase --abort` restores the old branch.")
    return Status.FAILED


def _warn_of_undefined_names(repository: Repository, onto: str) -> None:
    """Warn where one side's fixes removed an import that the other side has begun to use. git sees no conflict."""
    files = []
    for change in repository.changes(onto, "HEAD"):
        if change.after is not None and change.path.endswith(CHECKED_SUFFIXES):
            files.append(change.path)
    if not files:
        return
    # The rebase may have changed the config, and with it the version of ruff.
    project = load_project(repository.folder)
    ruff = Ruff(find_ruff(project), project.root, [f"--select={UNDEFINED_NAME_RULE}"])
    findings = [diagnostic.finding for diagnostic in ruff.check(files)]
    if findings:
        print("Warning: check these before you push.")
        print_findings(findings, "text")
