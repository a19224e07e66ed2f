"""Work out the tables under `[tool.cardlane]` that a project lacks. A table that the project has is left alone."""

import dataclasses
import functools
import math
import posixpath
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from cardlane.adopt.init import ci_data, start_method
from cardlane.adopt.init.all_lanes import find_all_lanes
from cardlane.adopt.init.folder_names import E2E_FOLDER
from cardlane.adopt.init.from_ci.report import explain_how_to_write_a_lane, report_ci
from cardlane.adopt.init.from_ci.survey import CiSurvey, survey_ci
from cardlane.adopt.init.inventory import Inventory
from cardlane.adopt.init.lanes import FoundLane
from cardlane.adopt.init.toml_edit import CommentedTable
from cardlane.adopt.init.tool_tables import make_lint_table, make_typecheck_table, make_unit_table
from cardlane.adopt.init.unit_paths import find_card_tests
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
# A longer `env` gets a table of its own.
LONGEST_INLINE_ENV = 100
# The keys of a lane: what it runs, then where, then the rest.
KEY_ORDER = (
    *("cards", "paths", "exclude", "cwd", "command", "args"),
    *("chip", "runner", "image"),
    *("default", "timeout", "exclusive", "env", "variants"),
)

# The keys and values of each table, by the table's path below `tool.cardlane`.
Tables = dict[tuple[str, ...], dict[str, Any]]


def find_missing_tables(inventory: Inventory, durations: Mapping[str, float]) -> Tables:
    project = inventory.project
    existing = project.pyproject.get("tool", {}).get("cardlane", {})
    wants_tiny_models = find_checkout(project) is not None
    get_survey = functools.cache(functools.partial(survey_ci, inventory))
    if "lanes" in existing:
        jobs_by_file = Layout(project, inventory.files).jobs
        lane_files = set(jobs_by_file)
        tables = _find_missing_needs_card(inventory, jobs_by_file, existing["lanes"])
        start_method.warn_about_lanes_that_fork(inventory, project.lanes.values())
    else:
        new = find_all_lanes(inventory, get_survey())
        lane_files = {file for lane in new.lanes for file in lane.files}
        tables = {}
        if new.markers and "cards-markers" not in existing:
            tables[()] = {"cards-markers": list(new.markers)}
        tables |= _make_lane_tables(inventory, new.lanes, durations)
        report_ci(get_survey(), new.lanes)
        _warn_about_gaps(inventory, new.lanes, lane_files, get_survey())
        # This is done only at the first set-up. Later, tiny models could replace real ones that the lanes use.
        wants_tiny_models = wants_tiny_models or names_a_tiny_model(inventory, lane_files)

    if wants_tiny_models and "tiny-models" not in existing.get("virtual", {}):
        tables[("virtual",)] = {"tiny-models": True}
    lint_table = make_lint_table(inventory)
    if lint_table:
        tables[("lint",)] = _drop_empty_values(lint_table)
    if "typecheck" not in existing:
        tables[("typecheck",)] = _drop_empty_values(make_typecheck_table(inventory))
    if "unit" not in existing:
        tables[("unit",)] = _drop_empty_values(make_unit_table(inventory, lane_files, get_survey()))
    return tables


def _drop_empty_values(table: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in table.items() if value or value is False}


def _make_lane_tables(inventory: Inventory, lanes: Sequence[FoundLane], durations: Mapping[str, float]) -> Tables:
    configured = {lane.name: Lane(lane.name, lane.cards, tuple(lane.paths)) for lane in lanes}
    exclusive = files_needing_the_host(dataclasses.replace(inventory.project, lanes=configured))
    reasons_by_key = {"skip": ci_data.read_skips(inventory), "needs-card": read_known_needs_card(inventory)}
    env = start_method.read_lane_env(inventory)

    tables: Tables = {}
    for lane in lanes:
        table: dict[str, Any] = dict.fromkeys(KEY_ORDER)
        table["cards"] = lane.cards
        table["paths"] = list(lane.paths)
        table["chip"] = lane.chip
        table["runner"] = ci_data.find_runner_label(inventory, lane.chip, lane.cards)
        table["timeout"] = _choose_timeout(lane, durations)
        table |= _drop_empty_values(lane.settings)
        if not lane.is_default:
            table["default"] = False
        table["exclusive"] = sorted(exclusive.intersection(lane.files).union(table["exclusive"] or ()))
        table["env"] = env | (table["env"] or {})

        own_tables = {}
        if len(str(table["env"])) > LONGEST_INLINE_ENV:
            own_tables["env"] = table.pop("env")
        # In a table of its own, each skip has a line of its own, from which `stale-skip` gets its age.
        for key, reasons in reasons_by_key.items():
            own_tables[key] = _select_tests(reasons, lane.files)

        table = _drop_empty_values(table)
        if lane.source:
            table = CommentedTable(table, f"From {lane.source}")
        tables["lanes", lane.name] = table
        for key, values in _drop_empty_values(own_tables).items():
            tables["lanes", lane.name, key] = values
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
    needed = TIMEOUT_FACTOR * max(seconds_by_file.values(), default=0)
    rounded = TIMEOUT_STEP_SECONDS * math.ceil(needed / TIMEOUT_STEP_SECONDS)
    if rounded <= Lane.timeout:
        return None
    return min(rounded, MAX_SECONDS)


def _warn_about_gaps(
    inventory: Inventory, lanes: Sequence[FoundLane], lane_files: Collection[str], survey: CiSurvey
) -> None:
    estimated = ", ".join(lane.name for lane in lanes if lane.is_estimated)
    if estimated:
        tell(
            f"Warning: check the number of cards of {estimated}. "
            "Neither CI nor the folders give a number, so init took it from the code of the tests."
        )

    left_out = [file for file in inventory.tests if E2E_FOLDER in file.split("/") and file not in lane_files]
    if left_out:
        folders = sorted({posixpath.dirname(file) for file in left_out})
        heading = "Warning: tests in these folders are in no lane, because nothing says how many cards they need:"
        tell("\n  ".join([heading, *folders]))

    if not lanes:
        explain_how_to_write_a_lane(survey, find_card_tests(inventory, inventory.tests, survey), inventory.tests)
