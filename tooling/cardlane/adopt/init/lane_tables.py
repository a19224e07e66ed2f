"""Spell the lanes that `init` has found as tables, with what CI's data says about them."""

import dataclasses
import math
import statistics
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from cardlane.adopt.init import ci_data, runners, start_method
from cardlane.adopt.init.changes import find_watched_paths
from cardlane.adopt.init.folder_names import Machine
from cardlane.adopt.init.from_ci.survey import CiSurvey
from cardlane.adopt.init.from_ci.variables import suits_only_cards
from cardlane.adopt.init.inventory import Inventory
from cardlane.adopt.init.lanes import FoundLane
from cardlane.adopt.init.toml_edit import CommentedTable
from cardlane.adopt.init.virtual_tables import read_known_needs_card
from cardlane.checks import files_needing_the_host
from cardlane.config import Lane
from cardlane.config.lane import ScaledTimeout
from cardlane.config.lane_table import must_be_in_env
from cardlane.config.table import MAX_SECONDS
from cardlane.node_id import NodeId

TIMEOUT_STEP_SECONDS = 600
# Longer variables get a table of their own.
LONGEST_INLINE_ENV = 100
# The keys of a lane: what it runs, then where, then the rest.
KEY_ORDER = (
    *("cards", "paths", "may-be-empty", "exclude", "cwd", "command", "args"),
    *("chip", "runner", "image", "shards"),
    *("default", "timeout", "scaled-timeout", "exclusive", "watch", "env", "card-env", "variants"),
)

# The keys and values of each table, by the table's path below `tool.cardlane`.
Tables = dict[tuple[str, ...], dict[str, Any]]


def make_lane_tables(
    inventory: Inventory, lanes: Sequence[FoundLane], durations: Mapping[str, float], survey: CiSurvey
) -> Tables:
    """Return the table of each lane, and the tables below those."""
    configured = {}
    for lane in lanes:
        configured[lane.name] = Lane(lane.name, lane.cards, tuple(lane.paths), may_be_empty=lane.may_be_empty)
    exclusive = files_needing_the_host(dataclasses.replace(inventory.project, lanes=configured))
    reasons_by_key = {"skip": ci_data.read_skips(inventory), "needs-card": read_known_needs_card(inventory)}
    seconds_by_file = _add_up_by_file(durations)
    shards = _choose_shards(inventory, lanes, seconds_by_file)
    known_runners = runners.list_runners(inventory)
    watched = find_watched_paths(inventory, lanes)
    start_env = start_method.read_lane_env(inventory)
    shared_env = survey.shared_jobs.choose_env(survey.npu)

    tables: Tables = {}
    for lane in lanes:
        table: dict[str, Any] = dict.fromkeys(KEY_ORDER)
        table["cards"] = lane.cards
        table["paths"] = list(lane.paths)
        table["chip"] = lane.chip
        table["shards"] = shards.get(lane.name)
        table["watch"] = watched.get(lane.name)
        runner = runners.find_runner(known_runners, Machine(lane.chip, lane.cards))
        if runner:
            table["runner"] = runner.label
        if runner and not lane.has_ci_command:
            table["image"] = runners.find_image(inventory, runner, survey.shared_jobs.workflows)
        table |= _choose_time_limits(lane, seconds_by_file)
        table |= drop_empty_values(lane.settings)
        table |= _choose_variables(lane, start_env, shared_env)
        if lane.may_be_empty:
            table["may-be-empty"] = True
        if not lane.is_default:
            table["default"] = False
        table["exclusive"] = sorted(exclusive.intersection(lane.files).union(table["exclusive"] or ()))

        own_tables = {}
        for key in ("env", "card-env"):
            if len(str(table[key])) > LONGEST_INLINE_ENV:
                own_tables[key] = table.pop(key)
        # In a table of its own, each skip has a line of its own, from which `stale-skip` gets its age.
        for key, reasons in reasons_by_key.items():
            own_tables[key] = select_tests(reasons, lane.files)

        table = drop_empty_values(table)
        if lane.source:
            table = CommentedTable(table, f"From {lane.source}")
        tables["lanes", lane.name] = table
        for key, values in drop_empty_values(own_tables).items():
            tables["lanes", lane.name, key] = values
    return tables


def drop_empty_values(table: Mapping[str, Any]) -> dict[str, Any]:
    """Keep only the keys that say something."""
    return {key: value for key, value in table.items() if value or value is False}


def select_tests(reasons: Mapping[str, str], files: Collection[str]) -> dict[str, str]:
    """Keep the entries that name one of these files, or a test in one."""
    return {test: reason for test, reason in reasons.items() if NodeId.parse(test).path in files}


def _choose_variables(
    lane: FoundLane, start_env: Mapping[str, str], shared_env: Mapping[str, str]
) -> dict[str, dict[str, str]]:
    """Return `env` and `card-env`. A lane with no command of CI behind it gets the variables of CI's shared job."""
    env = {}
    card_env = dict(start_env)
    if lane.has_ci_command:
        for name, value in lane.settings["env"].items():
            if suits_only_cards(name):
                card_env[name] = value
            else:
                env[name] = value
    else:
        for name, value in shared_env.items():
            if must_be_in_env(name):
                env[name] = value
            else:
                card_env[name] = value
    return {"env": env, "card-env": card_env}


def _add_up_by_file(durations: Mapping[str, float]) -> dict[str, float]:
    seconds_by_file: dict[str, float] = defaultdict(float)
    for test, seconds in durations.items():
        seconds_by_file[NodeId.parse(test).path] += seconds
    return dict(seconds_by_file)


def _choose_time_limits(lane: FoundLane, seconds_by_file: Mapping[str, float]) -> dict[str, Any]:
    """Give each file a limit from its own time. A file with no time gets `timeout`, which must fit a usual file."""
    recorded = [seconds_by_file[file] for file in lane.files if file in seconds_by_file]
    if not recorded:
        return {}
    scaled = ScaledTimeout()
    limits: dict[str, Any] = {"scaled-timeout": dataclasses.asdict(scaled)}
    steps = math.ceil(min(scaled.factor * statistics.median_high(recorded), MAX_SECONDS) / TIMEOUT_STEP_SECONDS)
    if steps * TIMEOUT_STEP_SECONDS > Lane.timeout:
        limits["timeout"] = steps * TIMEOUT_STEP_SECONDS
    return limits


def _choose_shards(
    inventory: Inventory, lanes: Sequence[FoundLane], seconds_by_file: Mapping[str, float]
) -> dict[str, int]:
    """Give the shards of each machine to its longest default lane. CI has no more runners for its other lanes."""

    def measure(lane: FoundLane) -> tuple[float, int]:
        return sum(seconds_by_file.get(file, 0) for file in lane.files), len(lane.files)

    shards = {}
    for machine, count in runners.read_shards(inventory).items():
        fitting = [lane for lane in lanes if lane.is_default and Machine(lane.chip, lane.cards) == machine]
        if fitting:
            shards[max(fitting, key=measure).name] = count
    return shards
