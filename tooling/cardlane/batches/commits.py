"""Commit a converted batch: first its formatting, and then its fixes.

The commits are built outside the work tree, which then moves to them in one step. So a failure or an interrupt before
that step has nothing to undo, and no commit hook sees the half-converted state between the two commits.
"""

import contextlib
import os
from collections.abc import Iterator, Mapping, Sequence

from cardlane.batches.conversion import Conversion, Converter
from cardlane.batches.owners import keeping_git_folder_owner
from cardlane.errors import HostError, UsageError
from cardlane.files import FileEdit, editing_files
from cardlane.git import Change, Repository, error_text
from cardlane.phrases import name_some
from cardlane.processes.signals import Interrupts
from cardlane.processes.write_step import run_write_step

NOT_MOVED_MESSAGE = "git could not move to the batch's commits, so nothing was changed"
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
    format_message = _fill_message(FORMAT_MESSAGE, paths) + trailer
    fix_message = _fill_message(FIX_MESSAGE, paths) + trailer

    def write(interrupts: Interrupts) -> str:
        with keeping_git_folder_owner(repository):
            with interrupts.allowed():
                tip = _create_commit(converter, converter.head, formatted_files, format_message)
                if fixed_files:
                    tip = _create_commit(converter, tip, fixed_files, fix_message)
            _fast_forward(repository, converter.head, tip)
        return tip

    tip = run_write_step(write, needs_terminal=repository.signs_commits())
    print(repository.text("log", "--reverse", "--format=commit %h", f"{converter.head}..{tip}"))


def _read_committer(repository: Repository) -> str:
    """Return `NAME <EMAIL>`, without the time that git adds."""
    identity = repository.text("var", "GIT_COMMITTER_IDENT")
    return identity[: identity.rindex(">") + 1]


def _fill_message(template: str, paths: Sequence[str]) -> str:
    listing = "\n".join(f"- {path}" for path in paths)
    return template.format(title=name_some(paths, 1), listing=listing)


def _create_commit(converter: Converter, parent: str, contents: Mapping[str, bytes], message: str) -> str:
    """Store a commit that gives some files a new content, and return its hash. No branch moves."""
    repository = converter.repository
    files = {path: (converter.head_files[path].mode, content) for path, content in contents.items()}
    tree = repository.write_tree(parent, files)
    args = ["commit-tree"]
    # Unlike `git commit`, `commit-tree` doesn't read this setting itself.
    if repository.signs_commits():
        args.append("-S")
    return repository.text(*args, "-p", parent, tree, data=os.fsencode(message))


def _fast_forward(repository: Repository, head: str, tip: str) -> None:
    """Move the work tree, the index and the branch from `head` to `tip`. If one of them fails, put all back.

    git doesn't write the files. It would lose their owners and modes, and a full disk would leave half of one.
    """
    changes = repository.changes(head, tip)
    paths = [change.path for change in changes]
    new_contents = repository.read_as_checked_out(tip, paths)
    edits = []
    for path in paths:
        file = repository.folder / path
        edits.append(FileEdit(file, file.read_bytes(), new_contents[path]))
    # The conversion took a while, and the user may have gone on working.
    repository.require_clean()
    if repository.commit_of("HEAD") != head:
        raise UsageError("HEAD moved while the batch was converted, so nothing was changed.", "Run the command again.")

    # As with git, another hard link keeps the old content. It may be a file that stays excluded.
    with editing_files(edits, keep_hard_links=False), _staging(repository.without_hooks(), changes):
        options = ["--quiet", "--ff-only", "--no-squash", "--no-verify-signatures"]
        merge = repository.with_settings("merge.autoStash=false").attempt("merge", *options, tip)
        # git's exit status doesn't decide: it may have been killed in a `post-merge` hook, when the branch had moved.
        if repository.commit_of("HEAD") == head:
            raise HostError(f"{NOT_MOVED_MESSAGE}: {error_text(merge)}")


@contextlib.contextmanager
def _staging(repository: Repository, changes: Sequence[Change]) -> Iterator[None]:
    """Put changes into the index, and take them out again if the block fails."""
    try:
        repository.stage({change.path: change.after for change in changes if change.after})
    except HostError as error:
        raise HostError(f"{NOT_MOVED_MESSAGE}: {error}") from None
    try:
        # Only with the files' times in the index do git's low-level commands see that they are clean.
        repository.attempt("update-index", "-q", "--refresh")
        yield
    except BaseException:
        repository.stage({change.path: change.before for change in changes if change.before})
        raise
