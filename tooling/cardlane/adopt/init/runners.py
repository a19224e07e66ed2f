"""Read what a project's CI says about each kind of machine: its label, its image, and its number of shards."""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from cardlane.adopt.init.folder_names import CHIP_BY_WORD, Machine, parse_machine
from cardlane.adopt.init.inventory import Inventory
from cardlane.config.lane_table import MAX_SHARDS

_CARDS_KEY = re.compile(r"(npu|card|device)s?([-_](num|count))?|num[-_](npu|card|device)s", re.IGNORECASE)
_SHARDS_KEY = re.compile(r"(partition|shard|split)s?", re.IGNORECASE)
_WHOLE_NUMBER = re.compile(r"([1-9][0-9]{0,8})(\.0*)?")
# As in `${{ matrix.group.image_tag }}`. The group is the last key.
_MATRIX_VALUE = re.compile(r"\$\{\{\s*matrix\.(?:[\w-]+\.)*([\w-]+)\s*\}\}")


@dataclass(frozen=True)
class Runner:
    """One entry of a table of labels."""

    label: str
    machine: Machine
    # All the keys of the entry.
    settings: Mapping[str, Any]


def list_runners(inventory: Inventory) -> list[Runner]:
    """List the labels that have a `chip` and a number of cards in some table."""
    runners = {}
    for _, table in inventory.ci_tables:
        for label, settings in table.items():
            if not isinstance(settings, dict):
                continue
            chip = CHIP_BY_WORD.get(str(settings.get("chip")).strip().lower())
            for key, value in settings.items():
                cards = _parse_count(value)
                if chip and cards and _CARDS_KEY.fullmatch(key):
                    runners[label, chip, cards] = Runner(str(label), Machine(chip, cards), settings)
    return list(runners.values())


def find_cpu_runner(inventory: Inventory) -> Runner | None:
    """Return the label whose `chip` is `cpu`, if there is exactly one."""
    runners = {}
    for _, table in inventory.ci_tables:
        for label, settings in table.items():
            if isinstance(settings, dict) and str(settings.get("chip")).strip().lower() == "cpu":
                runners[label] = Runner(str(label), Machine(), settings)
    return find_runner(runners.values(), Machine())


def find_runner(runners: Collection[Runner], machine: Machine) -> Runner | None:
    """Return the runner for a machine, if exactly one fits."""
    fitting = [runner for runner in runners if runner.machine == machine]
    if len(fitting) == 1:
        return fitting[0]
    return None


def find_image(inventory: Inventory, runner: Runner, workflows: Collection[str]) -> str | None:
    """Return the runner's own `image`, or the one that these workflows put together from the runner's keys."""
    own_image = runner.settings.get("image")
    if isinstance(own_image, str) and own_image:
        return str(own_image)
    images = set()
    for template in _list_container_images(inventory, workflows):
        keys = _MATRIX_VALUE.findall(template)
        if keys and all(isinstance(runner.settings.get(key), str) for key in keys):
            images.add(_MATRIX_VALUE.sub(lambda found: runner.settings[found[1]], template))
    known_images = [image for image in images if "${{" not in image]
    if len(known_images) == 1:
        return known_images[0]
    return None


def _list_container_images(inventory: Inventory, workflows: Collection[str]) -> Iterator[str]:
    for file, table in inventory.ci_tables:
        image = table.get("container")
        if isinstance(image, dict):
            image = image.get("image")
        if file in workflows and isinstance(image, str):
            yield image


def read_shards(inventory: Inventory) -> dict[Machine, int]:
    """Return the number of shards of each machine, from a table such as `partition: {a3_x2: 3}`."""
    shards = {}
    for _, table in inventory.ci_tables:
        for key, counts in table.items():
            if not _SHARDS_KEY.fullmatch(key) or not isinstance(counts, dict):
                continue
            for word, written in counts.items():
                machine = parse_machine(word)
                count = _parse_count(written)
                if machine and count:
                    shards[machine] = min(count, MAX_SHARDS)
    return shards


def _parse_count(written: object) -> int | None:
    found = _WHOLE_NUMBER.fullmatch(str(written).strip())
    if not found:
        return None
    return int(found[1])
