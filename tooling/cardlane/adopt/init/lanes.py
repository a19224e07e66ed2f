"""Group a project's device tests into lanes, and name them."""

import posixpath
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from cardlane.adopt.init.ci_data import Routes
from cardlane.adopt.init.folder_names import UNIT_FOLDERS, Reading, read_path
from cardlane.adopt.init.inventory import Inventory
from cardlane.checks.analysis.card_demand import Demand
from cardlane.checks.context import CheckContext
from cardlane.config.sections import MOST_CARDS
from cardlane.lanes.discovery import TestFiles

SCHEDULED_FOLDERS = ("nightly", "weekly", "daily")
PULL_REQUEST_FOLDERS = ("pull_request", "pull-request", "pr", "presubmit")


@dataclass(frozen=True, order=True)
class _Kind:
    group: str  # Empty for the default lanes.
    folder_chip: str
    cards: int
    chip: str


@dataclass(frozen=True)
class FoundLane:
    name: str
    cards: int
    chip: str | None
    is_default: bool
    paths: Sequence[str]
    files: Sequence[str]
    # Its size comes from the code of some of its tests, which may ask for more than can be seen.
    is_estimated: bool


def find_lanes(inventory: Inventory) -> list[FoundLane]:
    readings = {file: reading for file in inventory.tests if (reading := read_path(file) or _scheduled(file))}
    has_pull_request_area = any(_first_of(PULL_REQUEST_FOLDERS, reading.area) for reading in readings.values())
    # All is settled by entry, so that the files which one entry names stay in one lane.
    routes = Routes(inventory)
    machines = {reading.entry: routes.machine_of(reading.entry) for reading in readings.values()}
    unsized = {file: it.entry for file, it in readings.items() if not it.cards and not machines[it.entry][1]}
    needs, members = _needs_by_entry(inventory, unsized), defaultdict(list)
    for file, reading in readings.items():
        chip, routed = machines[reading.entry]
        if cards := reading.cards or routed or max(needs[reading.entry], reading.fewest):
            group = _group(reading, has_pull_request_area)
            members[_Kind(group, reading.chip or "", cards, reading.chip or chip or "")].append(file)
    lanes = []
    for name, (kind, *same) in _named(members).items():
        files = sorted(file for it in (kind, *same) for file in members[it])
        paths = _shortened({readings[file].entry for file in files}, TestFiles(inventory.project.root))
        is_estimated = not unsized.keys().isdisjoint(files)
        lanes.append(FoundLane(name, kind.cards, kind.chip or None, not kind.group, paths, files, is_estimated))
    return lanes


def _scheduled(file: str) -> Reading | None:
    """Its lane won't be a default one, so its code may give the size."""
    folders = file.split("/")[:-1]
    return Reading(None, None, tuple(folders), file) if _first_of(SCHEDULED_FOLDERS, folders) else None


def _needs_by_entry(inventory: Inventory, entry_by_file: Mapping[str, str]) -> Counter[str]:
    """The most cards that a test is seen to ask for."""
    needs = Counter[str]()
    for trace in CheckContext(inventory.project, list(entry_by_file)).traces if entry_by_file else ():
        if trace.test and (need := Demand(trace, inventory.project.check.launchers).peak()):
            entry = entry_by_file[trace.file]
            needs[entry] = min(max(needs[entry], need.cards), MOST_CARDS)
    return needs


def _group(reading: Reading, has_pull_request_area: bool) -> str:
    if special := _first_of((*SCHEDULED_FOLDERS, *UNIT_FOLDERS), reading.entry.split("/")):
        return special
    if not has_pull_request_area or _first_of(PULL_REQUEST_FOLDERS, reading.area):
        return ""
    folder = reading.area[-1] if reading.area else ""
    return "".join(letter if letter.isalnum() else "_" for letter in folder)[:40] or "other"


def _first_of(names: Sequence[str], folders: Iterable[str]) -> str | None:
    return next((folder.lower() for folder in folders if folder.lower() in names), None)


def _named(kinds: Iterable[_Kind]) -> dict[str, list[_Kind]]:
    """A name holds the chip only to tell lanes of one size apart, and first where the folders name it too."""
    alike = defaultdict(list)
    for kind in sorted(kinds):
        alike[kind.group, kind.cards, kind.chip].append(kind)
    named, taken = {}, Counter[str]()
    sizes = Counter((group, cards) for group, cards, _ in alike)
    for (group, cards, chip), same in alike.items():
        short = "-".join(filter(None, [group, f"{cards}card{'s' * (cards > 1)}"]))
        is_short = sizes[group, cards] == 1 or not chip or not (same[0].folder_chip or taken[short])
        taken[short] += is_short
        named[short if is_short else f"{short}-{chip}"] = same
    return named


def _shortened(entries: set[str], test_files: TestFiles) -> list[str]:
    """A folder for all of its files, and a glob for folders of one name. Both take in what is added later."""

    def files_of(*patterns: str) -> set[str]:
        return {file for pattern in patterns for file in test_files.under(pattern) or ()}

    for folder in sorted({posixpath.dirname(entry) for entry in entries if entry.endswith(".py")}):
        if (inside := files_of(folder)) <= entries:
            entries = entries - inside | {folder}
    if len(entries) > 1 and len(names := set(map(posixpath.basename, entries))) == 1:
        glob = posixpath.join(posixpath.commonpath(list(entries)), "**", *names)
        if files_of(glob) == files_of(*entries):
            return [glob]
    return sorted(entries)
