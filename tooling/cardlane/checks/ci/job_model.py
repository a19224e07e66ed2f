"""A CI job, in the form that `jobs` and `other_systems` give it."""

from dataclasses import dataclass, field
from typing import NamedTuple

from cardlane.checks.ci.workflows import Step


class CiStep(NamedTuple):
    step: Step
    # In seconds. It is the step's own limit, or else its job's.
    timeout: float | None = None
    # False for a script in another language, such as Python.
    is_shell: bool = True


@dataclass(frozen=True)
class CiJob:
    """Where a job runs, and what. In each text, an unknown part is a `HOLE`."""

    name: str
    file: str
    # The labels or tags that choose its runner.
    labels: tuple[str, ...] = ()
    image: str = ""
    # The options and volumes of its container.
    container_options: str = ""
    # It runs at set times, and not for a change.
    is_scheduled: bool = False
    steps: list[CiStep] = field(default_factory=list)
