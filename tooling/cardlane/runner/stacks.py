"""Read the stacks that a job's processes have written after a timeout."""

import shutil
from pathlib import Path

from cardlane.agent.sitecustomize import STACKS_FILE
from cardlane.runner import log_reader

REPORTED_BYTES = 1 << 17


def read_stacks(job_folder: Path) -> str:
    """Return the stacks for the reports. If there are very many, those in the middle are left out."""
    file = job_folder / STACKS_FILE
    return log_reader.read_both_ends(file, 0, log_reader.size_of(file), REPORTED_BYTES)


def copy_stacks_to_log(job_folder: Path, log: Path, reason: str) -> None:
    """Add all stacks to the job's log, after a sentence that says why they were taken."""
    with open(log, "ab") as target, open(job_folder / STACKS_FILE, "rb") as stacks:
        target.write(f"\n{reason}\nStacks at the timeout:\n".encode(errors="backslashreplace"))
        shutil.copyfileobj(stacks, target)
