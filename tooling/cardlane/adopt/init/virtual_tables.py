"""The settings that let a project's own tests run on the virtual backend: `tiny-models` and `needs-card`."""

from collections.abc import Collection, Mapping

from cardlane.adopt.init.inventory import Inventory
from cardlane.checks.python.collection import lacks
from cardlane.checks.python.modules import Modules
from cardlane.config import read_toml
from cardlane.lanes.patterns import covers_file
from cardlane.paths import PACKAGE_FOLDER
from cardlane.tiny_models.recipe import SHIPPED_RECIPES, read_recipes
from cardlane.vllm_ascend_project.checkout import checkout_of

VLLM_ASCEND_NEEDS_CARD = PACKAGE_FOLDER / "vllm_ascend_project/needs_card.toml"


def known_needs_card(inventory: Inventory) -> dict[str, str]:
    """Return the reason for each of this project's tests that is known to need a card, by file or node id.

    The list is for many commits, so an entry that this checkout lacks is dropped.
    """
    if not checkout_of(inventory.project):
        return {}
    modules = Modules(inventory.tree, [])
    reasons = {}
    for entry, reason in read_toml(VLLM_ASCEND_NEEDS_CARD).items():
        pattern, mark, node = entry.partition("::")
        for file in inventory.tests:
            if covers_file(pattern, file) and (not node or _may_have_test(modules, file, node)):
                reasons[file + mark + node] = reason
    return reasons


def entries_of(reasons: Mapping[str, str], files: Collection[str]) -> dict[str, str]:
    """Keep the entries that name one of these files, or a test in one."""
    return {test: reason for test, reason in reasons.items() if test.partition("::")[0] in files}


def names_a_tiny_model(inventory: Inventory, files: Collection[str]) -> bool:
    """Tell whether one of these files has, as a string, the name of a model for which cardlane ships a recipe."""
    strings = [f"{quote}{name}{quote}".encode() for name in read_recipes([SHIPPED_RECIPES]) for quote in "\"'"]
    contents = (inventory.tree.content(file) or b"" for file in files)
    return any(string in content for content in contents for string in strings)


def _may_have_test(modules: Modules, file: str, node: str) -> bool:
    module = modules.get(file)
    return module is None or not lacks(module, node)
