"""Work out the settings for `--since`: the paths that matter to no lane, and those that matter only to some.

A wrong entry would leave out a test that has to run. So `init` writes them only for vllm-ascend, whose layout it knows.
"""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

from cardlane.adopt.init.inventory import Inventory
from cardlane.adopt.init.lanes import FoundLane
from cardlane.checks import baseline_path
from cardlane.checks.files import folders_above, join_path
from cardlane.lanes.durations import FILE_NAME as DURATIONS_FILE
from cardlane.lanes.patterns import covers_file
from cardlane.vllm_ascend_project import conventions
from cardlane.vllm_ascend_project.checkout import find_checkout

# The last part of a path at the end of a string in code.
_NAME_IN_STRING = re.compile(r"""["'/]([\w.-]+)(?=["'])""")


def find_ignored_paths(inventory: Inventory, lanes: Sequence[FoundLane]) -> list[str]:
    """Return the value of `changes.ignore`. An entry is dropped if a lane's code names one of its files."""
    if not find_checkout(inventory.project):
        return []
    names = {name for lane in lanes for name in _list_names_in_code(inventory, lane)}
    ignored = [DURATIONS_FILE, baseline_path(inventory.project).name]
    for entry in conventions.PATHS_THAT_NO_TEST_READS:
        files = _list_files(inventory, entry)
        if files and names.isdisjoint(map(posixpath.basename, files)):
            ignored.append(entry)
    return ignored


def find_watched_paths(inventory: Inventory, lanes: Sequence[FoundLane]) -> dict[str, list[str]]:
    """Return each lane's `watch`. A folder of variants is watched by its own lane, and by any that names it."""
    watched = defaultdict(list)
    for owner in lanes:
        folder = owner.data_folder
        if folder is None:
            continue
        own_names = {posixpath.basename(path) for path in [folder, *_list_files(inventory, folder)]}
        for lane in lanes:
            if lane is owner or not own_names.isdisjoint(_list_names_in_code(inventory, lane)):
                watched[lane.name].append(folder)
    return watched


def _list_files(inventory: Inventory, entry: str) -> list[str]:
    return [path for path in inventory.paths if covers_file(entry, path)]


def _list_names_in_code(inventory: Inventory, lane: FoundLane) -> Iterable[str]:
    """Yield what may be the name of a file or a folder in the lane's files and in their conftests."""
    conftests = set()
    if not lane.settings.get("command"):
        conftests = {join_path(folder, "conftest.py") for file in lane.files for folder in folders_above(file)}
    for file in (*lane.files, *conftests):
        yield from _NAME_IN_STRING.findall(inventory.files.text(file))
