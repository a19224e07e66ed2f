"""The command that starts a job's pytest, and the job spec that tells our plugin what to run."""

import json
import os
from pathlib import Path

from cardlane.agent import protocol
from cardlane.lanes import Job
from cardlane.runner.job_environment import JobEnvironment
from cardlane.runner.request import RunRequest
from cardlane.scheduling.queue import QueuedJob

PLUGINS = ("cardlane.testing.plugin", "cardlane.agent.pytest_plugin")


def write_job_spec(spec_file: Path, queued: QueuedJob, root: Path, messages_file: Path, log: Path) -> None:
    """Write the file that `cardlane.agent.pytest_plugin` reads."""
    job = queued.job
    test_file = None
    if not job.is_suite:
        test_file = str(root / job.file)
    spec = {
        "messages": str(messages_file),
        "log": str(log),
        "file": test_file,
        "without": job.without,
        "skips": dict(job.skips),
        "needs_card": dict(job.needs_card),
        "keep": queued.tests or job.keep,
    }
    spec_file.write_text(json.dumps(spec))


def build_pytest_command(
    job: Job, environment: JobEnvironment, request: RunRequest, spec_file: Path, maxfail: int | None
) -> list[str]:
    """Build the command for one try of a job. The user's own arguments come last."""
    command = [environment.python, "-m", "pytest"]
    for plugin in PLUGINS:
        command += ["-p", plugin]
    # Uncaptured, output reaches the log as it is written, and survives a pytest that is killed.
    command += ["--capture=no", "--verbose", f"{protocol.JOB_SPEC_OPTION}={spec_file}"]
    if maxfail:
        command.append(f"--maxfail={maxfail}")

    nodes = job.only or (job.folder or job.file,)
    if job.is_suite:
        # The project's own pytest settings and conftest files are meant for its own tests.
        command += ["-c", str(environment.pythonpath_folder / "cardlane/suites/pytest.ini"), "-p", "no:cacheprovider"]
        command.append(f"--rootdir={environment.pythonpath_folder}")
        command += [f"{environment.pythonpath_folder}/{node}" for node in nodes]
    else:
        command.append(f"--rootdir={request.project.root}")
        # Relative, because pytest refuses a path with a bracket, which the root's may have.
        command += [os.path.join(".", node) for node in nodes]
    return [*command, *request.pytest_args]
