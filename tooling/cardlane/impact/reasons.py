"""Say why a job must run, going by its records and by all that has changed."""

import functools
from collections import defaultdict
from collections.abc import Iterator, Sequence

from cardlane.config import Project
from cardlane.git import Repository
from cardlane.impact.effects import Effects
from cardlane.impact.job_usage import JobUsage
from cardlane.impact.record import Record, describe_settings
from cardlane.impact.work_tree import FileChange, WorkTree
from cardlane.lanes import Job
from cardlane.lanes.patterns import covers_node

SHORT_COMMIT_LENGTH = 10


class Judge:
    """Decides for each job. `base` is the commit at which this branch left the revision of `--since`."""

    def __init__(
        self, project: Project, tree: WorkTree, base: str, records: Sequence[Record], pytest_args: Sequence[str]
    ) -> None:
        self._tree = tree
        self._base = base
        self._pytest_args = pytest_args
        self._effects = Effects(project, tree.files)
        self.has_commit = functools.cache(Repository(project.root).has_commit)
        self._labels = {record.label for record in records}
        self._records: dict[tuple[str, str], list[Record]] = defaultdict(list)
        for record in records:
            self._records[record.group, record.file].append(record)
        self._changes: dict[tuple[object, ...], list[FileChange]] = {}

    def find_reason(self, job: Job) -> str | None:
        """Return why the job must run, or None if it may be left out. Each of its records must allow that."""
        records = [record for record in self._records[job.group, job.file] if _covers(record, job)]
        if not records:
            return "it has no record"
        for label in sorted(filter(None, self._labels - {record.label for record in records})):
            return f"it has no record with the label {label}"
        for record in records:
            reason = next(self._list_flaws(record, job), None)
            if reason is None:
                reason = self._effects.find_reason(JobUsage(job, record.usage), self._list_changes(record))
            if reason:
                return reason
        return None

    def _list_flaws(self, record: Record, job: Job) -> Iterator[str]:
        """Yield the reasons for which a record proves nothing about the job, whatever has changed."""
        if record.failure:
            yield f"in its record, {record.failure}"
        if record.commit is None:
            yield "its record was made where git could not name the commit"
        elif not self.has_commit(record.commit):
            yield f"its record is of the commit {record.commit[:SHORT_COMMIT_LENGTH]}, which this clone lacks"
        if record.usage.gap:
            yield f"its record is incomplete: {record.usage.gap}"
        settings = describe_settings(job, self._pytest_args)
        for name in sorted({*settings, *record.settings}):
            if settings.get(name) != record.settings.get(name):
                yield f"its record was made with another value of {name}"
        for node in sorted(set(job.only) - set(record.only)):
            if not any(covers_node(node, test) for test in record.tests):
                yield f"its record has no test {node}"
        for folder in sorted(set(job.searches) - set(record.searches)):
            yield f"it searches {folder} for more tests, and didn't in its record"

    def _list_changes(self, record: Record) -> list[FileChange]:
        """List what differs from the record's files, and then what this branch has changed."""
        assert record.commit is not None
        key = (record.commit, *record.uncommitted.items())
        if key not in self._changes:
            changes = self._tree.compare_with_snapshot(record.commit, record.uncommitted)
            # A file that git doesn't track is no part of the branch. The snapshot tells whether it has changed.
            on_branch = self._tree.compare_with_commit(self._base)
            changes += [change for change in on_branch if not self._tree.is_untracked(change.path)]
            self._changes[key] = list(dict.fromkeys(changes))
        return self._changes[key]


def _covers(record: Record, job: Job) -> bool:
    """Tell whether the recorded job was given all of this job's tests."""
    for target in job.targets:
        if record.only and not any(covers_node(node, target) for node in record.only):
            return False
        for left_out in record.without:
            overlaps = covers_node(left_out, target) or covers_node(target, left_out)
            if overlaps and not any(covers_node(node, left_out) for node in job.without):
                return False
    return True
