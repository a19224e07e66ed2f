"""Turn the options that `run` and `plan` share into a choice of jobs. The backend is chosen between the two steps."""

import argparse
import dataclasses
from collections.abc import Sequence

from cardlane.config import Project
from cardlane.errors import UsageError
from cardlane.lanes.selection import Selection
from cardlane.runner.choose import Choice, choose_jobs, fit_to_backend, keep_shard
from cardlane.runner.matrix_row import choose_row, decode_row, make_paths_absolute

# The options that choose tests, by their names in the parsed options.
CHOOSING_OPTIONS = {
    "lanes": "a lane or a path",
    "variant": "--variant",
    "suite": "--suite",
    "tests_from": "--tests-from",
    "shard": "--shard",
    "since": "--since",
    "coverage_from": "--coverage-from",
}
# The options whose files and folders are the command's own, and so are no change to the project.
OWN_FILE_OPTIONS = ("out", "resume", "tests_from", "github_output")


def take_row(project: Project, options: argparse.Namespace, tool_args: Sequence[str]) -> Sequence[str]:
    """Return the words for pytest. With `--row` they are the row's, and its label and backend go into the options."""
    if options.row is None:
        return tool_args
    given = [words for name, words in CHOOSING_OPTIONS.items() if getattr(options, name, None)]
    if tool_args:
        given.append("words after `--`")
    if given:
        raise UsageError(
            f"A row has its own selection, so --row can't go with {given[0]}.", "Give that to `cardlane plan`."
        )
    row = decode_row(options.row)
    if row.lane is not None and options.backend not in (None, row.backend):
        raise UsageError(
            f"The row was planned for the {row.backend} backend.",
            f"Give --backend {options.backend} to `cardlane plan` too.",
        )
    options.backend = row.backend
    if row.label is not None:
        if getattr(options, "label", None) not in (None, row.label):
            raise UsageError(f"The row has the label {row.label!r}, so it takes no other --label.")
        options.label = row.label
    return make_paths_absolute(row.pytest_args, project.root)


def choose_from_options(
    project: Project, options: argparse.Namespace, selection: Selection, pytest_args: Sequence[str]
) -> Choice:
    """Choose by lanes, paths, suites, variants and `--tests-from`, or take the jobs of `--row`."""
    _check_options(options)
    if options.row is not None:
        return choose_row(project, decode_row(options.row))
    suites = getattr(options, "suite", None) or ()
    selection = dataclasses.replace(selection, allows_stale=options.allow_stale)
    return choose_jobs(project, options.lanes, options.tests_from, selection, suites, pytest_args, options.variant)


def narrow_from_options(
    choice: Choice, project: Project, options: argparse.Namespace, backend: str, pytest_args: Sequence[str]
) -> Choice:
    """Keep what is to run on this backend, what a change can affect, and what is in this shard."""
    if options.row is not None:
        # The plan has done all this.
        return choice
    choice = fit_to_backend(choice, backend, project.root)
    if options.since:
        choice = _keep_affected(choice, project, options, backend, pytest_args)
    return keep_shard(choice, options.shard, project.root)


def _keep_affected(
    choice: Choice, project: Project, options: argparse.Namespace, backend: str, pytest_args: Sequence[str]
) -> Choice:
    # Imported late: most calls compare no code.
    from cardlane.runner.affected import keep_affected

    named_paths = [getattr(options, name, None) for name in OWN_FILE_OPTIONS]
    return keep_affected(
        choice,
        project,
        since=options.since,
        folders=[folder.absolute() for folder in options.coverage_from],
        backend=backend,
        trusts_virtual=options.trust_virtual,
        pytest_args=pytest_args,
        own_files=[path.absolute() for path in named_paths if path is not None],
    )


def _check_options(options: argparse.Namespace) -> None:
    if options.since is not None and not options.coverage_from:
        raise UsageError("--since needs --coverage-from DIR.", "Name the folder of an earlier run with --coverage.")
    if options.coverage_from and not options.since:
        raise UsageError("--coverage-from needs --since REV.", "Name the revision that your changes start from.")
    if options.trust_virtual and not options.since:
        raise UsageError("--trust-virtual is for --since and --coverage-from.")
    if options.allow_stale and options.tests_from is None:
        raise UsageError("--allow-stale is for --tests-from.")
