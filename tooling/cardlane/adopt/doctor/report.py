"""What `doctor` found. Its fields are those of `doctor --json`, which docs/adopting.md describes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from cardlane.errors import CardlaneError

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Problem:
    severity: Literal["error", "warning"]
    subject: str
    cause: str
    cure: str


@dataclass(frozen=True)
class CardState:
    id: int
    name: str
    family: str
    health: str
    visible: bool
    busy: str | None


@dataclass(frozen=True)
class Target:
    python: str
    python_version: str
    packages: Mapping[str, str | None]


@dataclass(frozen=True)
class Report:
    version: int
    cardlane: str | None
    platform: str
    backend: str | None
    driver: str | None
    cann: str | None
    cann_home: str | None
    cards: Sequence[CardState]
    lease_folder: str | None
    targets: Sequence[Target]
    problems: Sequence[Problem]


def problem_from(subject: str, error: CardlaneError) -> Problem:
    """What would stop a run, in the run's own words. An error of several lines ends with its cure."""
    *cause, cure = str(error).splitlines()
    if not cause:
        cause, cure = [cure], "Correct that, then run `cardlane doctor` again."
    return Problem("error", subject, "\n".join(cause), cure)
