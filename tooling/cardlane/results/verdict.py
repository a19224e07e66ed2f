"""The verdict on one run, or on several that make one whole."""

import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from cardlane.errors import Status
from cardlane.results.job import BAD, RAN, JobResult, TestResult
from cardlane.results.run import RunResult
from cardlane.results.substitutions import count_substitutions

LABELS = ("passed", "flaky", "failed", "error", "skipped", "xfailed", "needs-card")

_WORDS = {
    Status.PASSED: "PASSED",
    Status.FAILED: "FAILED",
    Status.USAGE: "BAD USAGE",
    Status.ENVIRONMENT: "COULD NOT RUN",
    Status.NOTHING_RAN: "NO TEST RAN",
}


@dataclass(frozen=True)
class Verdict:
    runs: Sequence[RunResult]

    @property
    def jobs(self) -> list[JobResult]:
        return [job for run in self.runs for job in run.jobs]

    @property
    def counts(self) -> Counter[str]:
        return Counter(case.label for job in self.jobs for case in job.cases)

    @property
    def backends(self) -> str:
        return ", ".join(dict.fromkeys(run.run.backend for run in self.runs))

    @property
    def left_out(self) -> list[str]:
        taken = {job.plan.lane for job in self.jobs}
        return list(dict.fromkeys(lane for run in self.runs for lane in run.left_out if lane not in taken))

    @property
    def empty_lanes(self) -> list[str]:
        """Those that ran no test. One that the user's selection emptied is fine while some test ran."""
        ran = {job.plan.lane for job in self.jobs if any(case.outcome in RAN for case in job.cases)}
        have_cases = {job.plan.lane for job in self.jobs if job.cases and job.plan.starts_process}
        filtered = {job.plan.lane for run in self.runs if run.run.selective for job in run.jobs if job.end}
        excused = ran | set(self.left_out) | (filtered - have_cases if ran else set())
        if len(self.runs) == 1 and (shard := self.runs[0].run.shard):
            # Only the report of all shards can tell whether these ran a test.
            excused.update(shard.divided_lanes)
        return list(dict.fromkeys(lane for run in self.runs for lane in run.run.lanes if lane not in excused))

    @property
    def status(self) -> int:
        if signals := [run.end.signal for run in self.runs if run.end and run.end.signal]:
            return Status.SIGNAL_BASE + signals[0]
        if any(job.has_failure for job in self.jobs):
            return Status.FAILED
        if any(job.end and job.end.ending == "bad-usage" for job in self.jobs):
            return Status.USAGE
        if any(run.error or run.blocked for run in self.runs) or self.counts["error"]:
            return Status.ENVIRONMENT
        has_no_lane = not any(run.run.lanes for run in self.runs)
        is_empty_shard = len(self.runs) == 1 and self.runs[0].run.shard
        return Status.NOTHING_RAN if self.empty_lanes or (has_no_lane and not is_empty_shard) else Status.PASSED

    @property
    def word(self) -> str:
        status = self.status
        return "INTERRUPTED" if status > Status.SIGNAL_BASE else _WORDS[Status(status)]

    @property
    def line(self) -> str:
        virtual = ", no NPU used" if self.backends == "virtual" else ""
        remarks = [f"lane {job.plan.lane} ran {job.other_chip}" for job in self.jobs if job.other_chip]
        if len(self.runs) == 1 and (shard := self.runs[0].run.shard):
            remarks.append(f"shard {shard.index}/{shard.count}")
        if self.status == Status.NOTHING_RAN:
            remarks += [self._why_empty(lane) for lane in self.empty_lanes]
        substitutions = count_substitutions(self.jobs)
        if substitutions:
            remarks.append(f"used {substitutions}")
        remarks += [f"left out: {', '.join(self.left_out)}"] if self.left_out else []
        totals = f"{_counts_in_words(self.counts)} in {max(run.seconds for run in self.runs):.0f} s"
        return "; ".join([f"{self.word} ({self.backends} backend{virtual}): {totals}", *dict.fromkeys(remarks)])

    def _why_empty(self, lane: str) -> str:
        outcomes = {case.outcome for job in self.jobs if job.plan.lane == lane for case in job.cases}
        if outcomes == {"needs-card"}:
            return f"lane {lane} ran no test: each one that was chosen needs a card"
        if "needs-card" in outcomes:
            return f"lane {lane} ran no test: each one that was chosen needs a card or is skipped"
        return f"lane {lane} ran no test"

    def needing_a_card(self) -> list[tuple[JobResult, TestResult]]:
        """List the files and tests that the virtual backend set aside. A case's message is its reason."""
        return [(job, case) for job in self.jobs for case in job.cases if case.outcome == "needs-card"]

    def failures(self) -> Iterator[tuple[RunResult, JobResult, TestResult]]:
        """The tests that failed come before those that never ran."""
        found = [(run, job, case) for run in self.runs for job in run.jobs for case in job.cases if case.outcome in BAD]
        yield from sorted(found, key=lambda failure: not failure[2].was_tried)


def counts_of(job: JobResult) -> str:
    return _counts_in_words(Counter(case.label for case in job.cases))


def _counts_in_words(counts: Counter[str]) -> str:
    words = [
        f"{counts[name]} {'errors' if name == 'error' and counts[name] > 1 else name}"
        for name in LABELS
        if counts[name]
    ]
    return ", ".join(words) or "no tests"


def cause_in_words(case: TestResult) -> str:
    if case.fault is None:
        return ""
    return case.fault.cause + (f": {case.fault.meaning}" if case.fault.meaning else "")


def repeat_command(job: JobResult, case: TestResult) -> str | None:
    if not job.plan.repeat or not case.was_tried:
        return None
    _, mark, node = case.test.partition("::")
    if job.plan.path:
        return shlex.join([*job.plan.repeat, job.plan.path + mark + node])
    # A shipped suite has no path in the project.
    return shlex.join([*job.plan.repeat, *(["-k", node.partition("[")[0].rpartition("::")[2]] if node else [])])
