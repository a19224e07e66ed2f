"""Keep each job's coverage, with all its ranks, as one data file. `cardlane.agent.sitecustomize` does the measuring."""

import os
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from cardlane import events
from cardlane.lanes import Job
from cardlane.pythons.coverage import has_coverage, lend_coverage
from cardlane.runner.job_environment import JobEnvironment
from cardlane.store.run_folder import RunFolder


@dataclass(frozen=True)
class _MeasuredJob:
    job: Job
    environment: JobEnvironment
    # It has one data file for each process of the job.
    folder: Path


class JobCoverage:
    """Collects the data files of a run's jobs, and combines them at the run's end."""

    def __init__(self, root: Path, scratch: Path) -> None:
        self._root = root
        self._scratch = scratch
        # For each Python that is measured, the folders that its `PYTHONPATH` needs for that.
        self._import_folders: dict[str, list[str]] = {}
        # By the job's key.
        self._measured: dict[str, _MeasuredJob] = {}

    def enable(self, environment: JobEnvironment) -> None:
        """Measure the jobs on this Python. Nothing is installed into it, so one without coverage borrows a copy."""
        python = environment.python
        if python in self._import_folders:
            return
        self._import_folders[python] = []
        if not has_coverage(python, environment.env):
            folder = tempfile.mkdtemp(dir=self._scratch)
            lend_coverage(python, Path(folder))
            self._import_folders[python] = [folder]

    def variables(self, environment: JobEnvironment) -> dict[str, str]:
        """Return the environment variables that turn measuring on, or off."""
        if environment.python not in self._import_folders:
            return {"CARDLANE_COVERAGE_ROOT": ""}
        folders = [environment.env["PYTHONPATH"], *self._import_folders[environment.python]]
        return {"CARDLANE_COVERAGE_ROOT": str(self._root), "PYTHONPATH": os.pathsep.join(folders)}

    def keep(self, job: Job, environment: JobEnvironment, job_folder: Path) -> None:
        """Take the data files out of a try's folder, before that is removed."""
        key = job.key
        for file in job_folder.glob("coverage.*"):
            if key not in self._measured:
                self._measured[key] = _MeasuredJob(job, environment, Path(tempfile.mkdtemp(dir=self._scratch)))
            shutil.move(file, self._measured[key].folder / f"data.{file.name}")

    def discard(self, job: Job) -> None:
        """Forget the data of a job that starts afresh."""
        self._measured.pop(job.key, None)

    def write(self, run_folder: RunFolder, emit: events.Emit) -> None:
        """Combine each job's data files. Call it at the run's end, when no card waits for it."""
        for measured in self._measured.values():
            file = run_folder.coverage_of(measured.job)
            file.parent.mkdir(exist_ok=True)
            environment = measured.environment
            combine = [environment.python, "-m", "coverage", "combine", "--quiet", f"--data-file={file}"]
            process = subprocess.run(
                [*combine, *measured.folder.iterdir()],
                env={**environment.env, **self.variables(environment)},
                cwd=self._root,
                capture_output=True,
                text=True,
                errors="replace",
                check=False,
            )
            if process.returncode != 0:
                emit(events.Notice(f"Warning: {measured.job.file} has no coverage. {process.stdout}{process.stderr}"))
