"""Write the record of each job of a run with `--coverage`, by which a later run with `--since` chooses."""

import dataclasses
import functools
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from cardlane.git import Repository
from cardlane.impact.project_files import ProjectFiles
from cardlane.impact.record import Record, Usage, describe_settings, write_record
from cardlane.impact.usage import UsageFinder
from cardlane.impact.work_tree import Snapshot, WorkTree, merge_snapshots
from cardlane.lanes import Job
from cardlane.results.case import RAN_OUTCOMES
from cardlane.results.job import JobResult
from cardlane.runner.request import RunRequest


class JobRecords:
    """Make it before the first job starts, and write the records after the last has ended."""

    def __init__(self, request: RunRequest) -> None:
        self._request = request
        self._root = request.project.root
        self._start = Snapshot(None, {})
        if shutil.which("git") and Repository(self._root).has_commits():
            self._start = self._look_at_files().take_snapshot(Repository(self._root).commit_of("HEAD"))

    def write(self, job: Job, result: JobResult, notes: bytes, lines: Mapping[str, Sequence[int]], file: Path) -> None:
        """Write one job's record, from the notes of its processes and from coverage's lines by file."""
        record = Record(
            group=job.group,
            file=job.file,
            only=list(job.only),
            without=list(job.without),
            searches=list(job.searches),
            tests=[case.test for case in result.cases],
            backend=self._request.backend,
            label=self._request.label,
            commit=self._snapshot.commit,
            uncommitted=dict(self._snapshot.uncommitted),
            settings=describe_settings(job, self._request.pytest_args),
            failure=self._explain_failure(job, result),
            usage=self._find_usage(job, notes, lines),
        )
        write_record(record, file)

    def _look_at_files(self) -> WorkTree:
        return WorkTree(self._root, [self._request.folder])

    @functools.cached_property
    def _snapshot(self) -> Snapshot:
        if self._start.commit is None:
            return self._start
        return merge_snapshots(self._start, self._look_at_files().take_snapshot(self._start.commit))

    @functools.cached_property
    def _finder(self) -> UsageFinder:
        if self._start.commit is None:
            return UsageFinder(ProjectFiles(self._root, []))
        return UsageFinder(self._look_at_files().files)

    def _find_usage(self, job: Job, notes: bytes, lines: Mapping[str, Sequence[int]]) -> Usage:
        lane = job.lane
        usage = self._finder.find_usage(notes, lines, [*lane.command, *lane.args, *lane.env.values()])
        # A command may set up a Python that knows nothing of us, as in a container.
        misses_own_file = job.file.endswith(".py") and not job.is_suite and job.file not in usage.functions
        if not notes or misses_own_file:
            return dataclasses.replace(usage, gap=usage.gap or "no process that ran its file was measured")
        return usage

    def _explain_failure(self, job: Job, result: JobResult) -> str | None:
        """Say why the job doesn't count as one that has passed with all its tests, if it doesn't."""
        labels = {case.label for case in result.cases}
        if result.end is None or result.end.ending != "finished" or labels & {"failed", "error"}:
            return "it didn't pass"
        if "flaky" in labels:
            return "it passed only on a retry"
        if labels and labels.isdisjoint(RAN_OUTCOMES):
            return "all of its tests were skipped"
        if job.keep or (self._request.is_selective and result.deselected):
            return "only some of its tests ran"
        if result.other_chip:
            return f"it ran {result.other_chip}"
        return None
