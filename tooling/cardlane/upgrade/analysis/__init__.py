"""Judge a project's uses of an upstream package."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from cardlane.checks.context import CheckContext
from cardlane.findings import Finding
from cardlane.upgrade.source import Source


@dataclass(frozen=True)
class ChangedBody(Finding):
    """A notice that upstream has changed a function which the project overrides or patches."""

    diff: str


@dataclass
class Analysis:
    """What the analysis found. Nothing is silenced yet."""

    findings: list[Finding] = field(default_factory=list)
    changed_bodies: list[ChangedBody] = field(default_factory=list)
    # How many uses of the package were judged.
    uses: int = 0
    # How many errors the old version has too. They aren't among the findings of an upgrade.
    old_errors: int = 0
    # What couldn't be read in upstream's sources.
    cautions: list[str] = field(default_factory=list)


def judge_upgrade(context: CheckContext, old: Source, new: Source, *, list_changed_bodies: bool = False) -> Analysis:
    """Find what works with the old version and fails with the new one."""
    raise NotImplementedError


def judge_versions(context: CheckContext, sources: Sequence[Source]) -> Analysis:
    """Find what fails with any of these versions."""
    raise NotImplementedError
