"""A run's folder: its events, logs and reports."""

import contextlib
import errno
import hashlib
import itertools
import json
import os
import re
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from cardlane.errors import HostError, UsageError
from cardlane.events import EVENTS_FILE, HTML_FILE, JUNIT_FILE, LONGEST_LINE_BYTES, Event, Fleeting, to_line
from cardlane.lanes import Job
from cardlane.paths import cache_folder

LONGEST_NAME = 120
SPARE_BYTES = 1 << 16
# What each of our reports has near its top.
REPORT_MARKS = {JUNIT_FILE: b'<testsuites name="cardlane (', HTML_FILE: b"<title>cardlane: "}


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._failure: HostError | None = None

    def record(self, event: Event) -> None:
        """It doesn't raise, because it is called in the middle of clean-ups. `check` does."""
        if not isinstance(event, Fleeting) and self._failure is None:
            try:
                with open(self.path / EVENTS_FILE, "a", encoding="utf-8") as events:
                    events.write(to_line(event))
            except OSError as error:
                self._failure = cannot_write(self.path, error)

    def check(self) -> None:
        if self._failure:
            raise self._failure

    def log_of(self, job: Job) -> Path:
        return self.path / log_name(job)

    def coverage_of(self, job: Job) -> Path:
        return self.path / "coverage" / f"{_stem(job)}.coverage"

    def retire_log(self, job: Job) -> None:
        """The job's own name stays with the try that is reported."""
        log = self.log_of(job)
        names = (log.with_suffix(f".try{number}") for number in itertools.count(1))
        with contextlib.suppress(FileNotFoundError):
            log.rename(next(name for name in names if not name.exists()))


def log_name(job: Job) -> str:
    """Counted from the run's folder."""
    return f"logs/{_stem(job)}.log"


def _stem(job: Job) -> str:
    """The same in every run, whatever else is selected. A digest keeps apart names that can't be kept whole."""
    flat = job.file.removesuffix(".py").replace("/", ".")
    if not re.fullmatch(rf"\w[\w/-]{{0,{LONGEST_NAME}}}\.py", job.file, re.ASCII) or not job.lane.name.isascii():
        digest = hashlib.sha256(os.fsencode(f"{job.file}@{job.lane.name}")).hexdigest()[:8]
        flat = re.sub(r"[^\w.-]", "_", flat, flags=re.ASCII)[-LONGEST_NAME:].lstrip(".-") + f"+{digest}"
    return f"{flat}@" + re.sub(r"[^\w.-]", "_", job.lane.name, flags=re.ASCII)


def cannot_write(folder: Path, error: OSError) -> HostError:
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        cure = "Free some space. --out moves a run's folder, and TMPDIR its scratch files."
        return HostError(f"The disk that holds {folder} is full: {error.strerror}.", cure)
    return HostError(f"{folder} can't be written: {error}", "Check its permissions, or choose another --out.")


def require_space(folder: Path) -> None:
    """A full disk breaks pytest in all manner of ways, and no test is to be blamed for those."""
    try:
        with tempfile.TemporaryFile(dir=folder, buffering=0) as file:
            os.posix_fallocate(file.fileno(), 0, SPARE_BYTES)
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise cannot_write(folder, error) from None


@contextlib.contextmanager
def claimed_folder(root: Path, out: Path | None) -> Iterator[RunFolder]:
    """Emptied of an earlier run."""
    path = out or new_folder(root)
    try:
        with locked(path):
            _remove_earlier_run(path)
            yield RunFolder(path)
    finally:
        if out is None and not any(path.iterdir()):
            path.rmdir()


@contextlib.contextmanager
def locked(path: Path) -> Iterator[None]:
    if path.exists() and not path.is_dir():
        raise UsageError(f"--out names {path}, which is not a folder.")
    path.mkdir(parents=True, exist_ok=True)
    with contextlib.ExitStack() as stack:
        # No run starts elsewhere, though `report` works there.
        if sys.platform == "linux":
            import fcntl

            stack.callback(os.close, descriptor := os.open(path, os.O_RDONLY))
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise HostError(f"Another run is using {path}.", "Wait for it, or choose another --out.") from None
        yield


def new_folder(root: Path) -> Path:
    runs = root / ".cardlane/runs"
    try:
        runs.mkdir(parents=True, exist_ok=True)
        (runs.parent / ".gitignore").write_text("*\n")
    except OSError:
        runs = cache_folder() / "runs"
        runs.mkdir(parents=True, exist_ok=True)
    return Path(tempfile.mkdtemp(prefix=time.strftime("%Y%m%d-%H%M%S-"), dir=runs))


def require_no_foreign_reports(path: Path) -> None:
    for name, mark in REPORT_MARKS.items():
        if (path / name).exists():
            with open(path / name, "rb") as report:
                if (top := report.read(1 << 10)) and mark not in top:
                    raise _not_ours(path / name)


def _not_ours(file: Path) -> UsageError:
    return UsageError(f"{file} is not from a cardlane run, so it isn't replaced.", "Move it, or choose another --out.")


def _remove_earlier_run(path: Path) -> None:
    """Only what the earlier run itself lists: whatever else is in the folder is the user's."""
    logs = _earlier_logs(path / EVENTS_FILE) if (path / EVENTS_FILE).exists() else []
    require_no_foreign_reports(path)
    stems = {Path(log).stem for log in logs}
    for file in (*(path / "logs").glob("*"), *(path / "coverage").glob("*.coverage")):
        if file.stem in stems and re.fullmatch(r"\.(log|coverage|try\d+)", file.suffix):
            file.unlink()
        elif file.stem in stems and file.suffix == ".cann":
            shutil.rmtree(file)
    for name in (JUNIT_FILE, HTML_FILE, EVENTS_FILE):
        (path / name).unlink(missing_ok=True)


def _earlier_logs(file: Path) -> list[str]:
    with open(file, "rb") as events:
        first = events.readline(LONGEST_LINE_BYTES)
    ours = b'{"event": "run-started"'
    if not first.startswith(ours[: len(first)]):
        raise _not_ours(file)
    try:
        return [job["log"] for job in json.loads(first)["jobs"] if re.fullmatch(r"logs/[^/\0]+\.log", job["log"])]
    except (ValueError, LookupError, TypeError):
        return []  # The earlier run died while it wrote this line, and so before any log.
