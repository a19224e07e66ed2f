"""Convert one batch, as two commits.

They are built beside the work tree, which then moves to them in one step. So a failure or an interrupt before that step
has nothing to undo, and no commit hook sees the half-converted state between the two.
"""

import contextlib
import os
import signal
import subprocess
from collections.abc import Iterator, Mapping, Sequence

from cardlane.batches.config_edit import with_entries_replaced
from cardlane.batches.conversion import Conversion, ExcludedFiles
from cardlane.batches.excludes import FILE_FINDING_KEYS
from cardlane.config import Project
from cardlane.errors import HostError, Status, UsageError
from cardlane.findings import print_findings
from cardlane.git import Repository
from cardlane.lanes.patterns import covers_file
from cardlane.text import one_line

Changes = dict[tuple[str, ...], dict[str, list[str]]]

FORMAT_BODY = "Take these paths off ruff's exclude list and run its formatter, nothing else:"
FIX_BODY = (
    "Apply ruff's safe fixes, and mark the imports that are there for their side\neffects so that ruff keeps them:"
)


def apply(project: Project, paths: Sequence[str], *, dry_run: bool, signoff: bool) -> Status:
    backlog = ExcludedFiles(project)
    backlog.repository.require_clean()
    conversions, unusable = backlog.convert(_files_of(backlog, paths))
    if not conversions:
        print_findings(unusable)
        print("batch: none of these files can be converted until a person mends it")
        return Status.FAILED
    converted = {it.path for it in conversions}
    changes = {it.key: edits for it in backlog.lists if (edits := it.replacements(backlog.files, converted))}
    _check_with_ruff(backlog, changes, converted)
    for entry, parts in (item for edits in changes.values() for item in edits.items()):
        print(one_line(f"exclude: {entry} " + (f"becomes {', '.join(parts)}" if parts else "goes")))
    if not dry_run:
        _commit(backlog, paths, changes, conversions, signoff)
    if leftovers := [*unusable, *(finding for it in conversions for finding in it.findings)]:
        print("These need a person:")
        print_findings(leftovers)
    counts = f"{len(conversions)} files, {sum(it.changed_lines() for it in conversions)} changed lines"
    stay = f"; {len(unusable)} files stay excluded" if unusable else ""
    print(
        f"batch: {'would convert' if dry_run else 'converted'} {counts}; {len(leftovers)} findings need a person{stay}"
    )
    return Status.PASSED


def _files_of(backlog: ExcludedFiles, paths: Sequence[str]) -> list[str]:
    for path in paths:
        if not any(covers_file(path, file) for file in backlog.excluded):
            is_known = any(covers_file(path, file) for file in backlog.entries)
            cause = f"holds no file that {backlog.config.file.name} excludes from ruff" if is_known else "is not in git"
            raise UsageError(f"{path} {cause}.", "`cardlane batch plan` shows what is left.")
    files = [file for file in backlog.excluded if any(covers_file(path, file) for path in paths)]
    for file in backlog.repository.untracked():
        if file.endswith(".py") and any(covers_file(path, file) for path in paths):
            raise UsageError(
                f"The work tree is dirty: {file} is in the batch and not in git.", "Commit or move it first."
            )
    touched = {*files, backlog.config.file.name}
    for flag, _, file in (line.partition(" ") for line in backlog.repository.names("ls-files", "-v")):
        if flag != "H" and file in touched:
            cure = "Clear that with `git update-index --no-assume-unchanged`, or `--no-skip-worktree`."
            raise UsageError(f"The work tree may be dirty: git has been told to overlook changes to {file}.", cure)
    if backlog.config.file.name not in backlog.entries:
        raise UsageError(f"The work tree is dirty: {backlog.config.file.name} is not in git.", "Commit it first.")
    return files


def _check_with_ruff(backlog: ExcludedFiles, changes: Changes, converted: set[str]) -> None:
    """Our reading of the globs is held against ruff's own, before anything depends on it."""
    before, after = {}, {}
    for listed in backlog.lists:
        if listed.key in FILE_FINDING_KEYS and listed.entries:
            edits = changes.get(listed.key, {})
            before[listed.key[0]] = listed.entries
            after[listed.key[0]] = [part for entry in listed.entries for part in edits.get(entry, [entry])]
    ruff = backlog.tidier.ruff
    if strays := sorted((ruff.files(after) - ruff.files(before) - converted).intersection(backlog.files)):
        raise UsageError(
            f"Splitting the exclude list would also expose {strays[0]} to ruff.", "Split its entry by hand first."
        )


def _commit(
    backlog: ExcludedFiles, paths: Sequence[str], changes: Changes, conversions: Sequence[Conversion], signoff: bool
) -> None:
    repository, config = backlog.repository, backlog.config
    lists = {(*config.table_path, *key): edits for key, edits in changes.items()}
    new_config = with_entries_replaced(repository.read(backlog.entries[config.file.name]), lists)
    formatted = {
        config.file.name: new_config,
        **{it.path: it.formatted for it in conversions if it.formatted != it.original},
    }
    fixed = {it.path: it.finished for it in conversions if it.finished != it.formatted}
    what = paths[0] + (f" and {len(paths) - 1} more" if paths[1:] else "")
    listing = "".join(f"\n- {path}" for path in paths)
    signer = repository.text("var", "GIT_COMMITTER_IDENT").rpartition(">")[0]
    trailer = f"\n\nSigned-off-by: {signer}>" if signoff else ""
    tip = _new_commit(
        backlog, backlog.head, formatted, f"Format {what} with ruff\n\n{FORMAT_BODY}\n{listing}{trailer}\n"
    )
    if fixed:
        tip = _new_commit(backlog, tip, fixed, f"Apply ruff's fixes to {what}\n\n{FIX_BODY}\n{listing}{trailer}\n")
    _move_to(repository, backlog.head, tip)
    print(repository.text("log", "--reverse", "--format=commit %h", f"{backlog.head}..{tip}"))


def _new_commit(backlog: ExcludedFiles, parent: str, contents: Mapping[str, bytes], message: str) -> str:
    repository = backlog.repository
    tree = repository.write_tree(parent, {path: (backlog.entries[path].mode, data) for path, data in contents.items()})
    is_signed = repository.attempt("config", "--type=bool", "commit.gpgSign").stdout.strip() == b"true"
    return repository.text("commit-tree", *["-S"] * is_signed, "-p", parent, tree, data=os.fsencode(message))


def _move_to(repository: Repository, head: str, tip: str) -> None:
    # The conversion took a while, and the user may have gone on working.
    repository.require_clean()
    if repository.commit_of("HEAD") != head:
        raise UsageError("HEAD moved while the batch was converted, so nothing was changed.", "Run it again.")
    with _signals_ignored():
        command = ["git", "merge", "--quiet", "--ff-only", "--no-verify-signatures", tip]
        done = subprocess.run(command, cwd=repository.folder, capture_output=True, errors="replace", check=False)
        if done.returncode:
            # The batch's files were clean, so this undoes only what the merge wrote.
            files = os.fsencode("\0".join(change.path for change in repository.changes(head, tip)))
            from_stdin = ["--pathspec-from-file=-", "--pathspec-file-nul"]
            repository.attempt("--literal-pathspecs", "checkout", "--quiet", head, *from_stdin, data=files)
            raise HostError(f"git could not move to the batch's commits, so nothing was changed: {done.stderr.strip()}")


@contextlib.contextmanager
def _signals_ignored() -> Iterator[None]:
    """git inherits this, so that it can't be stopped between two files."""
    before = {number: signal.signal(number, signal.SIG_IGN) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
