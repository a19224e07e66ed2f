"""What a run is asked to do."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from cardlane.config import Lane, Project
from cardlane.events import Shard, UnaffectedJob
from cardlane.lanes import Job
from cardlane.store.resumed_run import ResumedRun


@dataclass(frozen=True)
class RunRequest:
    """The jobs of a run, and its settings. Most settings are the options of `cardlane run` with the same name."""

    project: Project
    lanes: Sequence[Lane]
    jobs: Sequence[Job]
    # An estimate for each job.
    seconds: Sequence[float]
    backend: str
    # For the events and the logs. It exists, and no other run uses it.
    folder: Path
    # The environment that the jobs start from. It may have secrets.
    env: Mapping[str, str] = field(repr=False)
    # A lane that doesn't fit stops the run if the user named it, and is left out otherwise.
    lanes_are_named: bool = False
    # Whether the user filters the tests, as with `-k`.
    is_selective: bool = False
    shard: Shard | None = None
    pytest_args: Sequence[str] = ()
    python: str | None = None
    wait: float = math.inf
    max_cards: int | None = None
    any_chip: bool = False
    retries: int = 0
    maxfail: int | None = None
    coverage: bool = False
    ray: str | None = None
    # What the folder of `--resume` has.
    resumed: ResumedRun | None = field(default=None, repr=False)
    # Whether a listener shows what the jobs print. If not, their output only goes to their logs.
    shows_output: bool = False
    # Whether a debugger in a job can have the user's terminal.
    has_terminal: bool = False
    # Any of `--pdb` and `--trace`. With one of them, jobs run one at a time and have no timeout.
    debugger_options: Sequence[str] = ()
    # These are as in `events.RunStarted`.
    taken_by_other_lanes: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    since: str | None = None
    unaffected: Sequence[UnaffectedJob] = ()
    left_to_unit: Sequence[str] = ()
    stale_entries: Sequence[str] = ()
    label: str | None = None
