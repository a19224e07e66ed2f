"""Turn a recipe into the config of its model."""

import copy
import json
import re
from typing import Any

import transformers
from transformers.activations import ACT2FN

from cardlane.tables import merge_tables
from cardlane.tiny_models.recipe import Recipe, RecipeError, suggest_name
from cardlane.tiny_models.shrinking import shrink_config
from cardlane.tiny_models.tokenizer import END, PAD, VOCABULARY_SIZE

# It matches fields such as `hidden_act`, `hidden_activation` and `activation_function`.
ACTIVATION_KEY = re.compile(r"(^|_)(act|activation)(_fn|_function)?$")


def find_model_class(architecture: str) -> Any:
    """Return the class of transformers that makes the weights."""
    model_class = getattr(transformers, architecture, None)
    if getattr(model_class, "config_class", None) is None:
        raise RecipeError(
            f"transformers {transformers.__version__} has no model class {architecture}. "
            "Set architecture to a class of transformers that has the same weights."
        )
    return model_class


def config_fields(recipe: Recipe, model_class: Any, tokenizer: Any) -> dict[str, Any]:
    """Return the fields of config.json that the recipe decides. transformers adds its defaults for the others."""
    fields = _resolve_tokens(recipe.config, tokenizer.get_vocab())
    if recipe.real_config is not None:
        fields = merge_tables(_shrunk_fields(model_class, recipe.real_config), fields)
    text_fields = {
        "vocab_size": VOCABULARY_SIZE,
        "bos_token_id": tokenizer.convert_tokens_to_ids(PAD),
        "pad_token_id": tokenizer.convert_tokens_to_ids(PAD),
        "eos_token_id": tokenizer.convert_tokens_to_ids(END),
    }
    if "text_config" in fields:
        return merge_tables({"text_config": text_fields}, fields)
    return merge_tables(text_fields, fields)


def make_config(model_class: Any, fields: dict[str, Any]) -> Any:
    """Return the config object for `fields`, which stay as they are."""
    # Config classes change the tables that they are given.
    return model_class.config_class(**copy.deepcopy(fields))


def check_activations(fields: dict[str, Any]) -> None:
    """Raise `RecipeError` for a field, at any depth, that names an activation which transformers doesn't have."""
    for key, value in fields.items():
        if isinstance(value, dict):
            check_activations(value)
        elif isinstance(value, str) and ACTIVATION_KEY.search(key) and value not in ACT2FN:
            raise RecipeError(
                f"{key} is {value!r}, which is not an activation of transformers {transformers.__version__}. "
                f"{suggest_name(value, list(ACT2FN))}"
            )


def _shrunk_fields(model_class: Any, real_config: dict[str, Any]) -> dict[str, Any]:
    # A file may leave out the sizes that have their default values, and those must shrink too.
    complete = json.loads(make_config(model_class, real_config).to_json_string())
    return shrink_config(merge_tables(real_config, complete))


def _resolve_tokens(fields: dict[str, Any], vocabulary: dict[str, int]) -> dict[str, Any]:
    """Replace a token's text by its id, in fields such as `image_token_id`."""
    resolved: dict[str, Any] = {}
    for key, value in fields.items():
        if isinstance(value, dict):
            resolved[key] = _resolve_tokens(value, vocabulary)
        elif isinstance(value, str) and key.endswith(("_token_id", "_token_index")):
            if value not in vocabulary:
                raise RecipeError(f"{key} is {value!r}, which is not a token. Add it to tokens.")
            resolved[key] = vocabulary[value]
        else:
            resolved[key] = value
    return resolved
