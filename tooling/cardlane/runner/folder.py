"""A run's folder: its events, logs and reports."""

import contextlib
import fcntl
import json
import os
import re
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from cardlane.environments import cache_folder
from cardlane.errors import HostError, UsageError
from cardlane.events import Event, JobOutput, to_line

EVENTS = "events.jsonl"
JUNIT = "junit.xml"
LARGEST_FIRST_EVENT_BYTES = 1 << 26


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path

    def record(self, event: Event) -> None:
        if not isinstance(event, JobOutput):
            with open(self.path / EVENTS, "a", encoding="utf-8") as events:
                events.write(to_line(event))


def log_name(index: int, lane: str, target: str) -> str:
    """Counted from the run's folder. The index keeps apart names that flatten to the same text."""
    flat = re.sub(r"[^\w.-]+", "-", target.removesuffix(".py"))
    return f"logs/{index:03}-{lane[:24]}-{flat[-50:]}.log"


@contextlib.contextmanager
def claimed_folder(root: Path, out: Path | None) -> Iterator[RunFolder]:
    path = out or _new_folder(root)
    if path.exists() and not path.is_dir():
        raise UsageError(f"--out names {path}, which is not a folder.")
    path.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(path, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise HostError(f"Another run is using {path}.", "Wait for it, or give this one another --out.") from None
        for name in (*_earlier_logs(path), JUNIT, EVENTS):
            (path / name).unlink(missing_ok=True)
        yield RunFolder(path)
    finally:
        os.close(descriptor)
        if out is None and not any(path.iterdir()):
            path.rmdir()


def _new_folder(root: Path) -> Path:
    runs = root / ".cardlane/runs"
    try:
        runs.mkdir(parents=True, exist_ok=True)
        (runs.parent / ".gitignore").write_text("*\n")
    except OSError:
        runs = cache_folder() / "runs"
        runs.mkdir(parents=True, exist_ok=True)
    return Path(tempfile.mkdtemp(prefix=time.strftime("%Y%m%d-%H%M%S-"), dir=runs))


def _not_ours(file: Path) -> UsageError:
    return UsageError(f"{file} is not from a cardlane run, so it isn't replaced.", "Move it, or choose another --out.")


def _earlier_logs(path: Path) -> list[str]:
    """Only those that the earlier run itself lists: whatever else is in the folder is the user's."""
    if not (path / EVENTS).exists():
        if (path / JUNIT).exists():
            raise _not_ours(path / JUNIT)
        return []
    with open(path / EVENTS, "rb") as events:
        first = events.readline(LARGEST_FIRST_EVENT_BYTES)
    ours = b'{"event": "run-started"'
    if not first.startswith(ours[: len(first)]):
        raise _not_ours(path / EVENTS)
    try:
        return [job["log"] for job in json.loads(first)["jobs"] if re.fullmatch(r"logs/[^/\0]+\.log", job["log"])]
    except (ValueError, LookupError, TypeError):
        return []  # The earlier run died while it wrote this line, and so before any log.
