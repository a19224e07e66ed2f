"""Put together the lanes from CI's commands and those from the names of folders, so that none takes another's files."""

import dataclasses
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from cardlane.adopt.init.from_ci.lanes import make_ci_lanes
from cardlane.adopt.init.from_ci.model import Omission, Reason
from cardlane.adopt.init.from_ci.sizes import refine_sizes
from cardlane.adopt.init.from_ci.survey import CiSurvey
from cardlane.adopt.init.inventory import Inventory
from cardlane.adopt.init.lanes import FoundLane, find_lanes, has_pull_request_lanes
from cardlane.adopt.init.model_lanes import find_model_lanes
from cardlane.lanes.patterns import is_covered

# After a step that init couldn't read for one of these reasons, CI may run any test.
_BLIND_REASONS = (Reason.UNKNOWN_WORD, Reason.NOT_READ)


@dataclass(frozen=True)
class NewLanes:
    lanes: Sequence[FoundLane]
    # The value of `cards-markers`.
    markers: Sequence[str]


def find_all_lanes(inventory: Inventory, survey: CiSurvey) -> NewLanes:
    """Return the lanes of a project that has none. Runs that give no lane after all become omissions of the survey."""
    folder_lanes = find_lanes(inventory)
    # Such a project has said by its folders what runs for a change, and on how many cards.
    do_folders_lead = has_pull_request_lanes(folder_lanes)
    if do_folders_lead:
        folder_lanes += find_model_lanes(inventory, survey.npu.runs)
        _drop_runs_of_files(survey, {file for lane in folder_lanes for file in lane.files})
    else:
        folder_lanes = _keep_what_ci_leaves(folder_lanes, survey)

    runs, markers = refine_sizes(inventory, survey.npu.runs)
    ci_lanes = make_ci_lanes(runs, [lane.name for lane in folder_lanes])
    if do_folders_lead:
        ci_lanes = [dataclasses.replace(lane, is_default=False) for lane in ci_lanes]
        return NewLanes([*folder_lanes, *ci_lanes], markers)
    return NewLanes([*ci_lanes, *folder_lanes], markers)


def _drop_runs_of_files(survey: CiSurvey, files: Collection[str]) -> None:
    reading = survey.npu
    for run in reading.runs:
        if not run.files.isdisjoint(files):
            reading.omissions.append(Omission(Reason.IN_FOLDER_LANE, run.place, " ".join(run.paths)))
    reading.runs = [run for run in reading.runs if run.files.isdisjoint(files)]


def _keep_what_ci_leaves(lanes: Sequence[FoundLane], survey: CiSurvey) -> list[FoundLane]:
    """Take out of the folders' lanes what CI runs or excludes. The rest is default only if CI may run it."""
    runs = survey.npu.runs
    if not runs:
        return list(lanes)
    taken = {file for run in runs for file in run.files}
    searched = {path for run in runs for path in run.paths}
    may_run_more = any(omission.reason in _BLIND_REASONS for omission in survey.npu.omissions)

    kept = []
    for lane in lanes:
        gone = [file for file in lane.files if file in taken or is_covered(file, searched)]
        files = [file for file in lane.files if file not in gone]
        if files:
            is_default = lane.is_default and may_run_more
            kept.append(dataclasses.replace(lane, files=files, is_default=is_default, settings={"exclude": gone}))
    return kept
