"""Choose the tests of the `unit` session. A test that needs a card is never among them."""

import posixpath
import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from cardlane.adopt.init.folder_names import E2E_FOLDER, UNIT_FOLDERS
from cardlane.adopt.init.from_ci.model import CiRun
from cardlane.adopt.init.from_ci.survey import CiSurvey
from cardlane.adopt.init.inventory import Inventory
from cardlane.checks.files import folders_above
from cardlane.checks.layout import TEST_FOLDERS
from cardlane.errors import tell
from cardlane.lanes.patterns import is_covered, is_glob
from cardlane.node_id import NodeId

# A folder with this many card tests for each other test is a folder of card tests.
CARD_FOLDER_RATIO = 4
NO_UNIT_TEST = "No unit test was found. Until there is one, `unit` fails, and so does `nox` without arguments."

_USES_A_CARD = re.compile(
    r"""^(import|from)\ torch_npu\b
      | ^[^\#\n]*(\.(npu|cuda)\(|torch\.npu\.(?!is_available)|["'](npu|cuda)(:[0-9]+)?["']\s*[,)]|["'][hn]ccl["']
                  |(?i:device)\w*\ =\ ["'](npu|cuda)(:[0-9]+)?["']$
                  |(ASCEND_RT|CUDA)_VISIBLE_DEVICES["']\]\s*=[^=]|device_target\s*=\s*["']Ascend)""",
    re.MULTILINE | re.VERBOSE,
)
# Code for several kinds of device asks the project for the host's own, as in `.to(get_device())` or `device=DEVICE`.
_USES_THE_HOSTS_DEVICE = re.compile(
    r"(\.to\(|\bdevice=)(\w*(?i:device)(_type|_name)?\s*[,)]|[\w.]*(get|current)_\w*(device|accelerator)\w*\()"
)
_CHOOSES_THE_CPU = re.compile(r"""(?i:device)\w*\ =\ (torch\.device\()?["'](cpu|meta)["']""")
_IMPORTED_MODULE = re.compile(r"^from (?:tests?\.(?:\w+\.)*|\.)?(\w+) import\b", re.MULTILINE)
_USES_A_STAND_IN = re.compile(r"\bmock\b|Mock\b|\bmonkeypatch\b|sys\.modules\[")
# A conftest that does this replaces the device for all the tests below it.
_REPLACES_THE_DEVICE = re.compile(r"""sys\.modules(\[|\.setdefault\()["']torch_npu""")


def choose_unit_tests(inventory: Inventory, lane_files: Collection[str], survey: CiSurvey) -> dict[str, Any]:
    """Return the `paths`, `args` and `env` of `unit`: those of CI's job on CPUs, or else what needs no card."""
    tests = [file for file in inventory.tests if file not in lane_files and not file.startswith(".")]
    in_test_folders = [file for file in tests if file.partition("/")[0] in TEST_FOLDERS]
    unit_folders = _find_folders(UNIT_FOLDERS, in_test_folders or tests)
    cpu_run = _choose_cpu_run(_list_cpu_runs(inventory, survey), in_test_folders or tests, unit_folders, lane_files)
    if cpu_run:
        if cpu_run.files.issubset(lane_files):
            tell(NO_UNIT_TEST)
        tell(f"`unit` runs the tests of {cpu_run.place.path}:{cpu_run.place.line}, without those that are in a lane.")
        return _copy_run(cpu_run)

    paths = unit_folders or _find_folders(TEST_FOLDERS, in_test_folders or tests)
    # End-to-end tests that are in no lane would otherwise count as unit tests.
    ignored = []
    if not unit_folders:
        ignored = _find_folders([E2E_FOLDER], in_test_folders or tests)
    candidates = [file for file in tests if is_covered(file, paths or ["."]) and not is_covered(file, ignored)]
    card_files = set(find_card_tests(inventory, candidates, survey))
    if not unit_folders:
        card_files |= _find_neighbours(candidates, card_files.union(lane_files))
    plain_files = [file for file in candidates if file not in card_files]
    if not plain_files:
        tell(NO_UNIT_TEST)
    args = [f"--ignore={folder}" for folder in ignored]
    if not card_files:
        return {"paths": paths, "args": args}

    tell(f"`unit` leaves out {len(card_files)} test files that use cards and are in no lane.")
    left_out = _cover(card_files, plain_files)
    if plain_files:
        kept = _cover(plain_files, [*card_files, *(f"{folder}/" for folder in ignored)])
        if len(kept) < len(left_out):
            return {"paths": kept}
    for path in left_out:
        # pytest doesn't apply `--ignore` to a folder that it is given.
        if path in paths or (not plain_files and path not in card_files):
            args.append(f"--ignore-glob={path}/*")
        else:
            args.append(f"--ignore={path}")
    return {"paths": paths, "args": args}


def find_card_tests(inventory: Inventory, tests: Iterable[str], survey: CiSurvey) -> list[str]:
    """List the files that CI runs only on cards, or whose code plainly uses one."""
    on_cards = survey.gpu_files.union(*(run.inner_files for run in survey.npu.runs))
    return [file for file in tests if file in on_cards or _uses_a_card(inventory, file)]


def _list_cpu_runs(inventory: Inventory, survey: CiSurvey) -> list[CiRun]:
    """List CI's runs on CPUs. One on an unknown runner counts too, unless most of its tests use a card."""
    runs = list(survey.cpu_runs)
    for run in survey.unknown_runs:
        card_tests = find_card_tests(inventory, run.files, survey)
        if 2 * len(card_tests) <= len(run.files):
            runs.append(run)
    return runs


def _uses_a_card(inventory: Inventory, file: str) -> bool:
    """Tell whether a test uses a card, itself or through a module in its folder that it imports from."""
    if _plainly_uses_a_card(inventory, file):
        return True
    text = inventory.files.text(file)
    if _USES_A_STAND_IN.search(text):
        return False
    siblings = [posixpath.join(posixpath.dirname(file), f"{name}.py") for name in _IMPORTED_MODULE.findall(text)]
    return any(_plainly_uses_a_card(inventory, sibling) for sibling in siblings if sibling in inventory.files.files)


def _find_neighbours(tests: Sequence[str], card_files: set[str]) -> set[str]:
    """Return the tests in folders where nearly all others need a card. They mostly use it through a helper."""
    card_counts = Counter(map(posixpath.dirname, card_files))
    other_counts = Counter(posixpath.dirname(file) for file in tests if file not in card_files)
    folders = {folder for folder, count in other_counts.items() if card_counts[folder] >= CARD_FOLDER_RATIO * count}
    return {file for file in tests if posixpath.dirname(file) in folders and "cpu" not in posixpath.basename(file)}


def _plainly_uses_a_card(inventory: Inventory, file: str) -> bool:
    conftests = [inventory.files.text(posixpath.normpath(f"{folder}/conftest.py")) for folder in folders_above(file)]
    if any(map(_REPLACES_THE_DEVICE.search, conftests)):
        return False
    texts = [inventory.files.text(file), *conftests]
    # A conftest may name a device in a fixture that few tests use, but its import is needed by all.
    if any(re.search(r"^import torch_npu\b", text, re.MULTILINE) for text in texts):
        return True
    text = texts[0]
    if _USES_A_STAND_IN.search(text):
        return False
    if _USES_THE_HOSTS_DEVICE.search(text) and not _CHOOSES_THE_CPU.search(text):
        return True
    return _USES_A_CARD.search(text) is not None


def _choose_cpu_run(
    runs: Sequence[CiRun], tests: Sequence[str], unit_folders: Sequence[str], lane_files: Collection[str]
) -> CiRun | None:
    """Return the run with the most tests, unless it only tests a small corner, such as the scripts of CI."""
    usable = [run for run in runs if run.cwd == "." and not run.files.isdisjoint([*tests, *lane_files])]
    if not usable:
        return None
    best = max(usable, key=lambda run: len(run.files))
    unit_tests = [file for file in tests if is_covered(file, unit_folders)]
    if 2 * len(best.files.intersection(unit_tests)) < len(unit_tests):
        return None
    if all(path.endswith(".py") for path in best.paths) and 2 * len(best.files) < len(tests):
        return None
    return best


def _copy_run(run: CiRun) -> dict[str, Any]:
    args = list(run.args)
    for entry in run.exclude:
        if NodeId.parse(entry).name:
            args.append(f"--deselect={entry}")
        elif is_glob(entry):
            args.append(f"--ignore-glob={entry.replace('**/*', '*').replace('**', '*')}")
        else:
            args.append(f"--ignore={entry}")
    return {"paths": list(run.paths), "args": args, "env": dict(run.env)}


def _cover(files: Iterable[str], others: Iterable[str]) -> list[str]:
    """Name these files with few paths: a folder stands for them if none of the other files is below it."""
    mixed_folders = {".", *(folder for other in others for folder in folders_above(other))}
    paths = set()
    for file in files:
        pure_folders = [folder for folder in folders_above(file) if folder not in mixed_folders]
        paths.add([file, *pure_folders][-1])
    return sorted(paths)


def _find_folders(names: Collection[str], files: Iterable[str]) -> list[str]:
    """Return the outermost folder above each file that has one of these names."""
    found = set()
    for file in files:
        folders = file.split("/")[:-1]
        for depth, folder in enumerate(folders, start=1):
            if folder.lower() in names:
                found.add("/".join(folders[:depth]))
                break
    return sorted(found)
