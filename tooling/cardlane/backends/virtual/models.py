"""Have the tiny models built on the target Python, and keep them in cardlane's cache.

In cardlane's cache, `models/KEY` holds one model, and its key covers all that the model depends on. `hubs/KEY` holds
a whole set of models in the two hubs' layouts, as hard links. Each folder appears in one step and its models never
change, so a killed build leaves nothing half made, and a new build doesn't disturb a run that is going on.
"""

import dataclasses
import hashlib
import json
import subprocess
from collections.abc import Mapping
from pathlib import Path

from cardlane.backends.virtual.hub import assemble_hub, hub_variables
from cardlane.config import Project
from cardlane.errors import HostError, UsageError, tell
from cardlane.paths import PACKAGE_FOLDER, cache_folder, module_command
from cardlane.pythons.cached_env import build_lock
from cardlane.pythons.probe import ProbeError, ask_python
from cardlane.tiny_models.recipe import SHIPPED_RECIPES, Recipe, RecipeError, read_recipes

LAYOUT_VERSION = 1
MOST_MESSAGE_LINES = 10
# The packages whose versions decide what a model's files contain.
BUILDER_PACKAGES = ("torch", "transformers", "tokenizers", "safetensors")
# Building needs no device, and nothing from a hub.
BUILDER_VARIABLES = {"TORCH_DEVICE_BACKEND_AUTOLOAD": "0", "HF_HUB_OFFLINE": "1"}

_READ_VERSIONS = "import importlib.metadata, sys; answer = [importlib.metadata.version(name) for name in sys.argv[1:]]"
_BUILD_CURE = "That Python needs torch and transformers, and cardlane's cache needs free space."


def tiny_model_variables(project: Project, python: str | Path, env: Mapping[str, str]) -> dict[str, str]:
    """Build the models that the cache lacks, and return the variables by which jobs find all of them."""
    try:
        recipes = read_recipes([SHIPPED_RECIPES, *(project.root / path for path in project.virtual.recipes)])
    except RecipeError as error:
        raise UsageError(str(error)) from None
    env = {**env, **BUILDER_VARIABLES}
    builder = _identify_builder(python, env)
    by_key = {_model_key(recipe, builder): recipe for recipe in recipes.values()}

    root = cache_folder() / f"tiny-models-{LAYOUT_VERSION}"
    store = root / "models"
    hub = root / "hubs" / _digest(sorted(by_key))
    if not hub.exists():
        with build_lock(root / "build.lock", "tiny models"):
            if not hub.exists():
                _build_missing(by_key, store, python, env)
                assemble_hub(_built_models(by_key, store), store, hub)
    return hub_variables(hub)


def _digest(content: object) -> str:
    """Return 40 hex digits, because Hugging Face's client takes a snapshot's name for a commit."""
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:40]


def _identify_builder(python: str | Path, env: Mapping[str, str]) -> str:
    """Return a digest of what every model depends on: the target's packages, and our code that builds it."""
    try:
        versions = ask_python(python, _READ_VERSIONS, BUILDER_PACKAGES, env=env)
    except ProbeError as error:
        raise HostError(f"{python} could not build the tiny models: {error.reason}", _BUILD_CURE) from None
    version_lines = "".join(f"{version}\n" for version in versions)
    package = PACKAGE_FOLDER / "tiny_models"
    sources = sorted([*package.glob("*.py"), *package.glob("*.txt"), PACKAGE_FOLDER / "tables.py"])
    return _digest([version_lines, [file.read_text(encoding="utf-8") for file in sources]])


def _model_key(recipe: Recipe, builder: str) -> str:
    # Without the recipe's path, so that two clones of a project share their models.
    content = dataclasses.asdict(dataclasses.replace(recipe, file=""))
    return _digest([content, builder])


def _build_missing(recipes: Mapping[str, Recipe], store: Path, python: str | Path, env: Mapping[str, str]) -> None:
    missing = {}
    for key, recipe in recipes.items():
        if not (store / key).exists():
            missing[key] = dataclasses.asdict(recipe)
    if not missing:
        return
    tell(f"Building tiny models ({len(missing)} of {len(recipes)}) in {store.parent}. This happens once.")
    store.mkdir(exist_ok=True)
    result = subprocess.run(
        [*module_command(python, "cardlane.tiny_models"), str(store)],
        env=env,
        input=json.dumps(missing),
        capture_output=True,
        text=True,
        errors="replace",
        check=False,
    )
    if result.returncode != 0:
        last_lines = "\n".join(result.stderr.splitlines()[-MOST_MESSAGE_LINES:])
        raise HostError(
            f"{python} could not build the tiny models. It ended with status {result.returncode}:\n{last_lines}",
            _BUILD_CURE,
        )


def _built_models(recipes: Mapping[str, Recipe], store: Path) -> dict[str, str]:
    """Return the key of each model that was built, by its name. Raise if one of the project's own was not."""
    built = {}
    for key, recipe in recipes.items():
        if (store / key).exists():
            built[recipe.name] = key
            continue
        cause = (store / f"{key}.error").read_text(encoding="utf-8")
        if Path(recipe.file).parent != SHIPPED_RECIPES:
            raise UsageError(f"{recipe.file}: {recipe.name} can't be built: {cause}")
        # An older transformers lacks the newest families, and most tests don't need them.
        tell(f"There will be no tiny {recipe.name}: {cause}")
    return built
