"""Answer pytest's `--help` and its like. They run no test, so they need no card and only one process."""

import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from cardlane.backends import BACKENDS
from cardlane.errors import Status
from cardlane.lanes import Job
from cardlane.lanes.commands import runs_pytest, spell_from_cwd
from cardlane.lanes.pytest_args import read_pytest_args
from cardlane.runner.exec_command import print_notice
from cardlane.runner.job_environment import build_pythonpath_folder, make_job_environment
from cardlane.runner.request import RunRequest

HELP_OPTIONS = ("-h", "--help", "-V", "--version", "--markers")


def asks_for_help(pytest_args: Sequence[str], jobs: Sequence[Job]) -> bool:
    """Tell whether pytest would only print its help. For other commands, the same words may mean anything."""
    if not any(runs_pytest(job.lane) for job in jobs):
        return False
    return any(argument.option in HELP_OPTIONS for argument in read_pytest_args(pytest_args))


def show_pytest_help(request: RunRequest) -> int:
    """Call pytest as the first job would, so that the help has the options of its plugins and conftest files."""
    job = next(job for job in request.jobs if runs_pytest(job.lane))
    root = request.project.root
    backend = BACKENDS[request.backend](request.project, request.env, print_notice)
    with tempfile.TemporaryDirectory(prefix="cardlane-") as scratch:
        folder = build_pythonpath_folder(Path(scratch, "pythonpath"), backend)
        environment = make_job_environment(job.lane, request.python, backend, root, folder)
        command = [environment.python, "-m", "pytest", "-p", "cardlane.testing.plugin"]
        if not job.is_suite and job.lane.paths:
            command.append(f"./{spell_from_cwd(job.file, job.lane)}")
        command += request.pytest_args
        process = subprocess.run(command, cwd=root / job.lane.cwd, env=environment.job_env, check=False)
    if process.returncode != 0:
        return Status.USAGE
    return Status.PASSED
