"""Keep only the jobs that a change can affect, for `--since` with `--coverage-from`."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

from cardlane.config import Project
from cardlane.errors import UsageError, tell
from cardlane.events import UnaffectedJob
from cardlane.git import Repository
from cardlane.impact.reasons import SHORT_COMMIT_LENGTH, Judge
from cardlane.impact.record import RECORD_SUFFIX, Record, read_record
from cardlane.impact.work_tree import WorkTree
from cardlane.lanes import Job
from cardlane.python_source import pause_garbage_collector
from cardlane.runner.choose import Choice

# A download of several artifacts puts each run's folder one or two levels down.
RECORD_PATTERNS = tuple(f"{'*/' * depth}coverage/*{RECORD_SUFFIX}" for depth in range(3))


def keep_affected(
    choice: Choice,
    project: Project,
    *,
    since: str,
    folders: Sequence[Path],
    backend: str,
    trusts_virtual: bool,
    pytest_args: Sequence[str],
    own_files: Sequence[Path],
) -> Choice:
    """Give each job that must run its reason, and list the others as unaffected."""
    for folder in folders:
        if folder.name in project.lanes and folder.parent == Path.cwd() and not folder.exists():
            raise UsageError(f"--coverage-from has taken the lane {folder.name} for a folder.", "Name lanes before it.")
    base = Repository(project.root).merge_base(since, "HEAD")
    records = [record for folder in dict.fromkeys(folders) for record in _read_records(folder)]
    if backend != "virtual" and not trusts_virtual:
        records = _drop_virtual_records(records)
    judge = Judge(project, WorkTree(project.root, [*own_files, *folders]), base, records, pytest_args)
    for commit in sorted({record.commit for record in records if record.commit}):
        if not judge.has_commit(commit):
            short = commit[:SHORT_COMMIT_LENGTH]
            tell(f"Warning: this clone lacks the recorded commit {short}, so its jobs all run. Fetch more history.")

    with pause_garbage_collector():
        kept, unaffected = _split_jobs(choice.jobs, judge)
    return dataclasses.replace(choice.with_only(kept), since=since, unaffected=unaffected)


def _split_jobs(jobs: Sequence[Job], judge: Judge) -> tuple[list[Job], list[UnaffectedJob]]:
    """Return the jobs that must run, and the others."""
    kept = []
    unaffected = []
    for job in jobs:
        # It takes no card, and the reports must still show it as skipped or set aside.
        if not job.starts_process:
            kept.append(job)
            continue
        reason = judge.find_reason(job)
        if reason:
            kept.append(dataclasses.replace(job, chosen_because=reason))
        else:
            unaffected.append(_describe_unaffected(job))
    return kept, unaffected


def _read_records(folder: Path) -> list[Record]:
    """Read the records of a run, or of a folder of runs. Without one, a job only runs, so no fault here is an error."""
    files = sorted(file for pattern in RECORD_PATTERNS for file in folder.glob(pattern))
    if not folder.is_dir():
        tell(f"Warning: --coverage-from names {folder}, which is not a folder.")
    elif not files:
        tell(f"Warning: {folder} has no record of a job. Make one with `cardlane run --coverage`.")
    records = []
    for file in files:
        try:
            records.append(read_record(file))
        except UsageError as error:
            tell(f"Warning: {error.cause} Its job counts as one without a record.")
    return records


def _drop_virtual_records(records: Sequence[Record]) -> list[Record]:
    real = [record for record in records if record.backend != "virtual"]
    if len(real) < len(records):
        tell(
            "Warning: the records from the virtual backend aren't used, because real cards may run other code. "
            "To use them, pass --trust-virtual."
        )
    return real


def _describe_unaffected(job: Job) -> UnaffectedJob:
    variant = None
    if job.variant:
        variant = job.variant.name
    return UnaffectedJob(job.lane.name, job.file, job.lane.cards, variant, job.only)
