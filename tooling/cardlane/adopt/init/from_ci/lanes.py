"""Spell each group of CI's runs as the keys of a lane."""

import math
from collections.abc import Collection, Sequence
from typing import Any

from cardlane.adopt.init.from_ci.grouping import Group, Setting, group_runs
from cardlane.adopt.init.from_ci.model import CiRun
from cardlane.adopt.init.from_ci.names import name_lanes, name_variants
from cardlane.adopt.init.lanes import SCHEDULED_FOLDERS, FoundLane
from cardlane.checks.values import Location
from cardlane.config import Lane
from cardlane.config.table import MAX_SECONDS

MOST_PLACES = 3


def make_ci_lanes(runs: Sequence[CiRun], taken_names: Collection[str]) -> list[FoundLane]:
    """Return lanes that together have all these runs."""
    groups = group_runs(runs)
    return [_make_lane(name, group) for name, group in zip(name_lanes(groups, taken_names), groups, strict=True)]


def _make_lane(name: str, group: Group) -> FoundLane:
    run = max(group.runs, key=lambda run: run.size)
    shared, rests = _take_out_shared(group.settings)
    settings: dict[str, Any] = {
        "exclude": list(run.exclude),
        "command": list(run.command),
        "args": list(shared.args),
        "env": dict(shared.env),
        "runner": list(run.host.runner),
        "image": run.host.image,
        "timeout": choose_timeout(group.runs),
        "exclusive": sorted({path for each in group.runs if each.is_exclusive for path in each.paths}),
    }
    if run.has_auto_cards:
        settings["cards"] = "auto"
    if run.cwd != Lane.cwd:
        settings["cwd"] = run.cwd
    if len(run.host.runner) == 1:
        settings["runner"] = run.host.runner[0]
    if len(rests) > 1:
        names = name_variants(rests)
        settings["variants"] = [_make_variant(*named, run.size) for named in zip(names, rests, strict=True)]

    files = sorted(group.files)
    is_in_scheduled_folder = all(not set(file.split("/")).isdisjoint(SCHEDULED_FOLDERS) for file in files)
    return FoundLane(
        name=name,
        cards=run.size,
        chip=run.host.chip,
        is_default=not (files and is_in_scheduled_folder),
        paths=group.paths,
        files=files,
        is_estimated=any(not (each.cards or each.host.cards or each.has_auto_cards) for each in group.runs),
        settings=settings,
        source=_describe_source(group.runs),
        has_ci_command=True,
    )


def _take_out_shared(settings: Sequence[Setting]) -> tuple[Setting, list[Setting]]:
    """Return what all the settings share, and the rest of each."""
    env = tuple(pair for pair in settings[0].env if all(pair in setting.env for setting in settings))
    args = settings[0].args
    while any(setting.args[: len(args)] != args for setting in settings):
        args = args[:-1]
    # An option stays beside its value.
    rests = [setting.args[len(args) :] for setting in settings]
    if args and args[-1].startswith("-") and any(rest and not rest[0].startswith("-") for rest in rests):
        args = args[:-1]
    own_parts = [
        Setting(setting.args[len(args) :], tuple(pair for pair in setting.env if pair not in env), setting.cards)
        for setting in settings
    ]
    return Setting(args, env, None), own_parts


def _make_variant(name: str, setting: Setting, lane_cards: int) -> dict[str, Any]:
    variant: dict[str, Any] = {"name": name}
    if setting.cards not in (None, lane_cards):
        variant["cards"] = setting.cards
    if setting.args:
        variant["args"] = list(setting.args)
    if setting.env:
        variant["env"] = dict(setting.env)
    return variant


def choose_timeout(runs: Sequence[CiRun]) -> int | None:
    """Return the longest time that CI gives one of the runs, unless that is the default."""
    longest = max((run.timeout or Lane.timeout for run in runs), default=Lane.timeout)
    if longest == Lane.timeout:
        return None
    return min(math.ceil(longest), MAX_SECONDS)


def _describe_source(runs: Sequence[CiRun]) -> str:
    """Name the steps of CI, and the script or Makefile in which the command itself is."""
    origins = sorted({run.origin or run.place for run in runs})
    text = _join_places(origins)
    inner_places = sorted({run.place for run in runs}.difference(origins))
    if inner_places:
        text += f", through {_join_places(inner_places)}"
    return text


def _join_places(places: Sequence[Location]) -> str:
    parts = []
    previous_path = None
    for place in places[:MOST_PLACES]:
        if place.path == previous_path:
            parts.append(str(place.line))
        else:
            parts.append(f"{place.path}:{place.line}")
        previous_path = place.path
    text = ", ".join(parts)
    if len(places) > MOST_PLACES:
        text += f" and {len(places) - MOST_PLACES} more"
    return text
