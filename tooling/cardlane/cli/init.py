"""Set up a project: its lanes and tools, a noxfile, hooks and a baseline. Nothing in the project is overwritten."""

import argparse
import functools
from collections.abc import Sequence
from typing import Any

from cardlane import checks
from cardlane.adopt.init import apply_edits, plan_edits
from cardlane.adopt.init.edits import Edit
from cardlane.config import Lane, Project, load_project
from cardlane.errors import Status
from cardlane.phrases import name_some
from cardlane.processes.signals import Interrupts, exiting_on_signal
from cardlane.processes.write_step import run_write_step
from cardlane.pythons.pins import OUR_VERSIONS, wanted_requirement
from cardlane.text import plain

MOST_SHOWN_PATHS = 3

ARGUMENTS: dict[str, dict[str, Any]] = {
    "--dry-run": {"action": "store_true", "help": "print the changes as a diff, and change no file"},
    "--source": {
        "metavar": "URL",
        "help": "where the noxfile and the hooks get cardlane; by default, where this cardlane came from",
    },
}


@exiting_on_signal()
def main(project: Project, options: argparse.Namespace, tool_args: Sequence[str]) -> int:
    edits = plan_edits(project, options.source)
    file_names = [edit.file.name for edit in edits]
    baseline = checks.baseline_path(project)
    needs_baseline = not baseline.exists()
    if needs_baseline:
        file_names.append(baseline.name)

    if not file_names:
        print(f"init: {project.root} is already set up; nothing was changed")
    elif options.dry_run:
        for edit in edits:
            print(plain(edit.format_diff()))
        print(f"init: would write {', '.join(file_names)} in {project.root}")
    else:
        run_write_step(functools.partial(_write, project, edits, needs_baseline))
        print(f"init: wrote {', '.join(file_names)} in {project.root}; `nox --list` shows the sessions")
    return Status.PASSED


def _write(project: Project, edits: Sequence[Edit], needs_baseline: bool, interrupts: Interrupts) -> None:
    """Write the files and the baseline. After a failure or a signal, the files are put back."""
    with apply_edits(edits):
        with interrupts.allowed():
            # Loading the config again proves that it is valid.
            project = load_project(project.root)
            _print_settings(project)
            if not needs_baseline:
                return
            findings = checks.find(project)
            print(f"baseline: {len(findings)} findings, which `cardlane check` now accepts")
        # Last, because nothing takes it back.
        checks.write_baseline(project, findings)


def _print_settings(project: Project) -> None:
    for lane in project.lanes.values():
        print(plain(_describe_lane(lane)))
    if project.coverage_config:
        print(plain(f"coverage: {project.coverage_config}"))
    if project.virtual.tiny_models:
        print("virtual: tiny models with random weights replace the real models")
    print(plain(f"unit: {', '.join(project.unit.paths) or 'the paths in the config of pytest'}"))
    print(plain(f"typecheck: {', '.join(project.typecheck.targets) or 'the paths in the config of mypy'}"))
    print(f"tools: {', '.join(wanted_requirement(project, tool) for tool in OUR_VERSIONS)}")


def _describe_lane(lane: Lane) -> str:
    targets = lane.paths or lane.suites or (" ".join(lane.command),)
    parts = [f"lane {lane.name}: {name_some(targets, MOST_SHOWN_PATHS)}"]
    if len(lane.variants) > 1:
        parts.append(f"{len(lane.variants)} variants")
    if lane.chip:
        parts.append(f"chip {lane.chip}")
    if lane.shards and lane.shards > 1:
        parts.append(f"{lane.shards} shards")
    if lane.exclusive:
        parts.append(f"{len(lane.exclusive)} exclusive")
    if lane.skip:
        parts.append(f"{len(lane.skip)} skipped")
    if lane.needs_card:
        parts.append(f"{len(lane.needs_card)} in needs-card")
    if not lane.default:
        parts.append("not default")
    return "; ".join(parts)
