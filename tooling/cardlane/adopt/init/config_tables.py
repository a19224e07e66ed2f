"""The tables under `[tool.cardlane]` that a project lacks. One that it has is its own business."""

import dataclasses
import math
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from cardlane.adopt.init import ci_data
from cardlane.adopt.init.folder_names import E2E_FOLDER
from cardlane.adopt.init.inventory import Inventory
from cardlane.adopt.init.lanes import FoundLane, find_lanes
from cardlane.adopt.init.tool_tables import typecheck_table, unit_table
from cardlane.adopt.init.virtual_tables import entries_of, known_needs_card, names_a_tiny_model
from cardlane.checks import files_needing_the_host
from cardlane.checks.layout import Layout
from cardlane.config import Lane
from cardlane.config.table import LONGEST_SECONDS
from cardlane.errors import tell
from cardlane.lanes import Job
from cardlane.vllm_ascend_project.checkout import checkout_of

TIMEOUT_MARGIN = 2
TIMEOUT_STEP_SECONDS = 600

Tables = dict[tuple[str, ...], dict[str, Any]]


def missing_tables(inventory: Inventory, durations: Mapping[str, float]) -> Tables:
    project = inventory.project
    present = project.pyproject.get("tool", {}).get("cardlane", {})
    tables: Tables = {}
    wants_tiny_models = checkout_of(project) is not None
    if "lanes" in present:
        jobs_by_file = Layout(project, inventory.tree).jobs
        in_lanes = set(jobs_by_file)
        tables |= _missing_needs_card(inventory, jobs_by_file, present["lanes"])
    else:
        found = find_lanes(inventory)
        in_lanes = {file for lane in found for file in lane.files}
        tables |= _lane_tables(inventory, found, durations)
        _tell_of_gaps(inventory, found, in_lanes)
        # Only now, at the first set-up. Later, tiny models could displace real ones that the lanes already use.
        wants_tiny_models = wants_tiny_models or names_a_tiny_model(inventory, in_lanes)
    if wants_tiny_models and "tiny-models" not in present.get("virtual", {}):
        tables["virtual",] = {"tiny-models": True}
    if "typecheck" not in present:
        tables["typecheck",] = typecheck_table(inventory)
    if "unit" not in present:
        tables["unit",] = unit_table(inventory, in_lanes)
    return {path: {key: it for key, it in table.items() if it or it is False} for path, table in tables.items()}


def _lane_tables(inventory: Inventory, found: Sequence[FoundLane], durations: Mapping[str, float]) -> Tables:
    lanes = {lane.name: Lane(lane.name, lane.cards, tuple(lane.paths)) for lane in found}
    exclusive = files_needing_the_host(dataclasses.replace(inventory.project, lanes=lanes))
    skips = ci_data.skips(inventory)
    needs_card = known_needs_card(inventory)
    tables: Tables = {}
    for lane in found:
        tables["lanes", lane.name] = {
            "cards": lane.cards,
            "paths": list(lane.paths),
            "chip": lane.chip,
            "runner": ci_data.runner_label(inventory, lane.chip, lane.cards),
            "default": None if lane.is_default else False,
            "timeout": _timeout(lane, durations),
            "exclusive": [file for file in lane.files if file in exclusive],
        }
        # A table of its own gives each skip a line, by which `stale-skip` ages it.
        for key, reasons in (("skip", skips), ("needs-card", needs_card)):
            own = entries_of(reasons, lane.files)
            if own:
                tables["lanes", lane.name, key] = own
    return tables


def _missing_needs_card(
    inventory: Inventory, jobs_by_file: Mapping[str, Sequence[Job]], lane_tables: Mapping[str, Any]
) -> Tables:
    """Return a `needs-card` table for each lane that exists already and has no such key."""
    needs_card = known_needs_card(inventory)
    tables: Tables = {}
    for name, written in lane_tables.items():
        files = {file for file, jobs in jobs_by_file.items() if any(job.lane.name == name for job in jobs)}
        own = entries_of(needs_card, files)
        if own and "needs-card" not in written:
            tables["lanes", name, "needs-card"] = own
    return tables


def _timeout(lane: FoundLane, durations: Mapping[str, float]) -> int | None:
    """Only where the default would cut a file short."""
    by_file = dict.fromkeys(lane.files, 0.0)
    for test, seconds in durations.items():
        if (file := test.partition("::")[0]) in by_file:
            by_file[file] += seconds
    wanted = TIMEOUT_STEP_SECONDS * math.ceil(TIMEOUT_MARGIN * max(by_file.values()) / TIMEOUT_STEP_SECONDS)
    return min(wanted, LONGEST_SECONDS) if wanted > Lane.timeout else None


def _tell_of_gaps(inventory: Inventory, found: Sequence[FoundLane], in_lanes: Collection[str]) -> None:
    if estimated := ", ".join(lane.name for lane in found if lane.is_estimated):
        tell(f"Warning: check the size of {estimated}. It comes from the tests' code, as their folders give none.")
    if strays := [file for file in inventory.tests if E2E_FOLDER in file.split("/") and file not in in_lanes]:
        folders = "".join(f"\n  {folder}" for folder in sorted({file.rpartition("/")[0] for file in strays}))
        tell(f"Warning: tests in these folders are in no lane, since nothing says how many cards they need:{folders}")
    if not found:
        tell("No folder of tests has a name such as `2-cards`. Add a [tool.cardlane.lanes.NAME] table for each lane.")
