"""Make a lane for each folder of YAML files that vllm-ascend runs through its one test for a single host."""

import posixpath
from collections.abc import Iterator, Sequence

from cardlane.adopt.init.from_ci.lanes import choose_timeout
from cardlane.adopt.init.from_ci.machines import count_cards_of_labels
from cardlane.adopt.init.from_ci.model import CiRun
from cardlane.adopt.init.inventory import Inventory
from cardlane.adopt.init.lanes import FoundLane
from cardlane.checks.values import Location, Text
from cardlane.vllm_ascend_project import conventions
from cardlane.vllm_ascend_project.checkout import find_checkout


def find_model_lanes(inventory: Inventory, runs: Sequence[CiRun]) -> list[FoundLane]:
    """Return lanes with one variant for each YAML file that CI lists. They aren't default lanes."""
    test = conventions.MODEL_TEST
    if not find_checkout(inventory.project) or not inventory.files.has_file(test):
        return []
    lanes = []
    for schedule, folder in conventions.MODEL_FOLDERS.items():
        entries = list(_find_entries(inventory, schedule, folder))
        if not entries:
            continue
        listed = {file for file, _, _ in entries}
        files = [path for path in inventory.paths if posixpath.dirname(path) == folder and path.endswith(".yaml")]
        env = {conventions.MODEL_FOLDER_VARIABLE: folder, conventions.MODEL_FILE_VARIABLE: "{name}"}
        first_place = min(place for _, _, place in entries)
        lane = FoundLane(
            name=f"{schedule}-models",
            # This is for a file whose own size can't be read.
            cards=max(cards for _, cards, _ in entries),
            chip=None,
            is_default=False,
            paths=[test],
            files=[test],
            is_estimated=False,
            settings={
                "exclude": [file for file in files if file not in listed],
                "timeout": choose_timeout([run for run in runs if test in run.files]),
                "variants": {"files": f"{folder}/*.yaml", "env": env},
            },
            source=f"{first_place.path}:{first_place.line}",
            data_folder=folder,
        )
        lanes.append(lane)
    return lanes


def _find_entries(inventory: Inventory, schedule: str, folder: str) -> Iterator[tuple[str, int, Location]]:
    """Yield the file, the runner's cards and the place of each entry of a schedule for a file in the folder."""
    for path, table in inventory.ci_tables:
        if schedule not in path:
            continue
        name = table.get(conventions.MODEL_FILE_KEY)
        cards = count_cards_of_labels([str(table.get(conventions.MODEL_RUNNER_KEY))])
        if isinstance(name, Text) and cards and inventory.files.has_file(f"{folder}/{name}"):
            yield f"{folder}/{name}", cards, name.place
