"""Commit a converted batch: first its formatting, and then its fixes.

The commits are built outside the work tree, which then moves to them in one step. So a failure or an interrupt before
that step has nothing to undo, and no commit hook sees the half-converted state between the two commits.
"""

import contextlib
import os
import signal
from collections.abc import Iterator, Mapping, Sequence

from cardlane.batches.conversion import Conversion, Converter
from cardlane.errors import HostError, UsageError
from cardlane.git import Repository, error_text

FORMAT_MESSAGE = """\
Format {title} with ruff

Take these paths off ruff's exclude list and run its formatter, nothing else:

{listing}
"""
FIX_MESSAGE = """\
Apply ruff's fixes to {title}

Apply ruff's safe fixes, and mark the imports that are there for their side
effects so that ruff keeps them:

{listing}
"""


def commit_batch(
    converter: Converter, paths: Sequence[str], new_config: bytes, conversions: Sequence[Conversion], *, signoff: bool
) -> None:
    """Make the batch's commits, and move the current branch to them. Without fixes, there is only one commit."""
    formatted_files = {converter.config.file.name: new_config}
    fixed_files = {}
    for conversion in conversions:
        if conversion.formatted != conversion.original:
            formatted_files[conversion.path] = conversion.formatted
        if conversion.finished != conversion.formatted:
            fixed_files[conversion.path] = conversion.finished

    repository = converter.repository
    trailer = ""
    if signoff:
        trailer = f"\nSigned-off-by: {_read_committer(repository)}\n"
    tip = _create_commit(converter, converter.head, formatted_files, _fill_message(FORMAT_MESSAGE, paths) + trailer)
    if fixed_files:
        tip = _create_commit(converter, tip, fixed_files, _fill_message(FIX_MESSAGE, paths) + trailer)
    _fast_forward(repository, converter.head, tip)
    print(repository.text("log", "--reverse", "--format=commit %h", f"{converter.head}..{tip}"))


def _read_committer(repository: Repository) -> str:
    """Return `NAME <EMAIL>`, without the time that git adds."""
    identity = repository.text("var", "GIT_COMMITTER_IDENT")
    return identity[: identity.rindex(">") + 1]


def _fill_message(template: str, paths: Sequence[str]) -> str:
    title = paths[0]
    if len(paths) > 1:
        title += f" and {len(paths) - 1} more"
    listing = "\n".join(f"- {path}" for path in paths)
    return template.format(title=title, listing=listing)


def _create_commit(converter: Converter, parent: str, contents: Mapping[str, bytes], message: str) -> str:
    """Store a commit that gives some files a new content, and return its hash. No branch moves."""
    repository = converter.repository
    files = {path: (converter.head_files[path].mode, content) for path, content in contents.items()}
    tree = repository.write_tree(parent, files)
    args = ["commit-tree"]
    # Unlike `git commit`, `commit-tree` doesn't read this setting itself.
    signing = repository.attempt("config", "--type=bool", "commit.gpgSign")
    if signing.stdout.strip() == b"true":
        args.append("-S")
    return repository.text(*args, "-p", parent, tree, data=os.fsencode(message))


def _fast_forward(repository: Repository, head: str, tip: str) -> None:
    """Move the branch and the work tree from `head` to `tip`. If git fails, put the files back."""
    # The conversion took a while, and the user may have gone on working.
    repository.require_clean()
    if repository.commit_of("HEAD") != head:
        raise UsageError("HEAD moved while the batch was converted, so nothing was changed.", "Run the command again.")
    with _ignore_interrupts():
        merge = repository.attempt("merge", "--quiet", "--ff-only", "--no-verify-signatures", tip)
        if merge.returncode != 0:
            # The batch's files were clean, so this undoes only what the merge wrote.
            _restore_files(repository, head, [change.path for change in repository.changes(head, tip)])
            raise HostError(f"git could not move to the batch's commits, so nothing was changed: {error_text(merge)}")


def _restore_files(repository: Repository, commit: str, paths: Sequence[str]) -> None:
    path_list = os.fsencode("\0".join(paths))
    from_stdin = ["--pathspec-from-file=-", "--pathspec-file-nul"]
    repository.attempt("--literal-pathspecs", "checkout", "--quiet", commit, *from_stdin, data=path_list)


@contextlib.contextmanager
def _ignore_interrupts() -> Iterator[None]:
    """Ignore SIGINT and SIGTERM. git inherits that, so it can't be stopped between two files."""
    old_handlers = {}
    for number in (signal.SIGINT, signal.SIGTERM):
        old_handlers[number] = signal.signal(number, signal.SIG_IGN)
    try:
        yield
    finally:
        for number, handler in old_handlers.items():
            signal.signal(number, handler)
