"""Each job's coverage, with all its ranks, as one data file. `cardlane.agent.sitecustomize` does the measuring."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from cardlane import events
from cardlane.lanes import Job
from cardlane.pythons.cached_env import environment_with
from cardlane.pythons.coverage import COVERAGE_REQUIREMENT
from cardlane.runner.job_environment import JobEnvironment
from cardlane.store.run_folder import RunFolder

_WHERE = "import coverage; assert coverage.version_info >= (7, 13); print(coverage.__path__[0])"


class JobCoverage:
    def __init__(self, root: Path, scratch: Path) -> None:
        self.root, self.scratch = root, scratch
        self._paths: dict[str, list[str]] = {}
        self._pieces: dict[tuple[str, str], tuple[Job, JobEnvironment, Path]] = {}

    def equip(self, target: JobEnvironment) -> None:
        """Nothing is installed into the target Python, so one without coverage borrows a copy that was built for it."""
        if target.python in self._paths:
            return
        self._paths[target.python] = []
        if subprocess.run([target.python, "-c", _WHERE], env=target.env, capture_output=True, check=False).returncode:
            lender = environment_with("coverage", [COVERAGE_REQUIREMENT], base=Path(target.python))
            folder = tempfile.mkdtemp(dir=self.scratch)
            Path(folder, "coverage").symlink_to(
                subprocess.check_output([lender, "-I", "-c", _WHERE], text=True).strip()
            )
            self._paths[target.python] = [folder]

    def variables(self, target: JobEnvironment) -> dict[str, str]:
        if target.python not in self._paths:
            return {"CARDLANE_COVERAGE_ROOT": ""}
        path = os.pathsep.join([target.env["PYTHONPATH"], *self._paths[target.python]])
        return {"CARDLANE_COVERAGE_ROOT": str(self.root), "PYTHONPATH": path}

    def keep(self, job: Job, target: JobEnvironment, job_folder: Path) -> None:
        for piece in job_folder.glob("coverage.*"):
            if (job.lane.name, job.file) not in self._pieces:
                self._pieces[job.lane.name, job.file] = job, target, Path(tempfile.mkdtemp(dir=self.scratch))
            shutil.move(piece, self._pieces[job.lane.name, job.file][2] / f"data.{piece.name}")

    def discard(self, job: Job) -> None:
        self._pieces.pop((job.lane.name, job.file), None)

    def write(self, folder: RunFolder, emit: events.Emit) -> None:
        """At the run's end, when no card waits for it."""
        for job, target, pieces in self._pieces.values():
            file = folder.coverage_of(job)
            file.parent.mkdir(exist_ok=True)
            done = subprocess.run(
                [target.python, "-m", "coverage", "combine", "--quiet", f"--data-file={file}", *pieces.iterdir()],
                env={**target.env, **self.variables(target)},
                cwd=self.root,
                capture_output=True,
                text=True,
                errors="replace",
                check=False,
            )
            if done.returncode:
                emit(events.Notice(f"Warning: {job.file} has no coverage. {done.stdout}{done.stderr}"))
