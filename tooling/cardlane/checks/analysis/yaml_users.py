"""Tell how much a literal port or device id in a YAML file matters, going by the jobs that use the file."""

from typing import Literal

from cardlane.checks.analysis.hosts import MOST_CARDS_IN_A_HOST
from cardlane.checks.analysis.lane_sizes import LaneSizes
from cardlane.checks.context import CheckContext
from cardlane.checks.files import folders_above, join_path
from cardlane.lanes import Job


def find_severity(context: CheckContext, path: str) -> Literal["error", "warning"] | None:
    """Return the severity of a finding in this file, or None if no job that shares its host uses the file."""
    jobs = [job for job in context.layout.all_jobs if _is_given_file(job, path)]
    if not jobs:
        # A lane's test may read a file beside it, or in a folder beside its own.
        nearby = list(folders_above(path))[:2]
        if any(folder in nearby for file in context.layout.jobs for folder in folders_above(file)):
            return "warning"
        return None
    sizes = LaneSizes(context)
    if all(job.exclusive or sizes.find_limit_of_job(job).cards >= MOST_CARDS_IN_A_HOST for job in jobs):
        return None
    return "error"


def _is_given_file(job: Job, path: str) -> bool:
    if job.variant and job.variant.file:
        return job.variant.file == path
    return any(f"/{path}".endswith(f"/{join_path('.', value)}") for value in job.lane.env.values())
