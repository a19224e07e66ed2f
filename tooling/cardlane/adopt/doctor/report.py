"""What `doctor` found. These fields are the keys of `doctor --json`, which docs/adopting.md describes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

FORMAT_VERSION = 1

Severity = Literal["error", "warning"]


@dataclass(frozen=True)
class Problem:
    severity: Severity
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
    # Why no run can take the card now. It is None for a free card.
    busy: str | None


@dataclass(frozen=True)
class Target:
    python: str
    python_version: str
    # The version of each package, or None for one that is missing.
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
    atb_home: str | None
    cards: Sequence[CardState]
    lease_folder: str | None
    targets: Sequence[Target]
    problems: Sequence[Problem]
