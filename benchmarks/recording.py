"""A record of vllm-ascend's pull-request tests on the virtual device, for the benchmarks of `--since`."""

import sys
from dataclasses import dataclass
from pathlib import Path

from adopted import COMMIT, LOOPBACK_ONLY, adopt
from cardlane.config import Project, load_project
from cardlane.impact.record import RECORD_SUFFIX, Record, read_record
from cardlane.lanes import Job
from cardlane.lanes.durations import estimates, read_durations
from cardlane.lanes.selection import Selection
from cardlane.runner.choose import choose_jobs, fit_to_backend
from clones import CARDLANE, Copy

LANES = ("ut-1card", "ut-2cards", "1card", "2cards", "4cards")
COMMITTER = ("-c", "user.name=benchmark", "-c", "user.email=benchmark@localhost")


@dataclass(frozen=True)
class Recording:
    copy: Copy
    project: Project
    # The folder of the runs.
    runs: Path
    # The jobs that have passed on the virtual device, with their records.
    jobs: list[tuple[Job, Record]]

    def weigh_jobs(self) -> dict[str, float]:
        """Return the card-seconds of each job by its key, from the times that its CI has measured on real cards."""
        jobs = [job for job, _ in self.jobs]
        seconds = estimates(jobs, read_durations(self.project.root), {})
        return {job.key: job_seconds * job.lane.cards for job, job_seconds in zip(jobs, seconds, strict=True)}


def record(clone: str, folder: Path) -> Recording:
    """Adopt the project and run each lane with coverage. A lane whose run is in the folder already isn't run again."""
    copy = adopt(clone, COMMIT, folder / "checkout")
    copy.run("git", "add", "--all")
    copy.attempt("git", *COMMITTER, "commit", "--no-verify", "--message", "Adopt cardlane")
    runs = folder / "runs"
    for lane in LANES:
        if not (runs / lane).exists():
            copy.attempt(
                LOOPBACK_ONLY, *CARDLANE, "run", lane, "--backend=virtual", "--coverage", f"--out={runs / lane}"
            )

    project = load_project(copy.folder)
    records = {(found.group, found.file): found for found in map(read_record, runs.glob(f"*/*/*{RECORD_SUFFIX}"))}
    choice = fit_to_backend(choose_jobs(project, LANES, None, Selection()), "virtual", project.root)
    jobs = []
    for job in choice.jobs:
        if not job.starts_process:
            continue
        job_record = records.get((job.group, job.file))
        if job_record is None:
            sys.exit(f"{job.file} has no record in {runs}.")
        if job_record.failure:
            print(f"Always chosen, and not counted: {job.file}, because {job_record.failure}")
        else:
            jobs.append((job, job_record))
    return Recording(copy, project, runs, jobs)
