"""What happens in a run. The runner emits these; every report is built from them alone.

All but the `Fleeting` ones are stored in `events.jsonl`, whose format docs/formats.md describes. A field that is added
needs a default, so that earlier runs still open.
"""

import dataclasses
import json
import re
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Literal

FORMAT_VERSION = 1
EVENTS_FILE, JUNIT_FILE, HTML_FILE = "events.jsonl", "junit.xml", "report.html"
LONGEST_LINE_BYTES = 1 << 26

Outcome = Literal["passed", "failed", "error", "skipped", "xfailed", "needs-card"]
Ending = Literal["finished", "broken", "bad-usage", "interrupted", "stopped"]
Cause = Literal["test", "hardware", "ports", "environment", "missing-op", "missing-model"]
Requeue = Literal["exclusive", "hardware", "lost", "rest", "retry"]
# After these a job starts afresh, and only its new try is reported.
FRESH_STARTS = ("exclusive", "hardware", "lost")


@dataclass(frozen=True, kw_only=True)
class Event:
    time: float = field(default_factory=time.time)


@dataclass(frozen=True)
class Fleeting(Event):
    """Of use only to someone who is watching."""


Emit = Callable[[Event], None]


@dataclass(frozen=True)
class PlannedJob:
    lane: str
    target: str
    cards: int
    log: str
    skip: str | None = None
    seconds: float = 0
    # The command that runs the job again, up to where a test is named, and its file as that command spells it.
    repeat: tuple[str, ...] = ()
    path: str | None = None
    # The reasons by file or node id, where all of the job needs a card and so no process starts.
    needs_card: Mapping[str, str] = field(default_factory=dict)

    @property
    def starts_process(self) -> bool:
        return self.skip is None and not self.needs_card


@dataclass(frozen=True)
class Shard:
    """Shards with one `split` were cut from the same jobs in the same way."""

    index: int
    count: int
    split: str
    # The lanes of which other shards hold files too.
    divided_lanes: tuple[str, ...] = ()


@dataclass(frozen=True)
class RunStarted(Event):
    """Later events name a job by its index in `jobs`."""

    backend: str
    lanes: tuple[str, ...]
    jobs: tuple[PlannedJob, ...]
    selective: bool
    version: int = FORMAT_VERSION
    shard: Shard | None = None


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
class JobBlocked(Event):
    """A job that the host can no longer run."""

    job: int
    reason: str


@dataclass(frozen=True)
class CardsSeen(Event):
    """The cards that the run may use. `host` is set where it has several."""

    cards: tuple[int, ...]
    host: str = ""


@dataclass(frozen=True)
class CardsSetAside(Event):
    cards: tuple[int, ...]
    reason: str
    host: str = ""


@dataclass(frozen=True)
class CardsReturned(Event):
    cards: tuple[int, ...]
    reason: str
    host: str = ""


@dataclass(frozen=True)
class Forecast(Fleeting):
    seconds_left: float


@dataclass(frozen=True)
class JobStarted(Event):
    job: int
    cards: tuple[int, ...]
    chip: str
    lane_chip: str | None
    ports: tuple[int, int]
    python: str
    exclusive: bool = False
    host: str = ""


@dataclass(frozen=True)
class JobOutput(Fleeting):
    """A piece of a job's log, or of a `prepare` command's. What follows the last one is in the log alone."""

    text: str
    job: int | None = None
    is_last: bool = False


@dataclass(frozen=True)
class Fault:
    """Whose fault a failure is, the first failing rank's lines, and the end of the test's own output."""

    cause: Cause
    meaning: str = ""
    evidence: str = ""
    output: str = ""
    # A shared fixture is torn down with whichever test comes last, so that test alone may not show the failure again.
    in_teardown: bool = False
    # What to put into the config, where the virtual device lacks what the test needs.
    cure: str = ""


@dataclass(frozen=True)
class VersionsSeen(Event):
    job: int
    versions: Mapping[str, str]


@dataclass(frozen=True)
class Substituted(Event):
    """A job used something in place of the real thing. Today's kinds are `tiny-model` and `twin`."""

    job: int
    kind: str
    name: str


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
    line: int | None = None
    fault: Fault | None = None


@dataclass(frozen=True)
class JobFinished(Event):
    """The end of one try. Unless it simply finished, `problem` says what became of it."""

    job: int
    ending: Ending
    seconds: float
    problem: str = ""
    log_tail: str = ""
    fault: Fault | None = None
    stacks: str = ""
    leftovers: tuple[str, ...] = ()


@dataclass(frozen=True)
class JobRequeued(Event):
    job: int
    reason: Requeue
    text: str


@dataclass(frozen=True)
class RunFinished(Event):
    """`error` is set where the host stopped the run, `signal` where a signal did, and `stopped` where failures did."""

    error: str | None = None
    signal: int | None = None
    stopped: str | None = None


def _name(kind: type[Event]) -> str:
    return re.sub(r"(?<=.)(?=[A-Z])", "-", kind.__name__).lower()


_KINDS = {_name(kind): kind for kind in (*Event.__subclasses__(), *Fleeting.__subclasses__())}


def to_line(event: Event) -> str:
    return json.dumps({"event": _name(type(event)), **dataclasses.asdict(event)}) + "\n"


def from_line(line: bytes) -> Event | None:
    """None for a kind of event that a later release added. A line that is no event raises ValueError."""
    import cattrs

    try:
        fields = json.loads(line)
        return cattrs.structure(fields, kind) if (kind := _KINDS.get(fields["event"])) else None
    except cattrs.BaseValidationError as error:
        raise ValueError("; ".join(cattrs.transform_error(error))) from None
    except (KeyError, TypeError, RecursionError):
        raise ValueError("it is no object with an `event`") from None
