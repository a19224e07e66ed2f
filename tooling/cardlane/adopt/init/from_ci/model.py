"""What `init` learns from a command in CI: a run of tests, or the reason why the command gives no lane."""

import enum
from collections.abc import Mapping
from dataclasses import dataclass, field

from cardlane.checks.values import Location


class Reason(enum.Enum):
    """Why a command gives no lane. Each value ends a sentence that starts with "These steps"."""

    SEVERAL_HOSTS = "need several hosts, and a lane has one"
    UNKNOWN_WORD = "have a file or an argument that is known only in CI"
    NOT_OURS = "run a file that isn't in this project"
    NOT_READ = "use a tool or a script that init can't follow"
    BACKGROUND = "start a program in the background; a lane needs a script that starts and stops that program"
    NO_TEST = "run a program that doesn't look like a test"
    CHORE = "only build, install, prepare or report; put what a lane needs of them in its `prepare`"
    IN_FOLDER_LANE = "run tests that already have a lane from the name of their folder"


@dataclass(frozen=True)
class Omission:
    reason: Reason
    place: Location
    # The command, or the name of the job.
    subject: str


@dataclass(frozen=True)
class Host:
    """What a CI job runs on."""

    cards: int | None = None
    chip: str | None = None
    runner: tuple[str, ...] = ()
    image: str | None = None


@dataclass(frozen=True)
class CiRun:
    """One command of CI, with the keys of the lane that would run it."""

    # Where the command is written.
    place: Location
    # Empty for plain pytest.
    command: tuple[str, ...] = ()
    paths: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    args: tuple[str, ...] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    cwd: str = "."
    # The files for which the lane would have a job.
    files: frozenset[str] = frozenset()
    # Other test files that the command may run, as a script or a runner of its own does.
    inner_files: frozenset[str] = frozenset()
    # The number that the command itself gives. Without one, the run gets the host's.
    cards: int | None = None
    # The fewest cards that the command can do with, though the runner's label may say fewer.
    fewest_cards: int = 1
    has_auto_cards: bool = False
    timeout: float | None = None
    # False for a program that only uses the cards, such as a trainer or an example.
    is_test: bool = True
    is_exclusive: bool = False
    # CI runs the file with Python, though it only defines pytest tests.
    was_given_to_python: bool = False

    # These come from the CI job.
    host: Host = field(default_factory=Host)
    job_name: str = ""
    is_scheduled: bool = False
    # The line of the CI step that leads to the command.
    origin: Location | None = None

    @property
    def size(self) -> int:
        """The cards of the run's jobs."""
        return self.cards or max(self.host.cards or 1, self.fewest_cards)


@dataclass
class Reading:
    """The result of reading some commands."""

    runs: list[CiRun] = field(default_factory=list)
    omissions: list[Omission] = field(default_factory=list)
    # The names of the variables and options that weren't copied, by the reason.
    left_out: dict[str, set[str]] = field(default_factory=dict)

    def leave_out(self, name: str, reason: str) -> None:
        self.left_out.setdefault(reason, set()).add(name)

    def extend(self, other: "Reading") -> None:
        self.runs += other.runs
        self.omissions += other.omissions
        for reason, names in other.left_out.items():
            self.left_out.setdefault(reason, set()).update(names)
