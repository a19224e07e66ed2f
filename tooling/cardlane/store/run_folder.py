"""Create, lock and fill the folder of a run, which contains its events, logs and reports."""

import contextlib
import itertools
import json
import os
import re
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Collection, Iterator
from pathlib import Path

from cardlane.errors import HostError, UsageError
from cardlane.events import (
    EVENTS_FILE,
    FINGERPRINT_FILE,
    HTML_FILE,
    JUNIT_FILE,
    LONGEST_LINE_BYTES,
    Event,
    Fleeting,
    to_line,
)
from cardlane.lanes import Job
from cardlane.paths import cache_folder
from cardlane.store.job_names import log_name, make_stem
from cardlane.store.write_errors import make_write_error

# Each of our reports has its mark within its first `REPORT_HEAD_BYTES`.
REPORT_MARKS = {JUNIT_FILE: b'<testsuites name="cardlane (', HTML_FILE: b"<title>cardlane: "}
REPORT_HEAD_BYTES = 1 << 10
EVENTS_MARK = b'{"event": "run-started"'
FINGERPRINT_MARK = b'{"format": "cardlane-fingerprint"'
# It has a copy of the run that is resumed, until the new run has taken what it needs.
RESUMED_FOLDER = "cardlane-resumed-run"
# The names of a job's files, by folder.
JOB_FILE_PATTERNS = {
    "logs": re.compile(r"(?P<stem>.+)\.(log|cann|try\d+)"),
    "coverage": re.compile(r"(?P<stem>.+)\.(coverage|record\.json)"),
}


class RunFolder:
    """The folder that a run writes to."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._write_error: HostError | None = None

    def record(self, event: Event) -> None:
        """Append the event to the events file.

        This never raises, because it is called in the middle of clean-ups. `check` raises the error later.
        """
        if isinstance(event, Fleeting) or self._write_error:
            return
        try:
            with open(self.path / EVENTS_FILE, "a", encoding="utf-8") as stream:
                stream.write(to_line(event))
        except OSError as error:
            self._write_error = make_write_error(self.path, error)

    def check(self) -> None:
        """Raise the error that kept an event from being recorded, if there was one."""
        if self._write_error:
            raise self._write_error

    def log_of(self, job: Job) -> Path:
        """Return the path of the job's log."""
        return self.path / log_name(job)

    def coverage_of(self, job: Job) -> Path:
        """Return the path of the job's coverage data."""
        return self.path / "coverage" / f"{make_stem(job)}.coverage"

    def retire_log(self, job: Job) -> None:
        """Rename the job's log to `NAME.tryN`, so that the usual name is free for the attempt that is reported."""
        log = self.log_of(job)
        for number in itertools.count(1):
            retired = log.with_suffix(f".try{number}")
            if not retired.exists():
                break
        with contextlib.suppress(FileNotFoundError):
            log.rename(retired)


@contextlib.contextmanager
def claim_folder(
    root: Path, out: Path | None, before_clearing: Callable[[Path], None] | None = None
) -> Iterator[RunFolder]:
    """Lock `out` and remove an earlier run from it. Without `out`, use a new folder, and delete it if unused.

    `before_clearing` gets the folder while the earlier run is still there, because that may be the run to resume.
    """
    path = out or create_folder(root)
    try:
        with lock_folder(path):
            stems = list_job_stems(path)
            require_no_foreign_reports(path)
            if before_clearing:
                before_clearing(path)
            _remove_earlier_run(path, stems)
            yield RunFolder(path)
    finally:
        if out is None and not (path / EVENTS_FILE).exists():
            remove_resumed_run(path)
            if not any(path.iterdir()):
                path.rmdir()


def remove_resumed_run(path: Path) -> None:
    """Remove the copy of a resumed run from a run's folder. A copy without its events counts for nothing."""
    copy = path / RESUMED_FOLDER
    if copy.is_symlink():
        copy.unlink()
    elif copy.is_dir():
        (copy / EVENTS_FILE).unlink(missing_ok=True)
        shutil.rmtree(copy)


@contextlib.contextmanager
def lock_folder(path: Path) -> Iterator[None]:
    """Create the folder if it is missing, and keep other runs out of it."""
    if path.exists() and not path.is_dir():
        raise UsageError(f"--out names {path}, which is not a folder.")
    path.mkdir(parents=True, exist_ok=True)
    with contextlib.ExitStack() as stack:
        # Runs start only on Linux, but `report` works on other systems too.
        if sys.platform == "linux":
            import fcntl

            descriptor = os.open(path, os.O_RDONLY)
            stack.callback(os.close, descriptor)
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                cure = "Wait for that run to end, or choose another --out."
                raise HostError(f"Another run is using {path}.", cure) from None
        yield


def create_folder(root: Path) -> Path:
    """Create a new folder for a run: in the project, or in the cache if the project is read-only."""
    runs = root / ".cardlane/runs"
    try:
        runs.mkdir(parents=True, exist_ok=True)
        (runs.parent / ".gitignore").write_text("*\n")
    except OSError:
        runs = cache_folder() / "runs"
        runs.mkdir(parents=True, exist_ok=True)
    return Path(tempfile.mkdtemp(prefix=time.strftime("%Y%m%d-%H%M%S-"), dir=runs))


def require_no_foreign_reports(path: Path) -> None:
    """Raise if the folder has a report that cardlane didn't write, because that report would be replaced."""
    for name, mark in {**REPORT_MARKS, FINGERPRINT_FILE: FINGERPRINT_MARK}.items():
        file = path / name
        if not file.exists():
            continue
        with open(file, "rb") as report:
            head = report.read(REPORT_HEAD_BYTES)
        if head and mark not in head:
            raise _foreign_file_error(file)


def is_run_folder(path: Path) -> bool:
    """Tell whether cardlane has written a run or a merged report into a folder."""
    for name, mark in {EVENTS_FILE: EVENTS_MARK, **REPORT_MARKS}.items():
        if os.path.isfile(path / name):
            with contextlib.suppress(OSError), open(path / name, "rb") as file:
                if mark in file.read(REPORT_HEAD_BYTES):
                    return True
    return os.path.isdir(path / RESUMED_FOLDER)


def _foreign_file_error(file: Path) -> UsageError:
    return UsageError(
        f"{file} is not from a cardlane run, so cardlane doesn't replace it.",
        "Move the file, or choose another --out.",
    )


def _remove_earlier_run(path: Path, stems: Collection[str]) -> None:
    """Remove only what the earlier run itself lists. All else in the folder belongs to the user."""
    # First, so that no run is resumed whose logs are half gone.
    (path / FINGERPRINT_FILE).unlink(missing_ok=True)
    for file in list_job_files(path, stems):
        if file.suffix == ".cann":
            shutil.rmtree(file)
        else:
            file.unlink()
    for name in (JUNIT_FILE, HTML_FILE, EVENTS_FILE):
        (path / name).unlink(missing_ok=True)


def list_job_stems(path: Path) -> set[str]:
    """Name the jobs of the run in a folder by their stems. A stem is the name of a log without `.log`."""
    return {Path(log).stem for log in _list_earlier_logs(path / EVENTS_FILE)}


def list_job_files(path: Path, stems: Collection[str]) -> list[Path]:
    """List the logs and the coverage files of some jobs in a run's folder."""
    files = []
    for folder, pattern in JOB_FILE_PATTERNS.items():
        for file in (path / folder).glob("*"):
            match = pattern.fullmatch(file.name)
            if match and match["stem"] in stems:
                files.append(file)
    return files


def _list_earlier_logs(events_file: Path) -> list[str]:
    if not events_file.exists():
        return []
    with open(events_file, "rb") as stream:
        first_line = stream.readline(LONGEST_LINE_BYTES)
    # The line may be shorter than the mark, if the earlier run was killed while it wrote the line.
    if not EVENTS_MARK.startswith(first_line[: len(EVENTS_MARK)]):
        raise _foreign_file_error(events_file)
    try:
        logs = [job["log"] for job in json.loads(first_line)["jobs"]]
        return [log for log in logs if re.fullmatch(r"logs/[^/\0]+\.log", log)]
    except (ValueError, LookupError, TypeError):
        # The earlier run was killed while it wrote this line, and so before it wrote any log.
        return []
