"""Set a project up: its lanes and tools, a noxfile, hooks and a baseline. Nothing that it has is overwritten."""

import argparse
import signal
from collections.abc import Sequence
from typing import Any

from cardlane import checks
from cardlane.adopt.init import applied, planned_edits
from cardlane.config import Project, load_project
from cardlane.errors import Status
from cardlane.pythons.pins import OUR_VERSIONS, wanted_requirement
from cardlane.text import plain

ARGUMENTS: dict[str, dict[str, Any]] = {
    "--dry-run": {"action": "store_true", "help": "print the changes as a diff, and make none"},
    "--source": {
        "metavar": "URL",
        "help": "where the noxfile and the hooks get cardlane; by default, this one's origin",
    },
}


def main(project: Project, options: argparse.Namespace, tool_args: Sequence[str]) -> int:
    edits = {edit.file.name: edit for edit in planned_edits(project, options.source)}
    baseline = checks.baseline_path(project)
    names = [*edits, *([] if baseline.exists() else [baseline.name])]
    if not names:
        print(f"init: {project.root} is set up already; nothing was changed")
    elif options.dry_run:
        for name, edit in edits.items():
            print(plain(edit.diff(name)))
        print(f"init: would write {', '.join(names)} in {project.root}")
    else:
        # So that SIGTERM puts the files back, as Ctrl-C does.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        with applied(list(edits.values())):
            # From the disk, which proves that the config loads.
            project = load_project(project.root)
            _describe(project)
            if not baseline.exists():
                _write_baseline(project)
        print(f"init: wrote {', '.join(names)} in {project.root}; `nox --list` shows the sessions")
    return Status.PASSED


def _write_baseline(project: Project) -> None:
    findings = checks.find(project)
    checks.write_baseline(project, findings)
    print(f"baseline: {len(findings)} findings, which `cardlane check` now lets pass")


def _describe(project: Project) -> None:
    for lane in project.lanes.values():
        facts = [
            lane.chip and f"chip {lane.chip}",
            lane.exclusive and f"{len(lane.exclusive)} exclusive",
            lane.skip and f"{len(lane.skip)} skipped",
            lane.needs_card and f"{len(lane.needs_card)} in needs-card",
            not lane.default and "not default",
        ]
        print(
            plain(
                "; ".join([f"lane {lane.name}: {', '.join(lane.paths or lane.suites)}", *map(str, filter(None, facts))])
            )
        )
    if project.virtual.tiny_models:
        print("virtual: tiny models with random weights stand in for real ones")
    print(plain(f"unit: {', '.join(project.unit.paths) or 'where the config of pytest says'}"))
    print(plain(f"typecheck: {', '.join(project.typecheck.targets) or 'what the config of mypy names'}"))
    print(f"tools: {', '.join(wanted_requirement(project, tool) for tool in OUR_VERSIONS)}")
