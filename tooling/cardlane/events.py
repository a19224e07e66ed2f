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
EVENTS_FILE = "events.jsonl"
FINGERPRINT_FILE = "fingerprint.json"
JUNIT_FILE = "junit.xml"
HTML_FILE = "report.html"
LONGEST_LINE_BYTES = 1 << 26

Outcome = Literal["passed", "failed", "error", "skipped", "xfailed", "needs-card"]
Ending = Literal["finished", "broken", "bad-usage", "interrupted", "stopped"]
Cause = Literal["test", "hardware", "ports", "environment", "missing-op", "missing-model"]
Requeue = Literal["exclusive", "hardware", "lost", "pause", "rest", "retry"]
# After these a job starts afresh. Of its earlier tries, only the failures that have another cause are reported.
FRESH_STARTS = ("exclusive", "hardware", "lost", "pause")


@dataclass(frozen=True, kw_only=True)
class Event:
    """Something that happened in a run. Its class name gives the kind under which it is stored."""

    time: float = field(default_factory=time.time)


@dataclass(frozen=True)
class Fleeting(Event):
    """An event that isn't stored, because it is of use only to someone who is watching."""


Emit = Callable[[Event], None]


@dataclass(frozen=True)
class PlannedJob:
    """What is known of a job before it starts."""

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
    variant: str | None = None
    # The words that run in place of pytest, with their placeholders.
    command: tuple[str, ...] = ()
    # With `--since`: how a change can affect the job, as in `it ran pkg/a.py::load, which has changed`.
    chosen_because: str | None = None
    # Whether the job's time is that of its file. Runs of earlier releases don't say.
    runs_whole_file: bool | None = None

    @property
    def title(self) -> str:
        """The job's file, with its variant."""
        if self.variant is None:
            return self.target
        return f"{self.target} ({self.variant})"

    @property
    def starts_process(self) -> bool:
        return self.skip is None and not self.needs_card


@dataclass(frozen=True)
class UnaffectedJob:
    """A job that `--since` left out, because no change can affect it."""

    lane: str
    target: str
    cards: int
    variant: str | None = None
    # The node ids, if the job is only a part of its file.
    tests: tuple[str, ...] = ()


@dataclass(frozen=True)
class Shard:
    """One part of a run. Shards with the same `split` were cut from the same jobs in the same way."""

    index: int
    count: int
    split: str
    # The lanes of which other shards have files too.
    divided_lanes: tuple[str, ...] = ()


@dataclass(frozen=True)
class PlannedRow:
    """A row of a job matrix. The run of that row has this shard and this label."""

    name: str
    lane: str
    shard: Shard
    label: str | None = None


@dataclass(frozen=True)
class RunStarted(Event):
    """The first event of a run. Later events name a job by its index in `jobs`."""

    backend: str
    lanes: tuple[str, ...]
    jobs: tuple[PlannedJob, ...]
    selective: bool
    version: int = FORMAT_VERSION
    shard: Shard | None = None
    # By lane: the files and node ids that it takes from this run's lanes, though it doesn't run by default.
    taken_by_other_lanes: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    # The revision of `--since`, and the jobs that it left out. Every shard of a run lists the same jobs.
    since: str | None = None
    unaffected: tuple[UnaffectedJob, ...] = ()
    # The entries of `--tests-from` that are left to `cardlane unit`, and those whose paths don't exist.
    left_to_unit: tuple[str, ...] = ()
    stale_entries: tuple[str, ...] = ()
    # The text of `--label`. It tells this run from others of the same jobs.
    label: str | None = None
    # Only in the folder of `plan --out`: the rows that a report must find.
    rows: tuple[PlannedRow, ...] = ()
    # A random text, by which a later run names this one.
    id: str | None = None
    # A digest for each kind of argument that decides what the run tests, such as `the arguments for pytest`.
    arguments: Mapping[str, str] = field(default_factory=dict)
    # With `--resume`: the ids of the earlier runs with the same arguments, whose place this run takes in a report.
    replaces: tuple[str, ...] = ()


@dataclass(frozen=True)
class Notice(Event):
    """A message for the user."""

    text: str

    @property
    def is_warning(self) -> bool:
        # With Ray, the name of a host comes first.
        return re.match(r"(\S+: )?Warning: ", self.text) is not None


@dataclass(frozen=True)
class LaneLeftOut(Event):
    """A default lane doesn't fit this host. With `cards`, its smaller jobs do, and only those of that size don't."""

    lane: str
    reason: str
    cards: int | None = None

    @property
    def subject(self) -> str:
        """What is left out, in words."""
        if self.cards is None:
            return self.lane
        return f"{self.lane}'s {self.cards}-card jobs"

    def covers(self, lane: str, cards: int) -> bool:
        """Tell whether a job of this lane and size is left out."""
        return lane == self.lane and self.cards in (None, cards)


@dataclass(frozen=True)
class LaneBlocked(Event):
    """A lane should have run, and the host can't run it."""

    lane: str
    reason: str


@dataclass(frozen=True)
class JobBlocked(Event):
    """The host can no longer run a job."""

    job: int
    reason: str


@dataclass(frozen=True)
class CardsSeen(Event):
    """The run may use these cards. `host` is set only if the run has several hosts."""

    cards: tuple[int, ...]
    host: str = ""


@dataclass(frozen=True)
class CardsSetAside(Event):
    """The run no longer uses these cards."""

    cards: tuple[int, ...]
    reason: str
    host: str = ""


@dataclass(frozen=True)
class CardsReturned(Event):
    """The run uses cards again that it had set aside."""

    cards: tuple[int, ...]
    reason: str
    host: str = ""


@dataclass(frozen=True)
class Forecast(Fleeting):
    """The run has a new estimate of the time until its end."""

    seconds_left: float


@dataclass(frozen=True)
class JobStarted(Event):
    """One try of a job begins."""

    job: int
    cards: tuple[int, ...]
    chip: str
    lane_chip: str | None
    ports: tuple[int, int]
    python: str
    exclusive: bool = False
    host: str = ""
    # The words of the lane's `command`, with their placeholders filled.
    command: tuple[str, ...] = ()


@dataclass(frozen=True)
class JobOutput(Fleeting):
    """A piece of a job's log, or of a `prepare` command's. An empty one says that the command is still running."""

    text: str
    job: int | None = None


@dataclass(frozen=True)
class DebuggerOpened(Fleeting):
    """A job gets the terminal for a debugger. Until the run has it back, all output is that job's."""


@dataclass(frozen=True)
class DebuggerClosed(Fleeting):
    """The run has the terminal back."""


@dataclass(frozen=True)
class Fault:
    """Whose fault a failure is, the first failing rank's lines, and the end of the test's own output."""

    cause: Cause
    meaning: str = ""
    evidence: str = ""
    output: str = ""
    # A shared fixture is torn down with whichever test comes last, so that test alone may not show the failure again.
    in_teardown: bool = False
    # What to do about it: a sentence, and perhaps a line for the config.
    cure: str = ""
    # The job has shown the same hardware fault on other cards before, so the fault is the test's.
    seen_on_other_cards: bool = False
    # The cards that the log has evidence against, counted as the job's processes count them.
    devices: tuple[int, ...] = ()
    # The seconds after which the host may be ready for another try.
    retry_after: float | None = None
    # The guard of the lease had stopped a process of the job before, which may be why the test failed.
    after_refusal: bool = False


@dataclass(frozen=True)
class VersionsSeen(Event):
    """A job has these versions of vLLM, torch and their plugins."""

    job: int
    versions: Mapping[str, str]


@dataclass(frozen=True)
class Substituted(Event):
    """A job used something in place of the real thing. Today's kinds are `tiny-model` and `twin`."""

    job: int
    kind: str
    name: str


@dataclass(frozen=True)
class TestsSelected(Event):
    """pytest has chosen the tests of this try."""

    job: int
    # The number of tests in the job's file, before any was left out.
    found: int
    # The tests that this try would have run, and that pytest's settings, options or plugins left out.
    deselected: tuple[str, ...] = ()
    # The tests that were to run again, and that pytest didn't collect.
    missing: tuple[str, ...] = ()


@dataclass(frozen=True)
class TestsCollected(Event):
    """pytest has found the tests that this try is going to run."""

    job: int
    tests: tuple[str, ...]


@dataclass(frozen=True)
class TestStarted(Event):
    """pytest begins to set a test up."""

    job: int
    test: str


@dataclass(frozen=True)
class TestFinished(Event):
    """A test has been torn down, or a file could not be collected. Only a failure or an error has a `fault`."""

    job: int
    test: str
    outcome: Outcome
    seconds: float
    message: str
    details: str
    line: int | None = None
    fault: Fault | None = None


@dataclass(frozen=True)
class CarriedTest:
    """The result that a test had in the run that is resumed."""

    test: str
    outcome: Outcome
    seconds: float
    message: str = ""
    # Those of a flaky test.
    earlier_failures: tuple[TestFinished, ...] = ()


@dataclass(frozen=True)
class JobCarriedOver(Event):
    """A job keeps results from the run that is resumed. This comes before any try of the job."""

    job: int
    tests: tuple[CarriedTest, ...]
    # The tests that still have to run. If there are none, the job doesn't start.
    remaining: tuple[str, ...]
    # These say how the job ran then.
    seconds: float
    chip: str
    lane_chip: str | None = None
    deselected: tuple[str, ...] = ()
    versions: Mapping[str, str] = field(default_factory=dict)
    # The kind and the name of each.
    substitutions: tuple[tuple[str, str], ...] = ()
    # The results are from several runs, and `seconds` is only the last one's share.
    ran_in_parts: bool = False
    # Those of the remaining tests that have failed.
    failed: tuple[str, ...] = ()


@dataclass(frozen=True)
class JobFinished(Event):
    """One try of a job has ended. Unless it simply finished, `problem` says what became of it."""

    job: int
    ending: Ending
    seconds: float
    problem: str = ""
    log_tail: str = ""
    fault: Fault | None = None
    stacks: str = ""
    leftovers: tuple[str, ...] = ()
    # pytest ended before its session was over, and neither a timeout nor the runner ended it.
    crashed: bool = False
    # What the guard on the lease kept a process of the job from doing.
    outside_lease: str = ""
    # A sentence, if the process had to be ended after pytest's verdict.
    lingering: str = ""
    # The try was ended because this test ran past its time limit. The test has its result already.
    hung_test: str | None = None


@dataclass(frozen=True)
class JobRequeued(Event):
    """A job gets another try."""

    job: int
    reason: Requeue
    text: str
    # If the job starts afresh: the tests whose failures have nothing to do with the reason, and so still count.
    unrelated_failures: tuple[str, ...] = ()


@dataclass(frozen=True)
class RunFinished(Event):
    """The last event of a run.

    `error` is set if the host stopped the run, `signal` if a signal did, and `stopped` if failures did.
    """

    error: str | None = None
    signal: int | None = None
    stopped: str | None = None
    # The run has stood still for a debugger, so the times of its jobs mean nothing.
    was_debugged: bool = False


def _name(kind: type[Event]) -> str:
    """Turn a class name such as `JobStarted` into the stored kind, `job-started`."""
    return re.sub(r"(?<=.)(?=[A-Z])", "-", kind.__name__).lower()


_KINDS = {_name(kind): kind for kind in (*Event.__subclasses__(), *Fleeting.__subclasses__())}


def to_line(event: Event) -> str:
    """Write an event as one line of JSON."""
    return json.dumps({"event": _name(type(event)), **dataclasses.asdict(event)}) + "\n"


def from_line(line: bytes) -> Event | None:
    """Read an event, or return None for a kind that a later release added. Any other line raises ValueError."""
    import cattrs

    try:
        fields = json.loads(line)
        kind = _KINDS.get(fields["event"])
        if kind is None:
            return None
        return cattrs.structure(fields, kind)
    except cattrs.BaseValidationError as error:
        raise ValueError("; ".join(cattrs.transform_error(error))) from None
    except (KeyError, TypeError, RecursionError):
        raise ValueError("it is no object with an `event`") from None
