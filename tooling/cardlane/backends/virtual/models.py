"""Have the tiny models built on the target Python, and serve them as a Hugging Face cache and a ModelScope cache.

In cardlane's cache, `models/KEY` holds one model, and its key covers all that the model depends on. `hubs/KEY` holds
a whole set of models in the two hubs' layouts, as hard links. Each folder appears in one step and its models never
change, so a killed build leaves nothing half made, and a new build doesn't disturb a run that is going on.
"""

import dataclasses
import hashlib
import json
import os
import pickle
import shutil
import subprocess
from collections.abc import Mapping
from pathlib import Path

from cardlane.config import Project
from cardlane.errors import HostError, UsageError, tell
from cardlane.paths import PACKAGE_FOLDER, cache_folder, module_command
from cardlane.pythons.cached_env import build_lock
from cardlane.pythons.probe import ProbeError, ask_python
from cardlane.tiny_models.recipe import IMAGE_FOLDER, SHIPPED_RECIPES, Recipe, RecipeError, read_recipes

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
                _assemble_hub(_built_models(by_key, store), store, hub)
    return _hub_variables(hub)


def _hub_variables(hub: Path) -> dict[str, str]:
    return {
        "CARDLANE_TINY_MODELS": str(hub),
        "HF_HUB_CACHE": str(hub / "hf"),
        # Where the user has set it, sentence-transformers prefers it to the cache above.
        "SENTENCE_TRANSFORMERS_HOME": str(hub / "hf"),
        "HF_MODULES_CACHE": str(hub / "hf-modules"),
        "MODELSCOPE_CACHE": str(hub / "modelscope"),
        # ModelScope's client writes a file there even when it is offline.
        "MODELSCOPE_CREDENTIALS_PATH": str(hub / "modelscope-session"),
        "VLLM_ASSETS_CACHE": str(hub / "vllm-assets"),
        # Online, the hubs' clients would download the real model over the tiny one.
        "HF_HUB_OFFLINE": "1",
    }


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


def _assemble_hub(models: Mapping[str, str], store: Path, hub: Path) -> None:
    draft = hub.with_suffix(".draft")
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir(parents=True)
    for name, key in models.items():
        repository = draft / "hf" / f"models--{name.replace('/', '--')}"
        snapshot = repository / "snapshots" / key
        shutil.copytree(store / key, snapshot, copy_function=_link_or_copy)
        (repository / "refs").mkdir()
        (repository / "refs/main").write_text(key, encoding="utf-8")
        _add_to_modelscope(name, snapshot, draft / "modelscope/models")
        _add_images(snapshot, draft / "vllm-assets/vllm_public_assets")
    draft.rename(hub)


def _add_images(snapshot: Path, cache: Path) -> None:
    """Put the model's made-up pictures where vLLM's `ImageAsset` looks before it downloads one."""
    cache.mkdir(parents=True, exist_ok=True)
    for image in snapshot.glob(f"{IMAGE_FOLDER}/*"):
        shutil.copy(image, cache)


def _link_or_copy(source: str, destination: str) -> None:
    try:
        os.link(source, destination)
    except OSError:
        # Some file systems have no hard links.
        shutil.copy(source, destination)


def _add_to_modelscope(name: str, snapshot: Path, cache: Path) -> None:
    """Give the model a folder of links. ModelScope's client writes into that folder whenever it looks a model up."""
    owner, _, model = name.rpartition("/")
    if not owner:
        # ModelScope has no model without an owner.
        return
    folder = cache / owner / model.replace(".", "___")
    folder.mkdir(parents=True)
    index = []
    for file in sorted(snapshot.iterdir()):
        (folder / file.name).symlink_to(os.path.relpath(file, folder))
    for file in sorted(snapshot.rglob("*")):
        if file.is_file():
            index.append({"Path": file.relative_to(snapshot).as_posix(), "Revision": "master"})
    (folder / ".msc").write_bytes(pickle.dumps(index, protocol=4))
    if folder.name != model:
        (cache / name).symlink_to(folder.name)
