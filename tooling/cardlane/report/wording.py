"""Put results into words. The reports share these words, so that they all say the same."""

import os
import shlex
from collections import Counter
from collections.abc import Iterable, Iterator

from cardlane.errors import Status
from cardlane.lanes.commands import find_pytest_word
from cardlane.node_id import NodeId
from cardlane.phrases import counted
from cardlane.results.case import TestResult
from cardlane.results.job import JobResult
from cardlane.results.substitutions import group_substitutions
from cardlane.results.verdict import Verdict

# In the order in which they are counted on the last line.
LABELS = ("passed", "flaky", "failed", "error", "skipped", "xfailed", "needs-card")

_STATUS_WORDS = {
    Status.PASSED: "PASSED",
    Status.FAILED: "FAILED",
    Status.USAGE: "BAD USAGE",
    Status.ENVIRONMENT: "COULD NOT RUN",
    Status.NOTHING_RAN: "NO TEST RAN",
}
_SUBSTITUTION_NOUNS = {"tiny-model": "tiny model", "twin": "twin"}
_SUBSTITUTION_HEADINGS = {
    "tiny-model": "Tiny models with random weights stood in for",
    "twin": "Twins in plain torch stood in for the Triton kernels",
}


def format_status(verdict: Verdict) -> str:
    """Return the word for the verdict's exit status, such as `PASSED`."""
    if verdict.had_nothing_to_run:
        return "NOTHING TO RUN"
    status = verdict.status
    if status > Status.SIGNAL_BASE:
        return "INTERRUPTED"
    return _STATUS_WORDS[Status(status)]


def format_backends(verdict: Verdict) -> str:
    """Name the backends that the runs used."""
    return ", ".join(verdict.backends)


def format_last_line(verdict: Verdict) -> str:
    """Build the line that ends a run, as in `PASSED (ascend backend): 3 passed in 12 s; shard 1/2`."""
    backend = f"{format_backends(verdict)} backend"
    if set(verdict.backends) <= {"virtual", "cpu"}:
        backend += ", no NPU used"
    seconds = max(run.seconds for run in verdict.runs)
    totals = f"{_format_counts(verdict.counts)} in {seconds:.0f} s"
    if verdict.had_nothing_to_run and not verdict.jobs:
        totals = _explain_lack_of_jobs(verdict)
    remarks = dict.fromkeys(_list_remarks(verdict))
    return "; ".join([f"{format_status(verdict)} ({backend}): {totals}", *remarks])


def _explain_lack_of_jobs(verdict: Verdict) -> str:
    subject = "no job"
    if verdict.single_shard and verdict.single_shard.count > 1:
        subject = "no job of this shard"
    if verdict.since:
        return f"the change since {', '.join(verdict.since)} affects {subject}"
    return f"the list has unit tests, and names {subject}"


def _list_remarks(verdict: Verdict) -> Iterator[str]:
    """Yield what the counts don't show: all that was left out or replaced."""
    for job in verdict.jobs:
        if job.other_chip:
            yield f"lane {job.plan.lane} ran {job.other_chip}"
    shard = verdict.single_shard
    if shard:
        yield f"shard {shard.index}/{shard.count}"
    parts = verdict.by_run_label
    labels = [label for label in parts if label is not None]
    if len(labels) == 1:
        yield f"label {labels[0]}"
    elif labels:
        yield f"labels {', '.join(labels)}"
    if verdict.carried_count:
        yield f"{verdict.carried_count} carried over from an earlier run"
    yield from _count_tests_left_out(verdict)
    if verdict.status == Status.NOTHING_RAN:
        for label, part in parts.items():
            for lane in part.empty_lanes:
                yield _explain_empty_lane(part, lane) + format_run_label(label)
    substitutions = _count_substitutions(verdict.jobs)
    if substitutions:
        yield f"used {substitutions}"
    left_out = [subject + format_run_label(label) for label, part in parts.items() for subject in part.left_out]
    if left_out:
        yield f"left out: {', '.join(left_out)}"


def _count_tests_left_out(verdict: Verdict) -> Iterator[str]:
    if verdict.unaffected:
        yield f"{counted(len(verdict.unaffected), 'unaffected job')} not run"
    if verdict.left_to_unit:
        yield f"{len(verdict.left_to_unit)} left to unit"
    if verdict.stale_entries:
        yield counted(len(verdict.stale_entries), "stale path")
    deselected = sum(len(job.deselected) for job in verdict.jobs)
    if deselected:
        yield f"{deselected} deselected"
    files_without_tests = sum(job.has_no_tests for job in verdict.jobs)
    if files_without_tests:
        yield f"{counted(files_without_tests, 'file')} with no tests"
    for run in verdict.runs:
        for lane, tests in run.run.taken_by_other_lanes.items():
            if lane not in verdict.lanes:
                yield f"{len(tests)} left to lane {lane}, which is not a default lane"


def _explain_empty_lane(verdict: Verdict, lane: str) -> str:
    jobs = [job for job in verdict.jobs if job.plan.lane == lane]
    outcomes = {case.outcome for job in jobs for case in job.cases}
    if outcomes == {"needs-card"}:
        return f"lane {lane} ran no test: each one that was chosen needs a card"
    if "needs-card" in outcomes:
        return f"lane {lane} ran no test: each one that was chosen needs a card or is skipped"
    return f"lane {lane} ran no test"


def format_job_counts(job: JobResult) -> str:
    """Count the tests of a job by their label, as in `2 passed, 1 error`."""
    return _format_counts(Counter(case.label for case in job.cases))


def _format_counts(counts: Counter[str]) -> str:
    parts = []
    for label in LABELS:
        if not counts[label]:
            continue
        if label == "error":
            # It is the only label that is a noun.
            parts.append(counted(counts[label], label))
        else:
            parts.append(f"{counts[label]} {label}")
    return ", ".join(parts) or "no tests"


def format_run_label(label: str | None) -> str:
    """Return a run's label as the end of a name, as in ` [v0.11]`. The text is empty if the run has no label."""
    if label is None:
        return ""
    return f" [{label}]"


def format_lane(lane: str, run_label: str | None) -> str:
    """Name a lane with the label of its run, as in `4cards, v0.11`."""
    if run_label is None:
        return lane
    return f"{lane}, {run_label}"


def format_job_lane(job: JobResult) -> str:
    """Name a job's lane, with the label of its run."""
    return format_lane(job.plan.lane, job.run_label)


def format_job_label(job: JobResult) -> str:
    """Return what tells a job from others of the same file: its variant and its lane, as in `(fsdp2) [4cards]`."""
    if job.plan.variant is None:
        return f"[{format_job_lane(job)}]"
    return f"({job.plan.variant}) [{format_job_lane(job)}]"


def format_job_title(job: JobResult) -> str:
    """Name a job by its file, its variant and its lane."""
    return f"{job.plan.title} [{format_job_lane(job)}]"


def format_test_title(job: JobResult, case: TestResult) -> str:
    """Name a test by its node id, its variant and its lane."""
    return f"{case.test} {format_job_label(job)}"


def format_test_name(job: JobResult, case: TestResult) -> str:
    """Name a test by its node id and its variant."""
    if job.plan.variant is None:
        return case.test
    return f"{case.test} ({job.plan.variant})"


def format_card_ids(job: JobResult) -> str:
    """List the cards of the job's last attempt, as in `0,1`. The text is empty if the job never started."""
    if job.start is None:
        return ""
    return ",".join(str(card) for card in job.start.cards)


def format_cause(case: TestResult) -> str:
    """Give the cause of a failure and what it means. The text is empty if no cause is known."""
    if case.fault is None:
        return ""
    if case.fault.meaning:
        return f"{case.fault.cause}: {case.fault.meaning}"
    return case.fault.cause


def format_command(job: JobResult) -> str:
    """Return the lane's command as the job has started it. The text is empty for plain pytest."""
    if job.start and job.start.command:
        return shlex.join(job.start.command)
    return shlex.join(job.plan.command)


def format_repeat_command(job: JobResult, case: TestResult) -> str | None:
    """Build the shell command that runs one test again, or return None if the test never ran."""
    plan = job.plan
    if not plan.repeat or not case.was_tried:
        return None
    command = list(plan.repeat)
    node = NodeId.parse(case.test)
    calls_pytest = not plan.command or find_pytest_word(plan.command) is not None
    takes_node_ids = not plan.command or (calls_pytest and "{file}" in plan.command)
    if plan.path and takes_node_ids:
        # The test may be in another file, which the job's search found.
        way_to_file = os.path.relpath(node.path, plan.target)
        path = os.path.normpath(os.path.join(plan.path, way_to_file))
        command.append(str(node.with_path(path)))
    elif plan.path:
        command.append(plan.path)
    elif calls_pytest and node.parts:
        # A shipped suite has no path in the project, and a command without `paths` names its own.
        command += ["-k", node.parts[-1]]
    while command[-1] == "--":
        command.pop()
    return shlex.join(command)


def list_warnings(verdict: Verdict) -> list[str]:
    """List the warnings of all runs, each once."""
    return list(dict.fromkeys(warning.text for run in verdict.runs for warning in run.warnings))


def describe_substitutions(jobs: Iterable[JobResult]) -> list[str]:
    """Name all that the jobs used in place of the real thing, in one sentence for each kind."""
    sentences = []
    for kind, names in group_substitutions(jobs).items():
        heading = _SUBSTITUTION_HEADINGS.get(kind, f"Replaced ({kind})")
        sentences.append(f"{heading}: {', '.join(names)}.")
    return sentences


def _count_substitutions(jobs: Iterable[JobResult]) -> str:
    """Count them for the last line, as in `2 tiny models, 1 twin`."""
    parts = []
    for kind, names in group_substitutions(jobs).items():
        noun = _SUBSTITUTION_NOUNS.get(kind, kind)
        parts.append(counted(len(names), noun))
    return ", ".join(parts)
