"""Make the findings of a rule, in the form that the baseline relies on."""

from typing import Literal

from cardlane.checks.values import Location
from cardlane.findings import Finding

# These rules only warn. The others give errors, and a warning where a finding seldom needs action.
WARNING_RULES = ("stale-skip", "stale-guard")
LONGEST_SUBJECT = 200


def make_finding(
    rule: str, location: Location, subject: str, cause: str, cure: str, *, is_warning: bool = False
) -> Finding:
    """Make a finding whose message is "`subject` cause. cure."

    The baseline knows a finding by its subject. So the cause and the cure may be reworded, but the subject may not.
    """
    severity: Literal["error", "warning"] = "error"
    if is_warning or rule in WARNING_RULES:
        severity = "warning"
    subject = subject.replace("`", "'")[:LONGEST_SUBJECT]
    return Finding(rule, severity, location.path, location.line, f"`{subject}` {cause}. {cure}.")


def subject_of(finding: Finding) -> str:
    """Return the subject that `make_finding` put at the start of the message."""
    return finding.message.removeprefix("`").partition("`")[0]
