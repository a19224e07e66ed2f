"""Find mistakes in tests and workflows by reading them. None of the project's code is imported or run.

`check` makes one `CheckContext`, and gives it to each rule. Then it removes the findings that are silenced, and
compares the others with the baseline. The parts, from the top:

    rules/        one module for each rule; `rule.py` makes their findings
    context.py    what the rules share; each part is read when a rule first asks for it
    analysis/     what a trace asks of its host: cards, ports and device ids
    declared/     how many cards each test declares, by a marker or a skip
    interpreter/  follows a test without running it, and gives a trace of what the test would do
    python/       Python modules, their tests and their skips
    ci/           workflows, shell scripts and test lists
    silencing.py  the comments and the config that silence a finding
    baseline.py   the accepted findings; `moves.py` finds where their files have moved
    layout.py     which files are tests, and which lanes they belong to; `keywords.py` reads pytest's `-k`
    documents.py  YAML, and JSON through `json_events.py`; `config_lines.py` finds a line in the config
    files.py      the list of the project's files, and their content
    values.py     values that know where they were written, or that are unknown

The commands `check` and `lint` call this package, and `adopt` uses it to propose a config. `upgrade` uses its reader
of Python, its silencing and its baseline. It reads `config` and `lanes`, and needs no card.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from cardlane.checks.baseline import baseline_path, drop_accepted, write_baseline
from cardlane.checks.context import CheckContext
from cardlane.checks.rule import subject_of
from cardlane.checks.rules import apply_rules
from cardlane.checks.silencing import drop_silenced
from cardlane.config import Project
from cardlane.findings import Finding
from cardlane.python_source import pause_garbage_collector

__all__ = [
    "Outcome",
    "baseline_path",
    "check",
    "files_needing_the_host",
    "find",
    "select_findings",
    "write_baseline",
]


@dataclass(frozen=True)
class Outcome:
    """The result of one check."""

    # All findings that aren't silenced.
    every: list[Finding]
    # The findings that aren't in the baseline.
    new: list[Finding]
    # One line for each value that the check couldn't determine. `--verbose` prints them.
    unknown: list[str]
    # Why a rule couldn't do all of its work. These are always printed.
    cautions: list[str]


def check(project: Project, paths: Sequence[str] = (".",), *, use_baseline: bool = True) -> Outcome:
    """Apply all rules to some files and folders, whose paths are relative to the root."""
    with pause_garbage_collector():
        context = CheckContext(project, paths)
        found = set(apply_rules(context))
    every = select_findings(context, found)
    new = every
    if use_baseline:
        new = drop_accepted(project, context.project_files, every)
    unknown = [f"{path}:{line}: unknown: {what}" for (path, line), what in sorted(context.project_files.unknown)]
    return Outcome(every, new, unknown, context.cautions)


def select_findings(context: CheckContext, found: Iterable[Finding]) -> list[Finding]:
    """Add a finding for each file that was refused, remove the findings that are silenced, and sort the others."""
    findings = set(found)
    for path, finding in context.project_files.unusable.items():
        if context.covers(path):
            findings.add(finding)
    return sorted(drop_silenced(_drop_weaker_twins(findings), context), key=_report_order)


def find(project: Project) -> list[Finding]:
    """Return all findings of the whole project, also those that are in the baseline."""
    return check(project, use_baseline=False).every


def files_needing_the_host(project: Project) -> set[str]:
    """Return the test files that use a literal port or literal device ids, themselves or through their helpers."""
    # Imported late, because they bring the interpreter, which a hook often doesn't need.
    from cardlane.checks.analysis.devices import device_claims
    from cardlane.checks.analysis.ports import port_claims

    files = set()
    with pause_garbage_collector():
        context = CheckContext(project, ["."])
        for trace in context.traces:
            if not context.layout.is_test_file(trace.file):
                continue
            if port_claims(context, trace) or device_claims(context, trace):
                files.add(trace.file)
    return files


def _drop_weaker_twins(findings: set[Finding]) -> list[Finding]:
    """Keep only the error where a helper's line gives an error through one test, and a warning through another."""
    errors = {_identity(finding) for finding in findings if finding.severity == "error"}
    return [finding for finding in findings if finding.severity == "error" or _identity(finding) not in errors]


def _identity(finding: Finding) -> tuple[str, int, str, str]:
    return finding.path, finding.line, finding.rule, subject_of(finding)


def _report_order(finding: Finding) -> tuple[str, int, str, str]:
    return finding.path, finding.line, finding.rule, finding.message
