"""Give a run of pytest fewer cards than its runner has, where its folders or its tests say how many they need."""

import dataclasses
import re
from collections import defaultdict
from collections.abc import Sequence

from cardlane.adopt.init.folder_names import read_path_hints
from cardlane.adopt.init.from_ci.model import CiRun
from cardlane.adopt.init.inventory import Inventory
from cardlane.adopt.init.lanes import estimate_cards
from cardlane.lanes.patterns import covers_file, is_covered
from cardlane.node_id import NodeId
from cardlane.sizing.survey import SizeSurvey, survey_sizes

# A file with one of these may take several cards without declaring it.
_MAY_TAKE_SEVERAL_CARDS = re.compile(
    r"torchrun|\.spawn\(|\bray\.|init_process_group|world_size|(tensor|pipeline|data)_parallel|tp_size"
)


def refine_sizes(inventory: Inventory, runs: Sequence[CiRun]) -> tuple[list[CiRun], list[str]]:
    """Return the runs with their sizes, and the project's markers that those with `cards = "auto"` need."""
    refined = []
    markers: list[str] = []
    for run in runs:
        if run.command or run.cards:
            refined.append(run)
            continue
        for part in _split_by_folders(run):
            if part.cards:
                refined.append(part)
                continue
            survey = survey_sizes(inventory.project, sorted(part.files))
            if survey.is_per_test and (survey.markers or _is_one_card_safe(inventory, survey)):
                markers += survey.markers
                refined.append(dataclasses.replace(part, has_auto_cards=True))
            else:
                refined.append(dataclasses.replace(part, fewest_cards=_choose_fewest(inventory, part, survey.largest)))
    return refined, list(dict.fromkeys(markers))


def _is_one_card_safe(inventory: Inventory, survey: SizeSurvey) -> bool:
    """Tell whether the tests that declare nothing seem to need only one card."""
    for file, sizes in survey.sizes.items():
        text = inventory.files.text(file)
        if sizes == (1,) and "device_count" in text:
            return False
        if 1 in sizes and _MAY_TAKE_SEVERAL_CARDS.search(text):
            return False
    return True


def _choose_fewest(inventory: Inventory, run: CiRun, declared: int) -> int:
    """Ask the tests' code only if the runner's size isn't known. A test that asks for more than that is skipped."""
    if run.host.cards:
        return run.fewest_cards
    estimates = estimate_cards(inventory, dict.fromkeys(run.files, ""))
    return max(run.fewest_cards, declared, estimates[""])


def _split_by_folders(run: CiRun) -> list[CiRun]:
    """Make a run for each size that the names of the folders give, and one for the other files."""
    if any(NodeId.parse(path).name for path in run.paths):
        return [run]
    files_by_size: dict[int | None, set[str]] = defaultdict(set)
    entries_by_size: dict[int | None, set[str]] = defaultdict(set)
    for file in sorted(run.files):
        hints = read_path_hints(file)
        # A folder that names only a chip says nothing of the size.
        if hints and hints.cards and (hints.cards > 1 or not hints.chip):
            files_by_size[hints.cards].add(file)
            entries_by_size[hints.cards].update(_narrow(hints.entry, run.paths))
        else:
            files_by_size[None].add(file)
            entries_by_size[None].update(path for path in run.paths if covers_file(path, file))
    if list(files_by_size) == [None]:
        return [run]

    parts = []
    for size, entries in entries_by_size.items():
        others = {entry for other in entries_by_size.values() for entry in other} - entries
        nested = sorted(other for other in others if is_covered(other, entries))
        part = dataclasses.replace(
            run,
            cards=size,
            paths=tuple(sorted(entries)),
            exclude=(*run.exclude, *nested),
            files=frozenset(files_by_size[size]),
        )
        parts.append(part)
    return parts


def _narrow(folder: str, paths: Sequence[str]) -> list[str]:
    """Return the part of a folder that these paths name."""
    if is_covered(folder, paths):
        return [folder]
    return [path for path in paths if covers_file(folder, path)]
