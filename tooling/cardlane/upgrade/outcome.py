"""Have a plan judged, and remove the findings that are silenced or in the baseline."""

from dataclasses import dataclass

from packaging.utils import canonicalize_version

from cardlane.checks import select_findings
from cardlane.checks.baseline import CHECK_PART, Part, drop_accepted
from cardlane.checks.context import CheckContext
from cardlane.checks.silencing import drop_silenced
from cardlane.findings import Finding
from cardlane.python_source import pause_garbage_collector
from cardlane.upgrade.analysis import Analysis, ChangedBody, judge_upgrade, judge_versions
from cardlane.upgrade.plan import Choice, Request, Upgrade, Versions
from cardlane.upgrade.source import Source

SUPPORTED_SCOPE = "supported"


@dataclass(frozen=True)
class Outcome:
    """The result of one call of `upgrade`."""

    # All findings that aren't silenced.
    every: list[Finding]
    # The findings that aren't in the baseline.
    new: list[Finding]
    changed_bodies: list[ChangedBody]
    uses: int
    old_errors: int
    cautions: list[str]


def judge(context: CheckContext, request: Request, plan: Upgrade | Versions, *, list_changed_bodies: bool) -> Outcome:
    """Judge the project's uses of the package, as the plan says."""
    analysis = _analyze(context, plan, list_changed_bodies)
    every = select_findings(context, analysis.findings)
    new = drop_accepted(context.project, context.project_files, every, _list_accepting_parts(request, plan))
    changed_bodies = list(drop_silenced(analysis.changed_bodies, context))
    cautions = [*context.cautions, *analysis.cautions]
    return Outcome(every, new, changed_bodies, analysis.uses, analysis.old_errors, cautions)


def _analyze(context: CheckContext, plan: Upgrade | Versions, list_changed_bodies: bool) -> Analysis:
    with pause_garbage_collector():
        if isinstance(plan, Upgrade):
            return judge_upgrade(context, plan.old, plan.new, list_changed_bodies=list_changed_bodies)
        return judge_versions(context, plan.sources)


def name_baseline_part(request: Request) -> Part:
    """Return the part of the baseline that this call writes. A call with other options writes another part."""
    words = []
    if request.old is not None:
        words += ["from", _name_choice(request.old)]
    if request.new is not None:
        words += ["to", _name_choice(request.new)]
    return Part(request.package, " ".join(words) or SUPPORTED_SCOPE)


def _list_accepting_parts(request: Request, plan: Upgrade | Versions) -> list[Part]:
    """Return the parts of the baseline that count for this call."""
    # `check` may have accepted a file that can't be used.
    parts = [CHECK_PART, name_baseline_part(request)]
    if isinstance(plan, Upgrade):
        return parts
    parts.append(Part(request.package, SUPPORTED_SCOPE))
    # What was accepted for an upgrade stays accepted once the pin has moved there.
    for source in plan.sources:
        if source.version is not None:
            parts.append(name_baseline_part(Request(request.package, None, source.version)))
    return parts


def _name_choice(choice: Choice) -> str:
    # A folder has another path on each machine, and another version each day.
    if isinstance(choice, Source):
        return "folder"
    return canonicalize_version(choice)
