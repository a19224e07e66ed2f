"""Work out the tables under `[tool.cardlane]` that a project lacks. A table that the project has is left alone."""

import dataclasses
import math
import posixpath
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from cardlane.adopt.init import ci_data, start_method
from cardlane.adopt.init.folder_names import E2E_FOLDER
from cardlane.adopt.init.inventory import Inventory
from cardlane.adopt.init.lanes import FoundLane, find_lanes
from cardlane.adopt.init.tool_tables import make_lint_table, make_typecheck_table, make_unit_table
from cardlane.adopt.init.virtual_tables import names_a_tiny_model, read_known_needs_card
from cardlane.checks import files_needing_the_host
from cardlane.checks.layout import Layout
from cardlane.config import Lane
from cardlane.config.table import MAX_SECONDS
from cardlane.errors import tell
from cardlane.lanes import Job
from cardlane.node_id import NodeId
from cardlane.vllm_ascend_project.checkout import find_checkout

TIMEOUT_FACTOR = 2
TIMEOUT_STEP_SECONDS = 600

# The keys and values of each table, by the table's path below `tool.cardlane`.
Tables = dict[tuple[str, ...], dict[str, Any]]


def find_missing_tables(inventory: Inventory, durations: Mapping[str, float]) -> Tables:
    project = inventory.project
    existing = project.pyproject.get("tool", {}).get("cardlane", {})
    wants_tiny_models = find_checkout(project) is not None
    if "lanes" in existing:
        jobs_by_file = Layout(project, inventory.files).jobs
        lane_files = set(jobs_by_file)
        tables = _find_missing_needs_card(inventory, jobs_by_file, existing["lanes"])
        start_method.warn_about_lanes_that_fork(inventory, project.lanes.values())
    else:
        lanes = find_lanes(inventory)
        lane_files = {file for lane in lanes for file in lane.files}
        tables = _make_lane_tables(inventory, lanes, durations)
        _warn_about_gaps(inventory, lanes, lane_files)
        # This is done only at the first set-up. Later, tiny models could replace real ones that the lanes use.
        wants_tiny_models = wants_tiny_models or names_a_tiny_model(inventory, lane_files)

    if wants_tiny_models and "tiny-models" not in existing.get("virtual", {}):
        tables[("virtual",)] = {"tiny-models": True}
    if "lint" not in existing:
        lint_table = make_lint_table(inventory)
        if lint_table:
            tables[("lint",)] = lint_table
    if "typecheck" not in existing:
        tables[("typecheck",)] = make_typecheck_table(inventory)
    if "unit" not in existing:
        tables[("unit",)] = make_unit_table(inventory, lane_files)
    return {path: _drop_empty_values(table) for path, table in tables.items()}


def _drop_empty_values(table: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in table.items() if value or value is False}


def _make_lane_tables(inventory: Inventory, lanes: Sequence[FoundLane], durations: Mapping[str, float]) -> Tables:
    configured = {lane.name: Lane(lane.name, lane.cards, tuple(lane.paths)) for lane in lanes}
    exclusive = files_needing_the_host(dataclasses.replace(inventory.project, lanes=configured))
    reasons_by_key = {"skip": ci_data.read_skips(inventory), "needs-card": read_known_needs_card(inventory)}
    env = start_method.read_lane_env(inventory)

    tables: Tables = {}
    for lane in lanes:
        table: dict[str, Any] = {
            "cards": lane.cards,
            "paths": list(lane.paths),
            "chip": lane.chip,
            "runner": ci_data.find_runner_label(inventory, lane.chip, lane.cards),
        }
        if not lane.is_default:
            table["default"] = False
        table["timeout"] = _choose_timeout(lane, durations)
        table["exclusive"] = [file for file in lane.files if file in exclusive]
        table["env"] = env
        tables["lanes", lane.name] = table

        # In a table of its own, each skip has a line of its own, from which `stale-skip` gets its age.
        for key, reasons in reasons_by_key.items():
            own_reasons = _select_tests(reasons, lane.files)
            if own_reasons:
                tables["lanes", lane.name, key] = own_reasons
    return tables


def _find_missing_needs_card(
    inventory: Inventory, jobs_by_file: Mapping[str, Sequence[Job]], lane_tables: Mapping[str, Any]
) -> Tables:
    """Return a `needs-card` table for each lane that exists already and has no such key."""
    needs_card = read_known_needs_card(inventory)
    tables: Tables = {}
    for name, lane_table in lane_tables.items():
        files = {file for file, jobs in jobs_by_file.items() if any(job.lane.name == name for job in jobs)}
        own_reasons = _select_tests(needs_card, files)
        if own_reasons and "needs-card" not in lane_table:
            tables["lanes", name, "needs-card"] = own_reasons
    return tables


def _select_tests(reasons: Mapping[str, str], files: Collection[str]) -> dict[str, str]:
    """Keep the entries that name one of these files, or a test in one."""
    return {test: reason for test, reason in reasons.items() if NodeId.parse(test).path in files}


def _choose_timeout(lane: FoundLane, durations: Mapping[str, float]) -> int | None:
    """Return a timeout for the lane's longest file, or None if the default is enough."""
    seconds_by_file = dict.fromkeys(lane.files, 0.0)
    for test, seconds in durations.items():
        file = NodeId.parse(test).path
        if file in seconds_by_file:
            seconds_by_file[file] += seconds
    needed = TIMEOUT_FACTOR * max(seconds_by_file.values())
    rounded = TIMEOUT_STEP_SECONDS * math.ceil(needed / TIMEOUT_STEP_SECONDS)
    if rounded <= Lane.timeout:
        return None
    return min(rounded, MAX_SECONDS)


def _warn_about_gaps(inventory: Inventory, lanes: Sequence[FoundLane], lane_files: Collection[str]) -> None:
    estimated = ", ".join(lane.name for lane in lanes if lane.is_estimated)
    if estimated:
        tell(
            f"Warning: check the number of cards of {estimated}. "
            "The folders give no number, so init took it from the code of the tests."
        )

    left_out = [file for file in inventory.tests if E2E_FOLDER in file.split("/") and file not in lane_files]
    if left_out:
        folders = sorted({posixpath.dirname(file) for file in left_out})
        heading = "Warning: tests in these folders are in no lane, because nothing says how many cards they need:"
        tell("\n  ".join([heading, *folders]))

    if not lanes:
        tell("No folder of tests has a name such as `2-cards`. Add a [tool.cardlane.lanes.NAME] table for each lane.")
