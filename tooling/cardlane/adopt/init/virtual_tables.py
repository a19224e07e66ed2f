"""Work out the settings that let a project's own tests run on the virtual backend: `tiny-models` and `needs-card`."""

from collections.abc import Collection

from cardlane.adopt.init.inventory import Inventory
from cardlane.checks.python.collection import lacks_test
from cardlane.checks.python.modules import Modules
from cardlane.config import read_toml
from cardlane.lanes.patterns import covers_file
from cardlane.node_id import NodeId
from cardlane.paths import PACKAGE_FOLDER
from cardlane.tiny_models.recipe import SHIPPED_RECIPES, read_recipes
from cardlane.vllm_ascend_project.checkout import find_checkout

VLLM_ASCEND_NEEDS_CARD = PACKAGE_FOLDER / "vllm_ascend_project/needs_card.toml"


def read_known_needs_card(inventory: Inventory) -> dict[str, str]:
    """Return the reason for each of this project's tests that is known to need a card, by file or node id.

    The list is for many commits, so an entry that this checkout lacks is dropped.
    """
    if not find_checkout(inventory.project):
        return {}
    modules = Modules(inventory.files, [])
    reasons = {}
    for entry, reason in read_toml(VLLM_ASCEND_NEEDS_CARD).items():
        pattern = NodeId.parse(entry)
        for file in inventory.tests:
            if covers_file(pattern.path, file) and _may_have_test(modules, file, pattern.name):
                reasons[str(pattern.with_path(file))] = reason
    return reasons


def names_a_tiny_model(inventory: Inventory, files: Collection[str]) -> bool:
    """Tell whether one of these files has, as a string, the name of a model for which cardlane ships a recipe."""
    strings = []
    for name in read_recipes([SHIPPED_RECIPES]):
        strings += [f'"{name}"'.encode(), f"'{name}'".encode()]
    for file in files:
        content = inventory.files.content(file) or b""
        if any(string in content for string in strings):
            return True
    return False


def _may_have_test(modules: Modules, file: str, name: str | None) -> bool:
    if not name:
        return True
    module = modules.get(file)
    return module is None or not lacks_test(module, name)
