"""What happens in a run. The runner emits these; every report is built from them alone.

All but `JobOutput` are stored in `events.jsonl`, whose format docs/formats.md describes.
"""

import dataclasses
import json
import re
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Literal

FORMAT_VERSION = 1

Outcome = Literal["passed", "failed", "error", "skipped", "xfailed"]
Ending = Literal["finished", "broken", "bad-usage", "interrupted"]


@dataclass(frozen=True, kw_only=True)
class Event:
    time: float = field(default_factory=time.time)


Emit = Callable[[Event], None]


@dataclass(frozen=True)
class PlannedJob:
    lane: str
    target: str
    cards: int
    log: str
    skip: str | None = None


@dataclass(frozen=True)
class RunStarted(Event):
    """Later events name a job by its index in `jobs`."""

    backend: str
    lanes: tuple[str, ...]
    jobs: tuple[PlannedJob, ...]
    selective: bool
    version: int = FORMAT_VERSION


@dataclass(frozen=True)
class Notice(Event):
    text: str


@dataclass(frozen=True)
class LaneLeftOut(Event):
    """A default lane that doesn't fit this host."""

    lane: str
    reason: str


@dataclass(frozen=True)
class LaneBlocked(Event):
    """A lane that should have run, and that the host can't run."""

    lane: str
    reason: str


@dataclass(frozen=True)
class JobStarted(Event):
    job: int
    cards: tuple[int, ...]
    chip: str
    lane_chip: str | None
    ports: tuple[int, int]
    python: str


@dataclass(frozen=True)
class JobOutput(Event):
    """A piece of a job's log, or of a `prepare` command's."""

    text: str


@dataclass(frozen=True)
class VersionsSeen(Event):
    job: int
    versions: Mapping[str, str]


@dataclass(frozen=True)
class TestsCollected(Event):
    job: int
    tests: tuple[str, ...]


@dataclass(frozen=True)
class TestStarted(Event):
    job: int
    test: str


@dataclass(frozen=True)
class TestFinished(Event):
    job: int
    test: str
    outcome: Outcome
    seconds: float
    message: str
    details: str


@dataclass(frozen=True)
class JobFinished(Event):
    """Unless it simply finished, `problem` says what became of it and `log_tail` holds its last lines."""

    job: int
    ending: Ending
    seconds: float
    problem: str = ""
    log_tail: str = ""


@dataclass(frozen=True)
class RunFinished(Event):
    """`error` is set where the host stopped the run, and `signal` where a signal did."""

    error: str | None = None
    signal: int | None = None


def to_line(event: Event) -> str:
    name = re.sub(r"(?<=.)(?=[A-Z])", "-", type(event).__name__).lower()
    return json.dumps({"event": name, **dataclasses.asdict(event)}) + "\n"
