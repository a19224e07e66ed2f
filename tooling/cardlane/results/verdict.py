"""Decide the exit status of one run, or of several runs that make one whole. `report.wording` puts it in words."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from cardlane.errors import Status
from cardlane.events import Shard
from cardlane.results.case import BAD_OUTCOMES, RAN_OUTCOMES, TestResult
from cardlane.results.job import JobResult
from cardlane.results.run import RunResult
from cardlane.results.unaffected import Unaffected, list_unaffected


class Failure(NamedTuple):
    """A test whose outcome is `failed` or `error`, with its job and its run."""

    run: RunResult
    job: JobResult
    case: TestResult


@dataclass(frozen=True)
class Verdict:
    """What some runs add up to. Every report is built from one of these."""

    runs: Sequence[RunResult]

    @property
    def jobs(self) -> list[JobResult]:
        """The jobs of all runs, without those of the lanes that were left out."""
        return [job for run in self.runs for job in run.jobs]

    @property
    def counts(self) -> Counter[str]:
        """The number of tests with each label."""
        return Counter(case.label for job in self.jobs for case in job.cases)

    @property
    def carried_count(self) -> int:
        """The number of tests whose results come from a run that was resumed."""
        return sum(case.is_carried_over for job in self.jobs for case in job.cases)

    @property
    def backends(self) -> list[str]:
        """The names of the backends that the runs used, each once."""
        return list(dict.fromkeys(run.run.backend for run in self.runs))

    @property
    def lanes(self) -> list[str]:
        """The names of the lanes that the runs were asked for, each once."""
        return list(dict.fromkeys(lane for run in self.runs for lane in run.run.lanes))

    @property
    def by_run_label(self) -> dict[str | None, "Verdict"]:
        """A verdict on the runs of each `--label`. What ran under one label never makes up for a gap under another."""
        runs_by_label: dict[str | None, list[RunResult]] = {}
        for run in self.runs:
            runs_by_label.setdefault(run.run.label, []).append(run)
        return {label: Verdict(runs) for label, runs in runs_by_label.items()}

    @property
    def since(self) -> list[str]:
        """The revisions of `--since`, each once."""
        return list(dict.fromkeys(run.run.since for run in self.runs if run.run.since is not None))

    @property
    def unaffected(self) -> list[Unaffected]:
        """The jobs that `--since` left out."""
        return list_unaffected(self.runs)

    @property
    def left_to_unit(self) -> list[str]:
        """The entries of `--tests-from` that are unit tests, each once."""
        return list(dict.fromkeys(entry for run in self.runs for entry in run.run.left_to_unit))

    @property
    def stale_entries(self) -> list[str]:
        """The entries of `--tests-from` whose paths don't exist, each once."""
        return list(dict.fromkeys(entry for run in self.runs for entry in run.run.stale_entries))

    @property
    def had_nothing_to_run(self) -> bool:
        """Whether all is well though no test ran, because of `--since` or because a list had only unit tests."""
        if not self.since and not self.left_to_unit:
            return False
        return self.status == Status.PASSED and not any(_ran_a_test(job) for job in self.jobs)

    @property
    def single_shard(self) -> Shard | None:
        """The shard, if this verdict is on one shard and not on the whole."""
        if len(self.runs) == 1:
            return self.runs[0].run.shard
        return None

    @property
    def left_out(self) -> list[str]:
        """The lanes, or their jobs of one size, that a run left out, and that no other run took."""
        taken = {(job.plan.lane, job.plan.cards) for job in self.jobs}
        left_out = {subject: event for run in self.runs for subject, event in run.left_out.items()}
        return [subject for subject, event in left_out.items() if not any(event.covers(*kind) for kind in taken)]

    @property
    def empty_lanes(self) -> list[str]:
        """The lanes that should have run a test, and ran none. A variant that chose no test counts as such a lane."""
        excused = set(self.left_out)
        # The tests that such a lane can run may all be in the jobs that were left out.
        excused.update(job.lane for _, job in self.unaffected)
        lanes_that_ran = {job.plan.lane for job in self.jobs if _ran_a_test(job)}
        if lanes_that_ran:
            excused.update(lanes_that_ran)
            # The user's filter may empty a lane, as long as some test ran.
            excused.update(self._lanes_emptied_by_filter())
        if self.single_shard:
            # Only the report of all shards can tell whether these ran a test.
            excused.update(self.single_shard.divided_lanes)
        empty = [lane for lane in self.lanes if lane not in excused]
        return empty + [f"{lane} ({variant})" for lane, variant in self._list_empty_variants() if lane not in empty]

    @property
    def status(self) -> int:
        """The exit status. Where several apply, the first one below wins."""
        for run in self.runs:
            if run.end and run.end.signal:
                return Status.SIGNAL_BASE + run.end.signal
        if any(job.has_failure for job in self.jobs):
            return Status.FAILED
        if any(job.end and job.end.ending == "bad-usage" for job in self.jobs):
            return Status.USAGE
        if any(run.error or run.blocked for run in self.runs) or self.counts["error"]:
            return Status.ENVIRONMENT
        for part in self.by_run_label.values():
            if part.empty_lanes or part._is_empty_without_reason():
                return Status.NOTHING_RAN
        return Status.PASSED

    def needing_a_card(self) -> list[tuple[JobResult, TestResult]]:
        """List the files and tests that the virtual backend set aside. A case's message is its reason."""
        return [(job, case) for job in self.jobs for case in job.cases if case.outcome == "needs-card"]

    def failures(self) -> list[Failure]:
        """List the failures and errors. The tests that failed come before those that never ran."""
        return sorted(self._find_failures(), key=lambda failure: not failure.case.was_tried)

    def _find_failures(self) -> Iterator[Failure]:
        for run in self.runs:
            for job in run.jobs:
                for case in job.cases:
                    if case.outcome in BAD_OUTCOMES:
                        yield Failure(run, job, case)

    def _is_empty_without_reason(self) -> bool:
        """Tell whether the runs had no lane, though the user expected them to test something."""
        if self.lanes or self.unaffected or self.left_to_unit:
            return False
        if any(run.run.rows for run in self.runs):
            # This is the folder of a plan. Its lanes are in the runs of its rows.
            return False
        shard = self.single_shard
        if self.stale_entries:
            # Another shard may have the entries that do exist.
            return shard is None or shard.count == 1
        # A shard may be empty, because there may be more shards than jobs.
        return shard is None and not self.since

    def _list_empty_variants(self) -> list[tuple[str, str]]:
        """List the variants whose jobs have no result at all, not even a skip, though the user filtered nothing."""
        if self.single_shard or any(run.run.selective for run in self.runs):
            return []
        has_results: dict[tuple[str, str], bool] = {}
        for job in self.jobs:
            if job.plan.variant is not None:
                key = (job.plan.lane, job.plan.variant)
                has_results[key] = has_results.get(key, False) or bool(job.cases)
        unaffected = {(job.lane, job.variant) for _, job in self.unaffected}
        return [key for key, has_result in has_results.items() if not has_result and key not in unaffected]

    def _lanes_emptied_by_filter(self) -> set[str]:
        filtered: set[str] = set()
        for run in self.runs:
            if run.run.selective:
                filtered.update(job.plan.lane for job in run.jobs if job.end)
        with_tests = {job.plan.lane for job in self.jobs if job.cases and job.plan.starts_process}
        return filtered - with_tests


def _ran_a_test(job: JobResult) -> bool:
    return any(case.outcome in RAN_OUTCOMES for case in job.cases)
