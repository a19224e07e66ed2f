"""The types of a lane's config, after it has been checked. docs/configuration.md and docs/jobs.md explain each key."""

from collections.abc import Mapping
from dataclasses import dataclass, field

CHIPS = ("310", "310b", "310p", "910a", "a2", "a3", "950")
# Other names that users may write for a chip.
CHIP_ALIASES = {"a5": "950"}

# The shipped suites, and the fewest cards that each runs on.
SUITE_CARDS = {"hccl": 2, "aclgraph": 2, "lora": 1}


def normalize_chip(written: str) -> str:
    """Return cardlane's name for a chip as a user wrote it. An unknown name is returned too, in lower case."""
    name = written.strip().lower()
    return CHIP_ALIASES.get(name, name)


@dataclass(frozen=True)
class ScaledTimeout:
    """A time limit that follows from the recorded time of a job's file."""

    factor: float = 2
    # In seconds.
    extra: float = 600

    def apply(self, recorded_seconds: float) -> float:
        """Return the limit for a file that took this long."""
        return self.factor * recorded_seconds + self.extra


@dataclass(frozen=True)
class Variant:
    """One setting under which a lane's jobs run."""

    # It is empty in the short form, whose variants are named after their files.
    name: str
    env: Mapping[str, str] = field(default_factory=dict)
    args: tuple[str, ...] = ()
    cards: int | None = None
    # The short form: globs and files. `lanes.variants` makes one variant for each file, which has that file in `file`.
    files: tuple[str, ...] = ()
    file: str | None = None


@dataclass(frozen=True)
class Lane:
    """A set of tests, and how they run. Each field but `name` and `auto_cards` is a key of the lane's table."""

    name: str
    cards: int
    paths: tuple[str, ...] = ()
    suites: tuple[str, ...] = ()
    chip: str | None = None
    timeout: float = 1800
    env: Mapping[str, str] = field(default_factory=dict)
    python: str | None = None
    default: bool = True
    prepare: tuple[str, ...] = ()
    exclusive: tuple[str, ...] = ()
    # The reasons by glob or node id.
    skip: Mapping[str, str] = field(default_factory=dict)
    runner: tuple[str, ...] = ()
    image: str | None = None
    # The reasons by glob or node id, for tests that the virtual backend can't judge.
    needs_card: Mapping[str, str] = field(default_factory=dict)
    # The config says `cards = "auto"`. Then `cards` is what a test gets that declares nothing.
    auto_cards: bool = False
    exclude: tuple[str, ...] = ()
    args: tuple[str, ...] = ()
    # It is relative to the root.
    cwd: str = "."
    command: tuple[str, ...] = ()
    variants: tuple[Variant, ...] = ()
    # The longest time for one test, in seconds.
    test_timeout: float | None = None
    # The number of the lane's rows in a matrix.
    shards: int | None = None
    # Paths that matter to this lane when they change, and to no lane that doesn't list them.
    watch: tuple[str, ...] = ()
    # Defaults for the variables of jobs on real cards. The virtual backend and `prepare` don't get them.
    card_env: Mapping[str, str] = field(default_factory=dict)
    # Entries of `paths` may match nothing. A run leaves the lane out while it has no file.
    may_be_empty: bool = False
    scaled_timeout: ScaledTimeout | None = None
