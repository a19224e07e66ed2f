"""What the runner tells a job's pytest. The runner writes this, and the plugin reads it."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import PurePath


@dataclass(frozen=True)
class JobSpec:
    """One try of a job. Its files, folders and node ids are relative to `root`."""

    root: str
    file: str
    # The folder that pytest was given, or else the folder of the file.
    start: str
    # The folders in which the job also takes what else pytest finds, each with the names in it that are not the job's.
    searches: dict[str, list[str]]
    # If there are any, only the tests within these node ids run. The plan has read them, so they need not exist.
    only: list[str]
    # The node ids to leave out.
    without: list[str]
    # The reasons, by node id.
    skips: dict[str, str]
    needs_card: dict[str, str]
    # If there are any, only these tests run. Each has what runs in its place if pytest doesn't collect it: a node id,
    # or None for all of the job.
    keep: dict[str, str | None]
    # Whether pytest-cov may measure, if the project's settings or the user turn it on.
    allows_pytest_cov: bool

    # Whether the job's command decides by itself which files pytest runs. Then all of them are the job's.
    takes_any_file: bool

    # The size of the lease, whether it comes from what the tests declare, and the project's markers that declare it.
    cards: int
    is_sized_by_tests: bool
    cards_markers: list[str]

    # These are absolute. For a command, `messages` is a folder, in which each pytest makes a file of its own.
    messages: str
    log: str
    # The guard of the lease writes to it when it refuses something.
    refusals: str


def is_within_searches(path: PurePath, searches: Mapping[str, Collection[str]]) -> bool:
    """Tell whether a job's searches take a path. The nearest searched folder above the path decides."""
    for entry in (path, *path.parents):
        folder = str(entry.parent)
        if folder in searches:
            return entry.name not in searches[folder]
    return False
