"""Find what keeps a job from starting. A run asks this before it leases a card, and `doctor` asks it too."""

import os
import shutil
from pathlib import Path

from cardlane.config.placeholders import fill_placeholders
from cardlane.lanes import Job
from cardlane.lanes.commands import spell_for_command
from cardlane.runner.job_environment import JobEnvironment, name_program


def find_obstacle(job: Job, environment: JobEnvironment, root: Path) -> str | None:
    """Say, in a sentence about its lane, which folder or program the job lacks. Return None if it lacks none."""
    folder = root / job.lane.cwd
    if not folder.is_dir():
        return f"Its `cwd`, {folder}, is not a folder."
    if not job.lane.command:
        return None
    word = fill_placeholders(job.lane.command[0], {"file": spell_for_command(job.file, job.lane)})
    program = name_program(word, environment)
    if "/" not in program:
        if shutil.which(program, path=environment.job_env.get("PATH")):
            return None
        return f"Its command needs {program}, which is neither beside {environment.python} nor on PATH."
    if not (folder / program).is_file():
        return f"Its command needs {folder / program}, which doesn't exist."
    if not os.access(folder / program, os.X_OK):
        return f'Its command needs {folder / program}, which is not executable. Put "bash" or "{{python}}" before it.'
    return None
