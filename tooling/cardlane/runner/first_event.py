"""Describe a run before it starts. Reports know its jobs only from this event."""

import os
import shutil
import uuid
from collections.abc import Mapping
from pathlib import Path

from cardlane import events
from cardlane.lanes import Job
from cardlane.lanes.commands import list_command_words, runs_pytest
from cardlane.runner.request import RunRequest
from cardlane.runner.resume.arguments import digest_arguments
from cardlane.store.job_names import log_name


def describe_run(request: RunRequest) -> events.RunStarted:
    """Make the first event of a run."""
    lanes = tuple(lane.name for lane in request.lanes)
    jobs = [_describe_job(job, seconds, request) for job, seconds in zip(request.jobs, request.seconds, strict=True)]
    arguments = digest_arguments(request)
    return events.RunStarted(
        backend=request.backend,
        lanes=lanes,
        jobs=tuple(jobs),
        selective=request.is_selective,
        shard=request.shard,
        taken_by_other_lanes=request.taken_by_other_lanes,
        since=request.since,
        unaffected=tuple(request.unaffected),
        left_to_unit=tuple(request.left_to_unit),
        stale_entries=tuple(request.stale_entries),
        label=request.label,
        id=uuid.uuid4().hex,
        arguments=arguments,
        replaces=_list_replaced_runs(request, arguments),
    )


def _list_replaced_runs(request: RunRequest, arguments: Mapping[str, str]) -> tuple[str, ...]:
    """List the resumed run and those that it has replaced. A run with other arguments has tested something else."""
    if request.resumed is None:
        return ()
    ids: list[str] = []
    for earlier in request.resumed.starts:
        if earlier.id and earlier.arguments == arguments:
            ids += [*earlier.replaces, earlier.id]
    return tuple(dict.fromkeys(ids))


def _describe_job(job: Job, seconds: float, request: RunRequest) -> events.PlannedJob:
    path = None
    # A command without `paths` runs as a whole, so its lane is all that there is to name.
    if not job.is_suite and job.lane.paths:
        path = os.path.relpath(request.project.root / job.file)
    variant = None
    if job.variant:
        variant = job.variant.name
    command: list[str] = []
    if job.lane.command:
        command = list_command_words(job.lane)
    return events.PlannedJob(
        lane=job.lane.name,
        target=job.file,
        cards=job.lane.cards,
        log=log_name(job),
        skip=job.skip_reason,
        seconds=seconds,
        repeat=_build_repeat_command(job, request),
        path=path,
        needs_card=job.all_needs_card,
        variant=variant,
        command=tuple(command),
        chosen_because=job.chosen_because,
        runs_whole_file=job.runs_whole_file,
    )


def _build_repeat_command(job: Job, request: RunRequest) -> tuple[str, ...]:
    """Build the command that runs the job again, up to where a test is named."""
    if job.lane.name not in request.project.lanes:
        command = ["cardlane", "run"]
    elif "NOX_CURRENT_SESSION" in request.env and not shutil.which("cardlane", path=request.env.get("PATH")):
        # Under pipx and uvx there is no `cardlane` to call.
        command = ["nox", "-s", f"e2e-{job.lane.name}", "--"]
    else:
        command = ["cardlane", "run", job.lane.name]

    if job.is_suite:
        command += ["--suite", Path(job.file).stem.removeprefix("test_")]
    if job.variant:
        command.append(f"--variant={job.variant.name}")
    if request.backend == "virtual":
        command += ["--backend", request.backend]
    if request.python:
        command += ["--python", request.python]
    if request.ray:
        command += ["--ray", request.ray]
    if request.any_chip:
        command.append("--any-chip")
    if request.pytest_args and not runs_pytest(job.lane) and any(runs_pytest(other.lane) for other in request.jobs):
        # The user's words were meant for the pytest of other jobs.
        return (*command, "--")
    return (*command, "--", *request.pytest_args)
