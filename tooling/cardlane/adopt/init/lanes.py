"""Group tests into lanes by the names of their folders, and name the lanes."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from cardlane.adopt.init.folder_names import UNIT_FOLDERS, PathHints, read_path_hints
from cardlane.adopt.init.inventory import Inventory
from cardlane.adopt.init.routes import Routes
from cardlane.checks.analysis.card_demand import CardCounter
from cardlane.checks.context import CheckContext
from cardlane.config.lane_table import MAX_CARDS
from cardlane.lanes.discovery import TestFiles
from cardlane.lanes.patterns import covers_file, is_covered, is_glob
from cardlane.vllm_ascend_project.checkout import find_checkout

SCHEDULED_FOLDERS = ("nightly", "weekly", "daily")
PULL_REQUEST_FOLDERS = ("pull_request", "pull-request", "pr", "presubmit")
LONGEST_GROUP_NAME = 40


@dataclass(frozen=True, order=True)
class _Kind:
    """What a test file needs. The order of the fields decides the order of the lanes, and which gets a short name."""

    # The start of the lane's name, such as `nightly`. It is empty for the default lanes.
    group: str
    # The chip in the file's path, if there is one.
    chip_in_path: str
    cards: int
    # The chip in the path, or else the chip that CI sends the file to.
    chip: str


@dataclass(frozen=True)
class FoundLane:
    name: str
    cards: int
    chip: str | None
    is_default: bool
    paths: Sequence[str]
    files: Sequence[str]
    # The number of cards comes from the code of some tests, which may ask for more than can be seen.
    is_estimated: bool
    # More keys of the lane's table.
    settings: Mapping[str, Any] = field(default_factory=dict)
    # The lines of CI that the lane comes from. It is empty for a lane from the names of folders.
    source: str = ""
    # Some of `paths` are CI's routes for tests that may not exist yet.
    may_be_empty: bool = False
    # The folder with the files of the lane's variants.
    data_folder: str | None = None
    # The lane repeats a command of CI, and `settings` has the variables and the image of that command.
    has_ci_command: bool = False


def find_lanes(inventory: Inventory) -> list[FoundLane]:
    """Return a lane for each kind of test. A file is in no lane if nothing says how many cards it needs."""
    hints_by_file = _read_all_hints(inventory)
    routes = Routes(inventory)
    files_by_kind, estimated_files = _classify(inventory, hints_by_file, routes)
    globs_by_kind = _add_routes(inventory, hints_by_file, routes, files_by_kind)
    test_files = TestFiles(inventory.project.root)

    lanes = []
    for name, kinds in _name_lanes(files_by_kind).items():
        files = sorted(file for kind in kinds for file in files_by_kind[kind])
        globs = sorted({glob for kind in kinds for glob in globs_by_kind[kind]})
        entries = {hints_by_file[file].entry for file in files if file in hints_by_file}
        entries = {entry for entry in entries if not is_covered(entry, globs)}
        lane = FoundLane(
            name=name,
            cards=kinds[0].cards,
            chip=kinds[0].chip or None,
            is_default=_runs_by_default(inventory, kinds[0], is_routed=bool(globs)),
            paths=[*_shorten_paths(entries, test_files), *globs],
            files=files,
            is_estimated=not estimated_files.isdisjoint(files),
            may_be_empty=any(is_glob(glob) or not test_files.under(glob) for glob in globs),
        )
        lanes.append(lane)
    return lanes


def _runs_by_default(inventory: Inventory, kind: _Kind, *, is_routed: bool) -> bool:
    if kind.group in UNIT_FOLDERS:
        # Before vllm-ascend had routes in a file, it had them in the code of its selector.
        return is_routed or find_checkout(inventory.project) is not None
    return not kind.group


def has_pull_request_lanes(lanes: Iterable[FoundLane]) -> bool:
    """Tell whether a folder such as `pull_request` has some of these lanes."""
    return any(_find_folder(PULL_REQUEST_FOLDERS, file.split("/")) for lane in lanes for file in lane.files)


def _read_all_hints(inventory: Inventory) -> dict[str, PathHints]:
    hints_by_file = {}
    for file in inventory.tests:
        hints = read_path_hints(file)
        folders = file.split("/")[:-1]
        if hints:
            hints_by_file[file] = hints
        elif _find_folder(SCHEDULED_FOLDERS, folders):
            # Its lane won't be a default one, so the test's code may give the number of cards.
            hints_by_file[file] = PathHints(cards=None, chip=None, parents=tuple(folders), entry=file)
    return hints_by_file


def _classify(
    inventory: Inventory, hints_by_file: Mapping[str, PathHints], routes: Routes
) -> tuple[dict[_Kind, list[str]], set[str]]:
    """Return the files of each kind, and the files whose number of cards comes from code.

    Everything is decided by entry, so that all the files below one entry stay in one lane.
    """
    machines = {hints.entry: routes.find_machine(hints.entry) for hints in hints_by_file.values()}
    unsized_entries = {}
    for file, hints in hints_by_file.items():
        if not hints.cards and not machines[hints.entry].cards:
            unsized_entries[file] = hints.entry
    estimates = estimate_cards(inventory, unsized_entries)

    has_pull_request_folder = _has_pull_request_folder(hints_by_file)
    files_by_kind = defaultdict(list)
    for file, hints in hints_by_file.items():
        machine = machines[hints.entry]
        cards = hints.cards or machine.cards or max(estimates[hints.entry], hints.fewest_cards)
        if cards:
            group = _choose_group(hints, has_pull_request_folder)
            kind = _Kind(group, hints.chip or "", cards, hints.chip or machine.chip or "")
            files_by_kind[kind].append(file)
    return files_by_kind, set(unsized_entries)


def _has_pull_request_folder(hints_by_file: Mapping[str, PathHints]) -> bool:
    return any(_find_folder(PULL_REQUEST_FOLDERS, hints.parents) for hints in hints_by_file.values())


def _add_routes(
    inventory: Inventory, hints_by_file: Mapping[str, PathHints], routes: Routes, files_by_kind: dict[_Kind, list[str]]
) -> dict[_Kind, list[str]]:
    """Return CI's routes as globs for each kind. `files_by_kind` gains the kinds and files that only a route knows."""
    has_pull_request_folder = _has_pull_request_folder(hints_by_file)
    kind_by_file = {file: kind for kind, files in files_by_kind.items() for file in files}
    globs_by_kind = defaultdict(list)
    # A longer route may lie within a shorter one, and then takes its files first.
    for route in sorted(routes.list_for_new_tests(), key=lambda route: len(route.glob or ""), reverse=True):
        glob = route.glob
        chip, cards = route.machine
        if not glob or not chip or not cards:
            continue
        hints = PathHints(cards, chip, parents=tuple(glob.split("/")[:-1]), entry=glob)
        new_kind = _Kind(_choose_group(hints, has_pull_request_folder), chip, cards, chip)
        files = [file for file in inventory.tests if covers_file(glob, file)]
        known_kinds = {kind_by_file[file] for file in files if file in kind_by_file}
        fitting_kinds = [kind for kind in known_kinds if (kind.chip, kind.cards) == route.machine]
        if known_kinds and len({kind.group for kind in fitting_kinds}) != 1:
            # The folders' names say something else than the route, and they decide.
            continue
        kind = min(fitting_kinds, default=new_kind)
        globs_by_kind[kind].append(glob)
        new_files = [file for file in files if file not in kind_by_file]
        files_by_kind.setdefault(kind, []).extend(new_files)
        kind_by_file |= dict.fromkeys(new_files, kind)
    return globs_by_kind


def estimate_cards(inventory: Inventory, entry_by_file: Mapping[str, str]) -> Counter[str]:
    """Return, for each entry, the most cards that the code of one of its tests asks for."""
    estimates = Counter[str]()
    if not entry_by_file:
        return estimates
    context = CheckContext(inventory.project, list(entry_by_file))
    for trace in context.traces:
        if not trace.test:
            continue
        demand = CardCounter(trace, inventory.project.check.launchers, context.modules).peak()
        if demand:
            entry = entry_by_file[trace.file]
            estimates[entry] = max(estimates[entry], min(demand.cards, MAX_CARDS))
    return estimates


def _choose_group(hints: PathHints, has_pull_request_folder: bool) -> str:
    special_folder = _find_folder((*SCHEDULED_FOLDERS, *UNIT_FOLDERS), hints.entry.split("/"))
    if special_folder:
        return special_folder
    if not has_pull_request_folder or _find_folder(PULL_REQUEST_FOLDERS, hints.parents):
        return ""
    if not hints.parents:
        return "other"
    return re.sub(r"\W", "_", hints.parents[-1])[:LONGEST_GROUP_NAME]


def _find_folder(names: Sequence[str], folders: Iterable[str]) -> str | None:
    """Return the first folder that has one of these names, in lower case."""
    for folder in map(str.lower, folders):
        if folder in names:
            return folder
    return None


def _name_lanes(kinds: Iterable[_Kind]) -> dict[str, list[_Kind]]:
    """Return the kinds of each lane, by its name.

    A name has the chip only to tell lanes of one size apart. Of those lanes, one whose folders name no chip may
    still get the short name.
    """
    kinds_by_lane = defaultdict(list)
    for kind in sorted(kinds):
        kinds_by_lane[kind.group, kind.cards, kind.chip].append(kind)
    lanes_by_short_name = Counter(make_short_name(group, cards) for group, cards, _ in kinds_by_lane)

    lanes: dict[str, list[_Kind]] = {}
    for (group, cards, chip), lane_kinds in kinds_by_lane.items():
        name = make_short_name(group, cards)
        has_rival = lanes_by_short_name[name] > 1
        if chip and has_rival and (lane_kinds[0].chip_in_path or name in lanes):
            name = f"{name}-{chip}"
        lanes[name] = lane_kinds
    return lanes


def make_short_name(group: str, cards: int) -> str:
    """Return a name such as `2cards` or `nightly-1card`."""
    name = f"{cards}cards"
    if cards == 1:
        name = "1card"
    if group:
        return f"{group}-{name}"
    return name


def _shorten_paths(entries: set[str], test_files: TestFiles) -> list[str]:
    """Use a folder for all of its files, and a glob for folders of one name. Both also match tests added later."""
    folders_of_files = {posixpath.dirname(entry) for entry in entries if entry.endswith(".py")}
    for folder in sorted(folders_of_files):
        files = _list_tests(test_files, [folder])
        if files <= entries:
            entries = (entries - files) | {folder}

    names = {posixpath.basename(entry) for entry in entries}
    if len(entries) > 1 and len(names) == 1:
        glob = posixpath.join(posixpath.commonpath(list(entries)), "**", names.pop())
        if _list_tests(test_files, [glob]) == _list_tests(test_files, entries):
            return [glob]
    return sorted(entries)


def _list_tests(test_files: TestFiles, patterns: Iterable[str]) -> set[str]:
    return {file for pattern in patterns for file in test_files.under(pattern) or ()}
