"""Remember what a project's runs on this machine showed: how long jobs take, and which tests failed last."""

import hashlib
import json
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from cardlane.agent.protocol import NOT_CALLED
from cardlane.files import replace_file
from cardlane.lanes import Job
from cardlane.lanes.durations import FILE_NAME as DURATIONS_FILE
from cardlane.lanes.patterns import covers_node
from cardlane.node_id import NodeId
from cardlane.paths import cache_folder
from cardlane.results.case import BAD_OUTCOMES
from cardlane.results.job import JobResult
from cardlane.results.run import RunResult
from cardlane.store.durations import is_measured

FORMAT_VERSION = 1
DIGEST_LENGTH = 16


@dataclass
class History:
    """The history of one project on one backend. The names of the fields are the keys of the stored file."""

    # By a job's key: its seconds, and the time at which they were measured.
    seconds: dict[str, tuple[float, float]] = field(default_factory=dict)
    # By group and file: the node ids that failed. The file's own path means that all of the file must run again.
    failed: dict[str, dict[str, list[str]]] = field(default_factory=dict)
    version: int = FORMAT_VERSION

    def measured(self, root: Path) -> dict[str, float]:
        """Return the seconds by job key, but only those that are newer than the project's durations file."""
        durations_file = root / DURATIONS_FILE
        stored_at = 0.0
        if durations_file.exists():
            stored_at = durations_file.stat().st_mtime
        return {key: seconds for key, (seconds, measured_at) in self.seconds.items() if measured_at > stored_at}


def read_history(root: Path, backend: str) -> History:
    """Read the history. It is only a cache, so a history that can't be read counts as empty."""
    # Imported late, because it is slow to load.
    import cattrs

    try:
        document = json.loads(_locate_history(root, backend).read_bytes())
        history = cattrs.structure(document, History)
    except (OSError, ValueError, TypeError, RecursionError, cattrs.BaseValidationError):
        return History()
    if history.version != FORMAT_VERSION:
        return History()
    return history


def update_history(root: Path, run: RunResult, jobs: Sequence[Job]) -> None:
    """Add the durations and the failures of a run to the history."""
    history = read_history(root, run.run.backend)
    for job, result in zip(jobs, run.all_jobs, strict=True):
        # The time of a job that was carried over may be from another machine.
        if is_measured(result, run) and not result.carried:
            history.seconds[job.key] = (result.seconds, run.last_time)
    pairs = [(job, result) for job, result in zip(jobs, run.all_jobs, strict=True) if not run.has_left_out(result)]
    for job, result in pairs:
        failed_by_file = history.failed.setdefault(job.group, {})
        failed_before = [test for file in job.pick_own_files(failed_by_file) for test in failed_by_file.pop(file)]
        _add_failures(failed_by_file, _keep_undecided(failed_before, job, result, run.run.selective))
    # Only now, because a file may be split into several jobs, and one of them must not settle another's new failure.
    for job, result in pairs:
        _add_failures(history.failed[job.group], _list_failures(job, result))
    file = _locate_history(root, run.run.backend)
    file.parent.mkdir(parents=True, exist_ok=True)
    replace_file(file, json.dumps(vars(history)).encode())


def _add_failures(failed_by_file: dict[str, list[str]], tests: Sequence[str]) -> None:
    known = {test for file in {NodeId.parse(test).path for test in tests} for test in failed_by_file.get(file, ())}
    for test in dict.fromkeys(tests):
        if test not in known:
            failed_by_file.setdefault(NodeId.parse(test).path, []).append(test)


def _list_failures(job: Job, result: JobResult) -> list[str]:
    failures = []
    for case in result.cases:
        if case.outcome not in BAD_OUTCOMES:
            continue
        if job.takes_any_file:
            # Nothing can tell such a command to run only some tests.
            failures.append(job.file)
        elif case.fault and case.fault.in_teardown:
            # A shared fixture may have failed, and this test alone may not show that again.
            failures.append(NodeId.parse(case.test).path)
        else:
            failures.append(case.test)
    return failures


def _keep_undecided(failed_before: Sequence[str], job: Job, result: JobResult, is_filtered: bool) -> list[str]:
    """Keep the earlier failures that this run says nothing about.

    A test that is gone is dropped, but only after its file has run: the test may be there under another id.
    """
    decided = {case.test for case in result.cases if case.was_tried and case.message != NOT_CALLED}
    set_aside = [case.test for case in result.cases if case.outcome == "needs-card"]
    deselected_functions = {NodeId.parse(test).function for test in result.deselected}
    missing = {test for attempt in result.tries if attempt.selection for test in attempt.selection.missing}
    is_complete = _has_run_all_that_was_selected(job, result)

    def is_settled(test: str) -> bool:
        if test in decided or any(covers_node(node, test) for node in set_aside):
            return True
        if not is_complete or not job.may_run(test) or NodeId.parse(test).function in deselected_functions:
            return False
        if test == job.file:
            return not (is_filtered and result.deselected)
        return test in missing or not is_filtered

    return [test for test in failed_before if not is_settled(test)]


def _has_run_all_that_was_selected(job: Job, result: JobResult) -> bool:
    if job.only or result.end is None or result.end.ending != "finished":
        return False
    if any(not case.was_tried or case.message == NOT_CALLED for case in result.cases):
        return False
    # With `--collect-only` there are tests, and no results.
    return bool(result.cases) or result.has_no_tests


def _locate_history(root: Path, backend: str) -> Path:
    digest = hashlib.sha256(os.fsencode(root.resolve())).hexdigest()
    return cache_folder() / "history" / f"{digest[:DIGEST_LENGTH]}-{backend}.json"
