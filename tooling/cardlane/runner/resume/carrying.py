"""Store a run's fingerprint, and carry over what passed in the run that it resumes."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path

from cardlane import events
from cardlane.config import Lane
from cardlane.errors import HostError
from cardlane.lanes import Job
from cardlane.phrases import counted
from cardlane.results.carry_over import carry_job_over
from cardlane.results.job import JobResult
from cardlane.results.run import RunResult
from cardlane.runner.context import ActiveRun, RunContext
from cardlane.runner.job_environment import JobEnvironment
from cardlane.runner.resume.differences import compare_arguments, compare_fingerprints, find_outputs
from cardlane.runner.resume.fingerprint import take_fingerprint
from cardlane.scheduling.needs import Need
from cardlane.scheduling.queue import QueuedJob
from cardlane.store.fingerprint import Fingerprint, write_fingerprint
from cardlane.store.job_names import log_name
from cardlane.store.resumed_run import take_job_files
from cardlane.store.run_folder import RunFolder, remove_resumed_run


def announce_obstacle(run: ActiveRun) -> None:
    """Say at once if the folder of `--resume` has no run that can be resumed."""
    resumed = run.request.resumed
    if resumed is None:
        return
    if resumed.problem:
        _refuse(run, resumed.problem)
    elif resumed.result is None:
        run.emit(events.Notice(f"There is no run to resume in {resumed.name}, so all jobs run."))


def _refuse(run: ActiveRun, reason: str) -> None:
    assert run.request.resumed is not None
    text = f"Warning: nothing is carried over from {run.request.resumed.name}, so all jobs run. {reason}"
    run.emit(events.Notice(text))


class CarryOver:
    """Compares a run on this host with the run that it resumes, if there is one.

    After `prepare`, call `compare`, then `carry`, and then `finish`.
    """

    def __init__(self, context: RunContext) -> None:
        self._context = context
        self._run = context.run
        self._fingerprint: Fingerprint | None = None
        # The earlier run and its fingerprint, for as long as nothing is known to differ.
        self._earlier_run: RunResult | None = None
        self._earlier_fingerprint: Fingerprint | None = None
        # By log, because that name is the same for a job in every run.
        self._earlier_jobs: dict[str, JobResult] = {}
        self._jobs_without_coverage = 0
        resumed = self._run.request.resumed
        if resumed and resumed.result:
            self._earlier_run = resumed.result
            self._earlier_fingerprint = resumed.fingerprint
            self._earlier_jobs = {job.plan.log: job for job in resumed.result.jobs}

    def list_needs_met_before(self, jobs: Sequence[QueuedJob]) -> set[Need]:
        """List the needs of the jobs that the earlier run has taken, unless that run is known to differ."""
        return {queued.need for queued in jobs if log_name(queued.job) in self._earlier_jobs}

    def compare(self, lanes: Sequence[Lane], environments: Mapping[str, JobEnvironment]) -> None:
        """Take this run's fingerprint. If the earlier run differs, say how."""
        if self._run.request.ray:
            # This is one of several hosts, and it knows only its own part.
            return
        try:
            self._fingerprint = take_fingerprint(lanes, environments, self._context)
        except (HostError, OSError) as error:
            self._run.emit(events.Notice(f"This run has no fingerprint, so it can't be resumed. {error}"))
            if self._earlier_run:
                self._forget_earlier_run("This run has no fingerprint to compare.")
            return
        if self._earlier_run is None or self._earlier_fingerprint is None:
            return

        root = self._run.request.project.root
        started_at = self._run.result.run.time
        outputs = find_outputs(root, self._earlier_run, self._earlier_fingerprint, self._fingerprint, started_at)
        streams = sorted({*self._earlier_fingerprint.streams, *self._fingerprint.streams})
        self._fingerprint = dataclasses.replace(self._fingerprint, outputs=outputs, streams=tuple(streams))
        differences = compare_arguments(self._earlier_run.run, self._run.result.run)
        differences += compare_fingerprints(self._earlier_fingerprint, self._fingerprint)
        if differences:
            self._forget_earlier_run("\n".join(["These differ from that run:", *differences]))

    def carry(self, jobs: Sequence[QueuedJob]) -> list[QueuedJob]:
        """Keep the results that still hold, with their files. Return what is left to run."""
        carried = []
        left = []
        for queued in jobs:
            event = self._find_results(queued)
            if event is None:
                left.append(queued)
                continue
            carried.append(event)
            if event.remaining:
                left.append(_keep_only_remaining(queued, event))
        stems = [Path(plan.log).stem for plan in self._run.result.run.jobs]
        whole_stems = {stems[event.job] for event in carried if not event.remaining}
        partial_stems = {stems[event.job] for event in carried if event.remaining}
        take_job_files(self._run.folder.path, whole_stems, partial_stems)
        for event in carried:
            self._run.emit(event)
        if self._jobs_without_coverage:
            jobs_text = counted(self._jobs_without_coverage, "job")
            text = f"The earlier run has no coverage for {jobs_text} that passed, so --coverage repeats that work."
            self._run.emit(events.Notice(text))
        return left

    def finish(self) -> None:
        """Store the fingerprint. From now on the run's folder needs nothing of the earlier run."""
        self._run.folder.check()
        if self._fingerprint:
            write_fingerprint(self._run.folder.path, self._fingerprint)
        remove_resumed_run(self._run.folder.path)

    def _forget_earlier_run(self, reason: str) -> None:
        self._earlier_run = None
        self._earlier_jobs = {}
        _refuse(self._run, reason)

    def _find_results(self, queued: QueuedJob) -> events.JobCarriedOver | None:
        job = queued.job
        earlier = self._earlier_jobs.get(log_name(job))
        if earlier is None or self._earlier_run is None:
            return None
        if self._run.request.coverage:
            # A job's coverage must be that of all its tests.
            event = carry_job_over(earlier, queued.index, may_split=False)
            if event and not _has_coverage(job, self._earlier_run.folder):
                self._jobs_without_coverage += 1
                return None
            return event
        # A command may do more than run pytest, and its exit status is that of the whole.
        return carry_job_over(earlier, queued.index, may_split=not job.lane.command)


def _has_coverage(job: Job, folder: Path) -> bool:
    data_file = RunFolder(folder).coverage_of(job)
    return data_file.is_file() and data_file.with_suffix(".record.json").is_file()


def _keep_only_remaining(queued: QueuedJob, event: events.JobCarriedOver) -> QueuedJob:
    share = len(event.remaining) / (len(event.remaining) + len(event.tests))
    job = dataclasses.replace(queued.job, keep=event.remaining)
    return dataclasses.replace(queued, job=job, seconds=queued.seconds * share)
