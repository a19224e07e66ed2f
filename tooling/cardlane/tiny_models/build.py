"""Build the files of one tiny model from its recipe."""

import json
from pathlib import Path
from typing import Any

import torch
import transformers
from PIL import Image

from cardlane.tables import merge_tables
from cardlane.tiny_models.adapters import replace_with_adapter
from cardlane.tiny_models.checkpoint import Checkpoint, write_json
from cardlane.tiny_models.configs import check_activations, config_fields, find_model_class, make_config
from cardlane.tiny_models.drafts import add_mtp_layer, convert_to_eagle3
from cardlane.tiny_models.quantization import quantise
from cardlane.tiny_models.recipe import IMAGE_FOLDER, Recipe, RecipeError
from cardlane.tiny_models.ties import RESERVED_CHANNELS, avoid_ties
from cardlane.tiny_models.tokenizer import adapt_to_encoder, make_tokenizer

MOST_PARAMETERS = 100_000_000
IMAGE_SIZE = (224, 160)
POOLING_MODES = {"cls": "cls_token", "last": "lasttoken", "mean": "mean_tokens"}


def build_model(recipe: Recipe, folder: Path) -> None:
    """Write the model into `folder`. The same recipe and the same packages always give the same files."""
    tokenizer = make_tokenizer(recipe.tokens)
    model_class = find_model_class(recipe.architecture)
    fields = config_fields(recipe, model_class, tokenizer)
    _check_size(model_class, fields)

    torch.manual_seed(recipe.seed)
    network = model_class(make_config(model_class, fields))
    _vary_constant_weights(network)
    network.to(torch.bfloat16).save_pretrained(folder)
    if model_class.config_class in transformers.MODEL_FOR_MASKED_LM_MAPPING:
        adapt_to_encoder(tokenizer, getattr(network.config, "type_vocab_size", 1))
    tokenizer.save_pretrained(folder)

    # transformers renames and splits weights when it saves them, so the remaining steps work on what it saved.
    checkpoint = Checkpoint.read(folder)
    # It also drops or renames fields that real files have and that vLLM reads.
    checkpoint.config = merge_tables(checkpoint.config, fields)
    if checkpoint.text_config["vocab_size"] < len(tokenizer):
        raise RecipeError(f"vocab_size is less than the tokenizer's {len(tokenizer)} tokens. Leave it out.")
    avoid_ties(checkpoint, tokenizer.get_vocab())
    if recipe.pooling:
        _write_pooling_files(folder, recipe.pooling, checkpoint.text_config["hidden_size"])
    if recipe.draft == "mtp":
        add_mtp_layer(checkpoint)
    if recipe.draft == "eagle3":
        convert_to_eagle3(checkpoint)
    if recipe.quantization:
        write_json(folder / "quant_model_description.json", quantise(checkpoint))
    checkpoint.write(folder)
    if recipe.adapter:
        replace_with_adapter(checkpoint, folder)
    for name, fields in recipe.files.items():
        _add_fields(folder / name, fields)
    for name in recipe.images:
        _draw_image(folder / IMAGE_FOLDER / name)


def _check_size(model_class: Any, fields: dict[str, Any]) -> None:
    """Refuse a model that isn't tiny before it takes any memory. A size that a recipe omits has its real default."""
    try:
        with torch.device("meta"):
            parameters = model_class(make_config(model_class, fields)).num_parameters()
    except KeyError:
        # This is how transformers reports an unknown activation. Some models have activations of their own, so the
        # names are checked only now.
        check_activations(fields)
        raise
    if parameters > MOST_PARAMETERS:
        raise RecipeError(
            f"it would have {parameters:,} parameters, and the limit is {MOST_PARAMETERS:,}. "
            "Set smaller sizes in its config."
        )


def _vary_constant_weights(network: Any) -> None:
    """Add noise to norms and biases. They start as ones and zeros, so code that ignored them would look right."""
    for name, parameter in network.named_parameters():
        if parameter.ndim != 1 or "router" in name:
            continue
        if name.endswith(".bias"):
            parameter.data += 0.02 * torch.randn_like(parameter)
        elif "norm" in name.lower():
            varied = parameter.data[RESERVED_CHANNELS:]
            varied += 0.1 * torch.randn_like(varied)


def _add_fields(file: Path, fields: dict[str, Any]) -> None:
    content = {}
    if file.exists():
        content = json.loads(file.read_text(encoding="utf-8"))
    write_json(file, merge_tables(content, fields))


def _draw_image(file: Path) -> None:
    """Write a small picture of coloured patches, in which no two parts are alike."""
    colours = torch.randint(256, (8 * 8 * 3,)).tolist()
    file.parent.mkdir(exist_ok=True)
    Image.frombytes("RGB", (8, 8), bytes(colours)).resize(IMAGE_SIZE).save(file)


def _write_pooling_files(folder: Path, pooling: str, hidden_size: int) -> None:
    """Write the files from which sentence-transformers and vLLM learn how to make one vector of a text."""
    steps = {"Transformer": "", "Pooling": "1_Pooling", "Normalize": "2_Normalize"}
    modules = []
    for index, (step, path) in enumerate(steps.items()):
        modules.append({"idx": index, "name": str(index), "path": path, "type": f"sentence_transformers.models.{step}"})
    write_json(folder / "modules.json", modules)
    modes = {f"pooling_mode_{mode}": name == pooling for name, mode in POOLING_MODES.items()}
    write_json(folder / "1_Pooling/config.json", {"word_embedding_dimension": hidden_size, **modes})
