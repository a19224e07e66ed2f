"""Give each job the number of cards that its tests or its variant's file ask for. No test is imported for this.

    sizer.py   sizes one job at a time, with the readers of `checks`
    split.py   makes one job for each size that a file's tests declare
    survey.py  tells `init` what a project's tests declare
    files.py   the list of files that the readers see

`runner` calls this package right after `lanes` has made the jobs. docs/sizing.md has the rules.
"""

from collections.abc import Sequence

from cardlane.config import Project
from cardlane.lanes import Job


def size_jobs(project: Project, jobs: Sequence[Job]) -> list[Job]:
    """Return the jobs with their sizes. A job of a lane with `cards = "auto"` may become several jobs."""
    unsized = [job for job in jobs if _needs_sizing(job)]
    if not unsized:
        return list(jobs)
    # Imported late: the readers take long to import, and most lanes need none of them.
    from cardlane.sizing.sizer import Sizer

    sizer = Sizer(project, unsized)
    sized = []
    for job in jobs:
        if _needs_sizing(job):
            sized += sizer.size(job)
        else:
            sized.append(job)
    return sized


def _needs_sizing(job: Job) -> bool:
    if job.is_suite or job.skip_reason is not None:
        return False
    if job.variant and job.variant.file and job.variant.cards is None:
        return True
    return job.lane.auto_cards
