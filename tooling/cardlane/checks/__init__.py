"""Find mistakes in tests and workflows by reading them. Nothing is imported or run."""

import contextlib
import gc
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from cardlane.checks.analysis import ports_and_devices
from cardlane.checks.baseline import baseline_path, unknown_to_baseline, write_baseline
from cardlane.checks.context import CheckContext
from cardlane.checks.rules import RULES
from cardlane.checks.silencing import unsilenced
from cardlane.config import Project
from cardlane.findings import Finding

__all__ = ["Outcome", "baseline_path", "check", "files_needing_the_host", "find", "write_baseline"]


@dataclass(frozen=True)
class Outcome:
    every: list[Finding]
    # Those that the baseline doesn't hold.
    new: list[Finding]
    unknown: list[str]
    cautions: list[str]


def check(project: Project, paths: Sequence[str] = (".",), *, use_baseline: bool = True) -> Outcome:
    """The paths count from the root."""
    with _without_collector():
        context = CheckContext(project, paths)
        found = [finding for rule in RULES for finding in rule(context)]
    found += (finding for path, finding in context.project_files.unusable.items() if context.covers(path))
    every = sorted(unsilenced(set(found), context), key=lambda it: (it.path, it.line, it.rule, it.message))
    unknown = [f"{path}:{line}: unknown: {what}" for (path, line), what in sorted(context.project_files.unknown)]
    return Outcome(every, unknown_to_baseline(project, every) if use_baseline else every, unknown, context.cautions)


def find(project: Project) -> list[Finding]:
    """All findings of the whole project, whatever the baseline holds."""
    return check(project, use_baseline=False).every


def files_needing_the_host(project: Project) -> set[str]:
    """The test files that use a literal port or literal device ids, themselves or through their helpers."""
    with _without_collector():
        context = CheckContext(project, ["."])
        traces = (trace for trace in context.traces if context.layout.is_test_file(trace.file))
        return {
            it.file
            for it in traces
            if ports_and_devices.port_claims(context, it) or ports_and_devices.device_claims(context, it)
        }


@contextlib.contextmanager
def _without_collector() -> Iterator[None]:
    """Syntax trees are millions of objects that stay alive, which the collector would scan again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        if was_enabled:
            gc.enable()
