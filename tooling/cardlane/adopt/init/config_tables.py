"""Work out the tables under `[tool.cardlane]` that a project lacks. A table that the project has is left alone."""

import functools
import posixpath
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from cardlane.adopt.init import ci_data, start_method
from cardlane.adopt.init.all_lanes import NewLanes, find_all_lanes
from cardlane.adopt.init.changes import find_ignored_paths
from cardlane.adopt.init.folder_names import E2E_FOLDER
from cardlane.adopt.init.from_ci.report import explain_how_to_write_a_lane, report_ci
from cardlane.adopt.init.from_ci.survey import CiSurvey, survey_ci
from cardlane.adopt.init.inventory import Inventory
from cardlane.adopt.init.lane_tables import Tables, drop_empty_values, make_lane_tables, select_tests
from cardlane.adopt.init.lanes import FoundLane
from cardlane.adopt.init.left_out import report_left_out
from cardlane.adopt.init.tool_tables import make_lint_table, make_typecheck_table, make_unit_table
from cardlane.adopt.init.unit_paths import find_card_tests
from cardlane.adopt.init.virtual_tables import names_a_tiny_model, read_known_needs_card
from cardlane.checks.layout import Layout
from cardlane.errors import tell
from cardlane.lanes import Job
from cardlane.vllm_ascend_project.checkout import find_checkout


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
        top_table = _make_top_table(inventory, new, existing)
        if top_table:
            tables[()] = top_table
        tables |= make_lane_tables(inventory, new.lanes, durations, get_survey())
        ignored = find_ignored_paths(inventory, new.lanes)
        if ignored and "changes" not in existing:
            tables[("changes",)] = {"ignore": ignored}
        report_ci(get_survey(), new.lanes)
        report_left_out(inventory, new.lanes, get_survey().shared_jobs)
        _warn_about_gaps(inventory, new.lanes, lane_files, get_survey())
        # This is done only at the first set-up. Later, tiny models could replace real ones that the lanes use.
        wants_tiny_models = wants_tiny_models or names_a_tiny_model(inventory, lane_files)

    if wants_tiny_models and "tiny-models" not in existing.get("virtual", {}):
        tables[("virtual",)] = {"tiny-models": True}
    lint_table = make_lint_table(inventory)
    if lint_table:
        tables[("lint",)] = drop_empty_values(lint_table)
    if "typecheck" not in existing:
        tables[("typecheck",)] = drop_empty_values(make_typecheck_table(inventory))
    if "unit" not in existing:
        tables[("unit",)] = drop_empty_values(make_unit_table(inventory, lane_files, get_survey()))
    return tables


def _make_top_table(inventory: Inventory, new: NewLanes, existing: Collection[str]) -> dict[str, Any]:
    """Return the missing keys that stand directly in `tool.cardlane`."""
    table = {"cards-markers": list(new.markers), "coverage-config": ci_data.find_coverage_config(inventory)}
    return {key: value for key, value in table.items() if value and key not in existing}


def _find_missing_needs_card(
    inventory: Inventory, jobs_by_file: Mapping[str, Sequence[Job]], lane_tables: Mapping[str, Any]
) -> Tables:
    """Return a `needs-card` table for each lane that exists already and has no such key."""
    needs_card = read_known_needs_card(inventory)
    tables: Tables = {}
    for name, lane_table in lane_tables.items():
        files = {file for file, jobs in jobs_by_file.items() if any(job.lane.name == name for job in jobs)}
        own_reasons = select_tests(needs_card, files)
        if own_reasons and "needs-card" not in lane_table:
            tables["lanes", name, "needs-card"] = own_reasons
    return tables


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
