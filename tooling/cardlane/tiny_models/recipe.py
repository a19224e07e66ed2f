"""Read and check recipes: TOML files that say which tiny model stands in for which real one."""

import difflib
import json
import re
import sys
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from cardlane.tables import merge_tables

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

FORMAT_VERSION = 1
SHIPPED_RECIPES = Path(__file__).resolve().parent / "recipes"
MAX_FILE_BYTES = 1024 * 1024
LONGEST_NAME = 200
# Where a built model keeps the pictures of `images`.
IMAGE_FOLDER = "made-up-images"

# The keys that describe a model. At the top of a file they apply to each model in it.
KEY_TYPES = {
    "architecture": str,
    "shrink": str,
    "config": dict,
    "nulls": list,
    "quantization": str,
    "pooling": str,
    "draft": str,
    "adapter": str,
    "tokens": list,
    "files": dict,
    "images": list,
    "seed": int,
}
TYPE_NAMES = {str: "a string", dict: "a table", list: "a list of strings", int: "a whole number"}
CHOICES = {
    "quantization": ("w8a8",),
    "pooling": ("cls", "last", "mean"),
    "draft": ("eagle3", "mtp"),
    "adapter": ("lora",),
}
# Two dashes separate the parts of a name in Hugging Face's cache, so a name can't have them.
NAME_PART = r"[A-Za-z0-9_](?:[A-Za-z0-9_]|-(?!-)|\.(?!\.))*"
MODEL_NAME = re.compile(rf"(?:{NAME_PART}/)?{NAME_PART}")
JSON_FILE_NAME = re.compile(r"[A-Za-z0-9_]+\.json")
IMAGE_FILE_NAME = re.compile(r"[A-Za-z0-9_-]+\.(jpg|png)")


class RecipeError(Exception):
    """A recipe is wrong. The text names the cause."""


@dataclass(frozen=True)
class Recipe:
    """All that one tiny model is built from. It has only JSON's types, because it goes to another process."""

    name: str
    file: str
    architecture: str
    real_config: dict[str, Any] | None = None
    config: dict[str, Any] = field(default_factory=dict)
    quantization: str | None = None
    pooling: str | None = None
    draft: str | None = None
    adapter: str | None = None
    tokens: list[str] = field(default_factory=list)
    files: dict[str, dict[str, Any]] = field(default_factory=dict)
    images: list[str] = field(default_factory=list)
    seed: int = 0


def read_recipes(paths: Iterable[Path]) -> dict[str, Recipe]:
    """Return the recipe of each model by its name. Each path is a file or a folder, and outranks those before it."""
    recipes: dict[str, Recipe] = {}
    for path in paths:
        found: dict[str, Recipe] = {}
        for file in _recipe_files(path):
            for recipe in _read_file(file):
                if recipe.name in found:
                    raise RecipeError(f"{file}: {recipe.name} also has a recipe in {found[recipe.name].file}.")
                found[recipe.name] = recipe
        recipes.update(found)
    return recipes


def _recipe_files(path: Path) -> list[Path]:
    if path.is_dir():
        files = sorted(file for file in path.glob("*.toml") if not file.name.startswith("."))
        if not files:
            raise RecipeError(f"{path} has no recipe. A recipe is a file whose name ends in .toml.")
        return files
    if path.suffix == ".json":
        raise RecipeError(f'{path} is not a recipe. To shrink it, write a recipe that has shrink = "{path.name}".')
    return [path]


def _read_text(file: Path) -> str:
    try:
        if file.stat().st_size > MAX_FILE_BYTES:
            raise RecipeError(f"{file} is larger than the limit of {MAX_FILE_BYTES} bytes.")
        return file.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise RecipeError(f"{file} can't be read: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise RecipeError(f"{file} is not UTF-8 text. Save it as UTF-8.") from None


def _read_file(file: Path) -> list[Recipe]:
    try:
        shared = tomllib.loads(_read_text(file))
    except tomllib.TOMLDecodeError as error:
        raise RecipeError(f"{file} is not valid TOML: {error}.") from None

    version = shared.get("version")
    if version is None:
        raise RecipeError(f"{file}: version is missing. Start the file with version = {FORMAT_VERSION}.")
    if type(version) is not int:
        raise RecipeError(f"{file}: version must be a whole number with no quotes, not {version!r:.80}.")
    if version != FORMAT_VERSION:
        raise RecipeError(f"{file}: version is {version}, but this cardlane reads only version {FORMAT_VERSION}.")
    _check_keys(shared, f"{file}: ", also_known=("version", "models"))

    models = shared.get("models")
    if not isinstance(models, dict) or not models:
        raise RecipeError(f'{file} names no model. Add a table such as [models."Qwen/Qwen3-8B"].')
    recipes = []
    for name, own in models.items():
        where = f'{file}: models."{name}"'
        if len(name) > LONGEST_NAME or not MODEL_NAME.fullmatch(name):
            raise RecipeError(f'{where} is not a name of a model, such as "Qwen/Qwen3-8B".')
        if not isinstance(own, dict):
            raise RecipeError(f"{where} must be a table, not {own!r:.80}.")
        _check_keys(own, f"{where}.")
        recipes.append(_make_recipe(name, file, merge_tables(shared, own)))
    return recipes


def _check_keys(table: dict[str, Any], prefix: str, also_known: Collection[str] = ()) -> None:
    for key, value in table.items():
        if key in also_known:
            continue
        if key not in KEY_TYPES:
            raise RecipeError(f"{prefix}{key} is not a known key. {suggest_name(key, [*KEY_TYPES, *also_known])}")
        if not _has_type(value, KEY_TYPES[key]):
            raise RecipeError(f"{prefix}{key} must be {TYPE_NAMES[KEY_TYPES[key]]}, not {value!r:.80}.")
        if key in CHOICES and value not in CHOICES[key]:
            raise RecipeError(f"{prefix}{key} can't be {value!r}. {suggest_name(value, CHOICES[key])}")
        try:
            json.dumps(value, allow_nan=False)
        except (TypeError, ValueError):
            raise RecipeError(f"{prefix}{key} has a date, a time, inf or nan, which JSON can't store.") from None
    for name, content in table.get("files", {}).items():
        if not JSON_FILE_NAME.fullmatch(name) or not isinstance(content, dict):
            raise RecipeError(f'{prefix}files has {name!r}, but takes only tables such as files."NAME.json".')
    for name in table.get("images", []):
        if not IMAGE_FILE_NAME.fullmatch(name):
            raise RecipeError(f"{prefix}images has {name!r}, but takes only names such as NAME.jpg and NAME.png.")


def _has_type(value: object, wanted: type) -> bool:
    if isinstance(value, list) and not all(isinstance(item, str) and item for item in value):
        return False
    return type(value) is wanted


def suggest_name(wrong: str, known: Collection[str]) -> str:
    """Return a sentence that offers the nearest known name, or else lists them all."""
    nearest = difflib.get_close_matches(wrong.lower(), known, n=1)
    if nearest:
        return f"Did you mean {nearest[0]!r}?"
    return f"Choose from: {', '.join(sorted(known))}."


def _make_recipe(name: str, file: Path, values: dict[str, Any]) -> Recipe:
    architecture = values.get("architecture")
    real_config = None
    if "shrink" in values:
        real_config = _read_real_config(file.parent / values["shrink"].replace("\\", "/"))
        architecture = architecture or _first_architecture(real_config)
    if not architecture:
        raise RecipeError(f'{file}: {name} has no architecture. Add one, such as architecture = "LlamaForCausalLM".')
    return Recipe(
        name=name,
        file=str(file),
        architecture=architecture,
        real_config=real_config,
        config={**dict.fromkeys(values.get("nulls", [])), **values.get("config", {})},
        quantization=values.get("quantization"),
        pooling=values.get("pooling"),
        draft=values.get("draft"),
        seed=values.get("seed", 0),
        adapter=values.get("adapter"),
        tokens=values.get("tokens", []),
        files=values.get("files", {}),
        images=values.get("images", []),
    )


def _read_real_config(file: Path) -> dict[str, Any]:
    try:
        config = json.loads(_read_text(file))
    except json.JSONDecodeError as error:
        raise RecipeError(f"{file} is not valid JSON: {error}.") from None
    if not isinstance(config, dict) or "model_type" not in config:
        raise RecipeError(f"{file} is not the config.json of a model: it has no model_type.")
    return config


def _first_architecture(config: dict[str, Any]) -> str | None:
    names = config.get("architectures")
    if isinstance(names, list) and names:
        return str(names[0])
    return None
