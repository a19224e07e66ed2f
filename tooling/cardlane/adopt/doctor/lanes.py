"""Check that the folders and the programs that the lanes need are on this host."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from cardlane.adopt.doctor.report import Problem
from cardlane.config import Lane, Project
from cardlane.lanes import make_jobs
from cardlane.pythons.activation import activate
from cardlane.pythons.discovery import PythonInfo


def check_lane(project: Project, lane: Lane, python: PythonInfo, env: Mapping[str, str]) -> Iterator[Problem]:
    """Check the lane's `cwd` and the program of its `command`, as a run on this Python would."""
    if not lane.command and lane.cwd == ".":
        return
    # Late, because the runner needs Linux.
    from cardlane.runner.job_environment import JobEnvironment
    from cardlane.runner.obstacles import find_obstacle

    for job in make_jobs(project, [lane]):
        job_env = activate(Path(python.path), Path(python.prefix), {**env, **job.lane.env})
        obstacle = find_obstacle(job, JobEnvironment(python.path, job_env, job_env, project.root), project.root)
        if obstacle is None:
            continue
        subject = f"lane {lane.name}"
        if lane.prepare:
            yield Problem("warning", subject, obstacle, "That is fine if the lane's `prepare` command provides it.")
        else:
            yield Problem("error", subject, obstacle, "Provide it, or correct the lane's table.")
        return
