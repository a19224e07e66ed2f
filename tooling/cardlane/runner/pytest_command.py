"""The command that starts a job's pytest, and the job spec that tells our plugin what to run."""

import os
from pathlib import Path

from cardlane.agent import protocol
from cardlane.agent.job_spec import JobSpec
from cardlane.lanes import Job
from cardlane.lanes.commands import spell_from_cwd
from cardlane.runner.job_environment import JobEnvironment
from cardlane.runner.request import RunRequest
from cardlane.scheduling.queue import QueuedJob

PLUGINS = ("cardlane.testing.plugin", "cardlane.agent.pytest_plugin")


def make_job_spec(
    queued: QueuedJob, request: RunRequest, root: Path, messages: Path, log: Path, refusals: Path
) -> JobSpec:
    """Say what `cardlane.agent.pytest_plugin` is to do. The job's file counts from `root`."""
    job = queued.job
    return JobSpec(
        root=str(root),
        file=job.file,
        start=job.start_folder,
        searches={folder: list(names) for folder, names in job.searches.items()},
        only=_list_planned_tests(job),
        without=list(job.without),
        skips=dict(job.skips),
        needs_card=dict(job.needs_card),
        keep=_choose_replacements(queued),
        allows_pytest_cov=_allows_pytest_cov(request),
        takes_any_file=job.takes_any_file,
        cards=job.lane.cards,
        is_sized_by_tests=job.lane.auto_cards,
        cards_markers=list(request.project.cards_markers),
        messages=str(messages),
        log=str(log),
        refusals=str(refusals),
    )


def _list_planned_tests(job: Job) -> list[str]:
    """List the node ids of a job that runs one size of its file. pytest would stop at one that doesn't exist."""
    if job.known_tests:
        return list(job.only)
    return []


def _allows_pytest_cov(request: RunRequest) -> bool:
    """Tell whether pytest-cov's data can be that of the whole run: there is one job, or the user has jobs append."""
    if request.coverage:
        return False
    is_one_job = len(request.jobs) == 1 and not request.ray and not request.shard
    return is_one_job or "--cov-append" in request.pytest_args


def _choose_replacements(queued: QueuedJob) -> dict[str, str | None]:
    """List the tests that are to run again, each with what runs if pytest no longer collects it. None is everything."""
    return {test: queued.replacements.get(test) for test in queued.tests or queued.job.keep}


def build_pytest_command(job: Job, environment: JobEnvironment, spec_file: Path, maxfail: int | None) -> list[str]:
    """Build the command for one try of a job. The lane's arguments and the user's are still to be added."""
    command = [environment.python, "-m", "pytest"]
    for plugin in PLUGINS:
        command += ["-p", plugin]
    # Uncaptured, output reaches the log as it is written, and survives a pytest that is killed.
    command += ["--capture=no", "--verbose", f"{protocol.JOB_SPEC_OPTION}={spec_file}"]
    # A file that a job's search finds must not keep the job's own file from running.
    command.append("--continue-on-collection-errors")
    if maxfail:
        command.append(f"--maxfail={maxfail}")

    nodes = job.only or (job.folder or job.file,)
    if job.only and set(job.only) <= set(job.known_tests):
        nodes = (job.folder or job.file,)
    if job.is_suite:
        # The project's own pytest settings and conftest files are meant for its own tests.
        command += ["-c", str(environment.pythonpath_folder / "cardlane/suites/pytest.ini"), "-p", "no:cacheprovider"]
        command.append(f"--rootdir={environment.pythonpath_folder}")
        command += [f"{environment.pythonpath_folder}/{node}" for node in nodes]
    else:
        # Relative, because pytest refuses a path with a bracket, which the root's may have.
        command += [os.path.join(".", spell_from_cwd(node, job.lane)) for node in nodes]
    return command
