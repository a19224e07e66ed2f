"""Turn the options that `run` and `plan` share into a choice of jobs. The backend is chosen between the two steps."""

import argparse
from collections.abc import Sequence

from cardlane.config import Project
from cardlane.lanes.selection import Selection
from cardlane.runner.choose import Choice, choose_jobs, fit_to_backend, keep_shard


def choose_from_options(
    project: Project, options: argparse.Namespace, selection: Selection, pytest_args: Sequence[str]
) -> Choice:
    """Choose by lanes, paths, suites, variants and `--tests-from`."""
    suites = getattr(options, "suite", None) or ()
    return choose_jobs(project, options.lanes, options.tests_from, selection, suites, pytest_args, options.variant)


def narrow_from_options(
    choice: Choice, project: Project, options: argparse.Namespace, backend: str, pytest_args: Sequence[str]
) -> Choice:
    """Keep what is to run on this backend, and in this shard."""
    choice = fit_to_backend(choice, backend, project.root)
    return keep_shard(choice, options.shard, project.root)
