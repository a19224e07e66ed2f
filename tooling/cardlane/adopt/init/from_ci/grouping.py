"""Merge the runs of CI into as few lanes as keep their meaning."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from cardlane.adopt.init.from_ci.model import CiRun
from cardlane.lanes.patterns import covers_file, is_covered
from cardlane.node_id import NodeId


class Setting(NamedTuple):
    """One way in which CI runs some files. It becomes a variant, if there are several."""

    args: tuple[str, ...]
    env: tuple[tuple[str, str], ...]
    # None stands for "auto".
    cards: int | None


@dataclass
class Group:
    """The runs of one lane. CI runs each of its paths under each of its settings."""

    runs: list[CiRun]
    paths: list[str]
    settings: list[Setting]

    @property
    def first(self) -> CiRun:
        """A run whose command, folder, exclusions and chip are those of all."""
        return self.runs[0]

    @property
    def files(self) -> set[str]:
        return {file for run in self.runs for file in run.files}


def group_runs(runs: Sequence[CiRun]) -> list[Group]:
    """Return the groups, in the order in which CI has their first runs."""
    runs_by_target: dict[Hashable, list[CiRun]] = defaultdict(list)
    for run in _drop_repeats(runs):
        runs_by_target[_describe_kind(run), run.paths].append(run)

    groups: dict[Hashable, Group] = {}
    for target_runs in runs_by_target.values():
        first = target_runs[0]
        settings = [_read_setting(run) for run in target_runs]
        key = (_describe_kind(first), frozenset(settings))
        group = groups.setdefault(key, Group([], [], settings))
        group.runs += target_runs
        group.paths += [path for path in first.paths if path not in group.paths]
    _keep_shared_files(list(groups.values()))
    return list(groups.values())


def _drop_repeats(runs: Sequence[CiRun]) -> Iterable[CiRun]:
    """Keep one of the runs that differ only in their image or their trigger. One for changes is preferred."""
    distinct: dict[Hashable, CiRun] = {}
    for run in sorted(runs, key=lambda run: run.is_scheduled):
        distinct.setdefault((run.command, run.paths, run.exclude, run.cwd, run.host.chip, _read_setting(run)), run)
    return distinct.values()


def _describe_kind(run: CiRun) -> Hashable:
    """Return what all the jobs of a lane share."""
    # A lane has one image, so of several versions of it the first is taken.
    image = re.sub(r"[0-9]+(\.[0-9]+)+", "", run.host.image or "")
    return run.command, run.exclude, run.cwd, run.host.chip, image, run.is_scheduled, run.has_auto_cards


def _read_setting(run: CiRun) -> Setting:
    env = tuple(sorted(run.env.items()))
    if run.has_auto_cards:
        return Setting(run.args, env, None)
    return Setting(run.args, env, run.size)


def _keep_shared_files(groups: Sequence[Group]) -> None:
    """Where several lanes run a file, make each of them name it as exactly as the others do.

    The lane with the most specific entry would otherwise take the file from the rest. On a tie, all run it.
    """
    entries = sorted({path for group in groups for path in group.paths})
    for group in groups:
        files = group.files
        own_paths = [path for path in group.paths if NodeId.parse(path).name is None]
        for entry in entries:
            path = NodeId.parse(entry).path
            is_below_own = is_covered(path, own_paths)
            if entry not in group.paths and is_below_own and any(covers_file(path, file) for file in files):
                group.paths.append(entry)
