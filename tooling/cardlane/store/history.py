"""What a project's runs on this machine have taught: how long jobs take, and which tests failed last."""

import contextlib
import hashlib
import json
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from cardlane.files import replace_file
from cardlane.lanes import Job
from cardlane.lanes.durations import FILE_NAME, read_durations
from cardlane.lanes.patterns import covers_node
from cardlane.paths import cache_folder
from cardlane.results.job import BAD, RAN, JobResult
from cardlane.results.run import RunResult

FORMAT_VERSION = 1


@dataclass
class History:
    # By a job's key: its seconds, and when they were measured.
    seconds: dict[str, tuple[float, float]] = field(default_factory=dict)
    # By lane and file.
    failed: dict[str, dict[str, list[str]]] = field(default_factory=dict)
    version: int = FORMAT_VERSION

    def measured(self, root: Path) -> dict[str, float]:
        """Only what is newer than the committed durations."""
        committed = (root / FILE_NAME).stat().st_mtime if (root / FILE_NAME).exists() else 0
        return {key: seconds for key, (seconds, when) in self.seconds.items() if when > committed}


def read_history(root: Path, backend: str) -> History:
    """It is a cache, so one that can't be read is an empty one."""
    import cattrs

    with contextlib.suppress(OSError, ValueError, TypeError, RecursionError, cattrs.BaseValidationError):
        history = cattrs.structure(json.loads(_file(root, backend).read_bytes()), History)
        if history.version == FORMAT_VERSION:
            return history
    return History()


def learn(root: Path, results: RunResult, jobs: Sequence[Job]) -> None:
    history = read_history(root, results.run.backend)
    for job, result in _measurable(results, jobs):
        history.seconds[job.key] = result.seconds, results.last_time
    for job, result in zip(jobs, results.all_jobs, strict=True):
        if job.lane.name not in results.left_out:
            files = history.failed.setdefault(job.lane.name, {})
            if failing := _still_failing(files.pop(job.file, []), job, result, results.run.selective):
                files[job.file] = failing
    file = _file(root, results.run.backend)
    file.parent.mkdir(parents=True, exist_ok=True)
    replace_file(file, json.dumps(vars(history)).encode())


def store_durations(root: Path, results: RunResult, jobs: Sequence[Job]) -> int:
    """Each test's seconds, which pytest-split reads too, and each whole file's. It returns the number of jobs."""
    durations, measured = read_durations(root), list(_measurable(results, jobs))
    for job, result in measured:
        durations |= {case.test: round(case.seconds, 3) for case in result.cases if case.outcome in RAN}
        if not job.only:
            durations[job.file] = round(result.seconds, 3)
    if measured:
        replace_file(root / FILE_NAME, json.dumps(durations, indent=4, sort_keys=True).encode() + b"\n")
    return len(measured)


def _measurable(results: RunResult, jobs: Sequence[Job]) -> Iterator[tuple[Job, JobResult]]:
    """A job that failed, or that ran only some of its tests, says nothing about the next one."""
    for job, result in zip(jobs, results.all_jobs, strict=True):
        is_clean = result.end and all(case.label not in (*BAD, "flaky") and case.was_tried for case in result.cases)
        if is_clean and not results.run.selective and any(case.outcome in RAN for case in result.cases):
            yield job, result


def _still_failing(before: Sequence[str], job: Job, result: JobResult, is_filtered: bool) -> list[str]:
    """A test that didn't run keeps its standing. One that is gone from its file loses it."""
    bad = [case for case in result.cases if case.outcome in BAD]
    now = [job.file if case.fault and case.fault.in_teardown else case.test for case in bad]
    decided = {case.test for case in result.cases if case.was_tried}
    set_aside = [case.test for case in result.cases if case.outcome == "needs-card"]
    decided.update(test for test in before if any(covers_node(node, test) for node in set_aside))
    unfinished = {case.test for case in result.cases if not case.was_tried}
    ran_all = result.end and result.end.ending == "finished" and not job.only and not is_filtered
    kept = [test for test in before if test not in decided and (not ran_all or test in unfinished)]
    if result.end and result.end.ending == "finished" and not unfinished and not job.only:
        kept = [test for test in kept if test != job.file and test not in job.keep]
    return list(dict.fromkeys([*kept, *now]))


def _file(root: Path, backend: str) -> Path:
    return cache_folder() / "history" / f"{hashlib.sha256(os.fsencode(root.resolve())).hexdigest()[:16]}-{backend}.json"
