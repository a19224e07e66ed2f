"""Say what `--since` and `--tests-from` have chosen, and what they have left out. Every report shows the same lists."""

from dataclasses import dataclass

from cardlane.events import HTML_FILE
from cardlane.report import wording
from cardlane.report.console import Console
from cardlane.results.verdict import Verdict

MAX_PRINTED_CHOICES = 200
MAX_PRINTED_OMISSIONS = 50


@dataclass(frozen=True)
class Omission:
    """A job, or an entry of a list, that was no part of the run."""

    # A file or a node id.
    target: str
    lane: str | None = None
    variant: str | None = None
    run_label: str | None = None
    # The number of cards, if the job is only a part of its file. Other parts may have the same names.
    size: int | None = None

    @property
    def qualifier(self) -> str:
        """What tells the job from others of its file and lane, as in ` (fsdp2)`."""
        text = ""
        if self.variant is not None:
            text += f" ({self.variant})"
        if self.size is not None:
            text += f" (its {self.size}-card tests)"
        return text

    @property
    def title(self) -> str:
        if self.lane is None:
            return self.target
        return f"{self.target}{self.qualifier} [{wording.format_lane(self.lane, self.run_label)}]"


@dataclass(frozen=True)
class OmissionGroup:
    """All that was left out for one reason."""

    # One word for programs, such as `unaffected`.
    kind: str
    heading: str
    omissions: list[Omission]


def group_omissions(verdict: Verdict) -> list[OmissionGroup]:
    """List what was left out, by reason. No group is empty."""
    groups = [
        OmissionGroup(
            "unaffected",
            f"Not run, because unaffected by the change since {', '.join(verdict.since)}",
            _list_unaffected(verdict),
        ),
        OmissionGroup(
            "left-to-unit",
            "Not run, because left to `cardlane unit`",
            [Omission(entry) for entry in verdict.left_to_unit],
        ),
        OmissionGroup(
            "stale",
            "Not run, because the listed path doesn't exist",
            [Omission(entry) for entry in verdict.stale_entries],
        ),
    ]
    return [group for group in groups if group.omissions]


def _list_unaffected(verdict: Verdict) -> list[Omission]:
    omissions = []
    for run_label, job in verdict.unaffected:
        size = None
        if job.tests:
            size = job.cards
        omissions.append(Omission(job.target, job.lane, job.variant, run_label, size))
    return omissions


def print_choices(verdict: Verdict, console: Console) -> None:
    """Print why `--since` has chosen each job."""
    chosen = [job for job in verdict.jobs if job.plan.chosen_because]
    for job in chosen[:MAX_PRINTED_CHOICES]:
        console.say(f"CHOSEN {wording.format_job_title(job)}: {job.plan.chosen_because}")
    if len(chosen) > MAX_PRINTED_CHOICES:
        console.say(f"And {len(chosen) - MAX_PRINTED_CHOICES} more were chosen. {HTML_FILE} has every reason.")


def print_omissions(verdict: Verdict, console: Console) -> None:
    """Print what was left out, under a heading for each reason."""
    for group in group_omissions(verdict):
        lines = [f"{group.heading}:"]
        lines += [omission.title for omission in group.omissions[:MAX_PRINTED_OMISSIONS]]
        if len(group.omissions) > MAX_PRINTED_OMISSIONS:
            lines.append(f"And {len(group.omissions) - MAX_PRINTED_OMISSIONS} more. {HTML_FILE} lists them all.")
        console.say("\n".join(lines))
