"""Find what another version of an upstream package breaks in the project, with no card and without running either."""

import argparse
import shlex
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from cardlane.checks import baseline_path, write_baseline
from cardlane.config import Project
from cardlane.errors import Status, UsageError, tell
from cardlane.findings import FORMATS, print_findings
from cardlane.phrases import counted
from cardlane.processes.signals import exiting_on_signal
from cardlane.text import one_line, plain
from cardlane.upgrade.analysis import ChangedBody
from cardlane.upgrade.outcome import Outcome, judge, name_baseline_part
from cardlane.upgrade.pins import choose_package
from cardlane.upgrade.plan import Request, Upgrade, Versions, make_context, make_plan, read_choice

ARGUMENTS: dict[str, dict[str, Any]] = {
    "package": {
        "nargs": "?",
        "metavar": "PACKAGE",
        "help": "the name that pip knows; the default is the one package that the project is known to extend",
    },
    "--from": {"dest": "old", "metavar": "OLD", "help": "a release or a folder; the default is the project's pin"},
    "--to": {
        "dest": "new",
        "metavar": "NEW",
        "help": "a release or a folder; without it, the project is judged against each version that it supports",
    },
    "--format": {"choices": FORMATS, "help": "the default is text, or github on GitHub Actions"},
    "--strict": {"action": "store_true", "help": "fail on warnings too"},
    "--write-baseline": {"action": "store_true", "help": "accept the current findings, so that only new ones fail"},
    "--changed-bodies": {
        "action": "store_true",
        "help": "with --to: also show the overridden and patched functions that upstream has changed",
    },
}


@exiting_on_signal()
def main(project: Project, options: argparse.Namespace, tool_args: Sequence[str]) -> int:
    if options.changed_bodies and options.new is None:
        raise UsageError("--changed-bodies compares two versions, so it needs --to.")
    package = choose_package(project, options.package)
    request = Request(package, read_choice(package, options.old), read_choice(package, options.new))
    context = make_context(project, request)
    plan = make_plan(context, request)
    outcome = judge(context, request, plan, list_changed_bodies=options.changed_bodies)

    for caution in outcome.cautions:
        tell(one_line(caution))
    if not outcome.uses:
        _explain_no_use(project, plan)
    elif options.write_baseline:
        _accept_findings(project, request, outcome)
        outcome = replace(outcome, new=[])

    summary = _summarize(package, plan, outcome, has_changed_bodies=options.changed_bodies)
    if options.format == "json":
        print_findings([*outcome.new, *outcome.changed_bodies], options.format)
        tell(summary)
    else:
        _print_changed_bodies(outcome.changed_bodies)
        print_findings(outcome.new, options.format)
        print(summary)
    return _choose_status(outcome, is_strict=options.strict)


def _explain_no_use(project: Project, plan: Upgrade | Versions) -> None:
    names = " or ".join(sorted({name for source in plan.sources for name in source.import_names}))
    tell(one_line(f"Nothing was judged, because no Python file in {project.root} uses {names}."))


def _accept_findings(project: Project, request: Request, outcome: Outcome) -> None:
    part = name_baseline_part(request)
    write_baseline(project, outcome.every, part)
    count = counted(len(outcome.every), "finding")
    tell(f"{baseline_path(project).name} now has {count} for {part.package}, in the part {part.scope!r}.")


def _print_changed_bodies(bodies: Sequence[ChangedBody]) -> None:
    """Print each notice with its diff. They are never annotations, of which GitHub shows only a few."""
    for body in sorted(bodies, key=lambda body: (body.path, body.line)):
        print(one_line(f"{body.path}:{body.line}: notice: {body.rule} {body.message}"))
        for line in plain(body.diff).splitlines():
            # The bar keeps upstream's text from the start of a line, where GitHub Actions looks for commands.
            print(one_line(f"  | {line}"))


def _summarize(package: str, plan: Upgrade | Versions, outcome: Outcome, *, has_changed_bodies: bool) -> str:
    """Return the last line, which counts all that was judged, accepted or left out."""
    errors = sum(finding.severity == "error" for finding in outcome.new)
    counts = [counted(errors, "error"), counted(len(outcome.new) - errors, "warning")]
    accepted = len(outcome.every) - len(outcome.new)
    if accepted:
        counts.append(f"{accepted} in the baseline")
    if has_changed_bodies:
        counts.append(counted(len(outcome.changed_bodies), "changed function"))
    if outcome.cautions:
        counts.append(counted(len(outcome.cautions), "caution"))
    counts.append(f"{counted(outcome.uses, 'use')} judged")

    if isinstance(plan, Versions):
        labels = ", ".join(source.label for source in plan.sources)
        return one_line(f"upgrade: {package} {labels}: {', '.join(counts)}")
    summary = f"upgrade: {package} {plan.old.label} to {plan.new.label}: {', '.join(counts)}"
    if outcome.old_errors:
        command = shlex.join(["cardlane", "upgrade", package, "--from", plan.old.label])
        summary += f"; not listed: {counted(outcome.old_errors, 'error')} that the old version has too (`{command}`)"
    return one_line(summary)


def _choose_status(outcome: Outcome, *, is_strict: bool) -> Status:
    has_errors = any(finding.severity == "error" for finding in outcome.new)
    if has_errors or (outcome.new and is_strict):
        return Status.FAILED
    if not outcome.uses:
        return Status.NOTHING_RAN
    return Status.PASSED
