"""What a run is asked to do."""

from collections.abc import Sequence
from dataclasses import dataclass

from cardlane.config import Lane, Project
from cardlane.lanes import Job


@dataclass(frozen=True)
class RunRequest:
    project: Project
    lanes: Sequence[Lane]
    jobs: Sequence[Job]
    # An estimate for each job.
    seconds: Sequence[float]
    lanes_are_named: bool
    pytest_args: Sequence[str]
    backend: str
    python: str | None
    wait: float
    max_cards: int | None
    any_chip: bool
    retries: int = 0
    maxfail: int | None = None
    coverage: bool = False
    ray: str | None = None
