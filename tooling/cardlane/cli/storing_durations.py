"""Carry out `--store-durations`, which `run` and `report` share."""

from collections.abc import Sequence

from cardlane.config import Project
from cardlane.lanes.durations import FILE_NAME
from cardlane.phrases import counted
from cardlane.report.console import Console
from cardlane.results.run import RunResult
from cardlane.store.durations import store_durations


def store_and_tell(
    project: Project, runs: Sequence[RunResult], console: Console, *, lets_virtual_replace: bool
) -> None:
    """Write the runs' times to the project's durations file, and say what was stored."""
    outcome = store_durations(project, runs, lets_virtual_replace=lets_virtual_replace)
    total = sum(job.plan.cards > 0 for run in runs for job in run.all_jobs)
    console.say(
        f"Stored the durations of {outcome.stored} of {total} jobs. "
        "A job that failed, or that ran only some of its tests, has no duration."
    )
    if not outcome.virtual_over_known:
        return
    jobs = counted(outcome.virtual_over_known, "job")
    if lets_virtual_replace:
        console.say(f"Warning: in {FILE_NAME}, times from the virtual backend have replaced those of {jobs}.")
    else:
        console.say(
            f"The times of {jobs} on the virtual backend are not stored: {FILE_NAME} has times for those files, "
            "which may be from real cards. To replace them, delete those entries first."
        )
