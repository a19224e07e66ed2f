"""Keep each job's coverage, with all its ranks, as one data file. `cardlane.agent.measuring` does the measuring."""

import os
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

from cardlane import events
from cardlane.agent.coverage_notes import CONFIG_VARIABLE, NOTES_FILE, ROOT_VARIABLE
from cardlane.errors import HostError
from cardlane.impact.record import RECORD_SUFFIX
from cardlane.lanes import Job
from cardlane.pythons.coverage import has_coverage, lend_coverage
from cardlane.pythons.probe import ProbeError, ask_python
from cardlane.results.run import RunResult
from cardlane.runner.job_environment import JobEnvironment
from cardlane.runner.job_records import JobRecords
from cardlane.runner.request import RunRequest
from cardlane.store.run_folder import RunFolder

# It combines the data files in a folder, and answers with the lines that ran in each source file.
_COMBINE = """\
import glob, os, sys
import coverage

config, data_file, folder = sys.argv[1:]
measurement = coverage.Coverage(data_file=data_file, data_suffix=False, config_file=config or True)
measurement.combine(glob.glob(os.path.join(glob.escape(folder), "data.*")), strict=True)
measurement.save()
data = measurement.get_data()
answer = {file: data.lines(file) for file in data.measured_files()}
"""


@dataclass(frozen=True)
class _MeasuredJob:
    job: Job
    environment: JobEnvironment
    # It has one data file for each process of the job, and the notes of all its tries.
    folder: Path


class JobCoverage:
    """Collects the data files of a run's jobs. At the run's end, it combines them and writes each job's record."""

    def __init__(self, request: RunRequest, result: RunResult, scratch: Path) -> None:
        self._result = result
        self._request = request
        self._root = request.project.root
        self._scratch = scratch
        self._config = ""
        if request.project.coverage_config:
            self._config = str(self._root / request.project.coverage_config)
        # For each Python that is measured, the folders that its `PYTHONPATH` needs for that.
        self._import_folders: dict[str, list[str]] = {}
        # By the job's key.
        self._measured: dict[str, _MeasuredJob] = {}
        self._records: JobRecords | None = None

    def enable(self, environment: JobEnvironment) -> None:
        """Measure the jobs on this Python. Nothing is installed into it, so one without coverage borrows a copy."""
        if self._config and not os.path.isfile(self._config):
            raise HostError(f"tool.cardlane.coverage-config names {self._config}, which is not a file.")
        self._records = self._records or JobRecords(self._request)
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
            return {ROOT_VARIABLE: ""}
        folders = [environment.env["PYTHONPATH"], *self._import_folders[environment.python]]
        return {ROOT_VARIABLE: str(self._root), CONFIG_VARIABLE: self._config, "PYTHONPATH": os.pathsep.join(folders)}

    def keep(self, job: Job, environment: JobEnvironment, job_folder: Path) -> None:
        """Take the data files and the notes out of a try's folder, before that is removed."""
        if self._records is None:
            return
        if job.key not in self._measured:
            self._measured[job.key] = _MeasuredJob(job, environment, Path(tempfile.mkdtemp(dir=self._scratch)))
        folder = self._measured[job.key].folder
        for file in job_folder.glob("coverage.*"):
            shutil.move(file, folder / f"data.{file.name}")
        with open(folder / NOTES_FILE, "ab") as all_notes:
            if (job_folder / NOTES_FILE).exists():
                all_notes.write((job_folder / NOTES_FILE).read_bytes())

    def discard(self, job: Job) -> None:
        """Forget the data of a job that starts afresh."""
        self._measured.pop(job.key, None)

    def write(self, run_folder: RunFolder, emit: events.Emit) -> None:
        """Write each job's data file and record. Call it at the run's end, when no card waits for it."""
        for job, result in zip(self._request.jobs, self._result.all_jobs, strict=True):
            measured = self._measured.get(job.key)
            if measured is None or self._records is None:
                continue
            file = run_folder.coverage_of(measured.job)
            file.parent.mkdir(exist_ok=True)
            try:
                lines = self._combine(measured, file)
            except ProbeError as error:
                emit(events.Notice(f"Warning: {job.file} has no coverage: {error.reason}"))
                lines = {}
            notes = (measured.folder / NOTES_FILE).read_bytes()
            self._records.write(measured.job, result, notes, lines, file.with_suffix(RECORD_SUFFIX))

    def _combine(self, measured: _MeasuredJob, file: Path) -> dict[str, list[int]]:
        if not any(measured.folder.glob("data.*")):
            return {}
        environment = measured.environment
        env = {**environment.env, **self.variables(environment)}
        arguments = [self._config, str(file), str(measured.folder)]
        return dict(ask_python(environment.python, _COMBINE, arguments, env=env, cwd=self._root))
