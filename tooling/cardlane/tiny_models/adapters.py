"""Make a LoRA adapter for a tiny model, in the format of PEFT."""

import re
from pathlib import Path

import torch
from safetensors.torch import save_file

from cardlane.tiny_models.checkpoint import Checkpoint, write_json
from cardlane.tiny_models.recipe import RecipeError
from cardlane.tiny_models.ties import RESERVED_CHANNELS

RANK = 8
# The size of the adapter's change to a weight, as a share of the weight's own size. It is enough to change an answer.
STRENGTH = 0.5
TARGET_MODULES = ("q_proj", "k_proj", "v_proj", "o_proj")
TARGET_WEIGHT = re.compile(rf"\.({'|'.join(TARGET_MODULES)})\.weight$")


def replace_with_adapter(checkpoint: Checkpoint, folder: Path) -> None:
    """Replace the model's weights in `folder` by an adapter that fits every model of the same sizes."""
    adapter = {}
    for name, weight in checkpoint.text_weights().items():
        if not TARGET_WEIGHT.search(name):
            continue
        outputs, inputs = weight.shape
        down = torch.randn(RANK, inputs) * weight.float().std()
        up = torch.randn(outputs, RANK) * STRENGTH / RANK**0.5
        if name.endswith("o_proj.weight"):
            up[:RESERVED_CHANNELS] = 0
        layer = f"base_model.model.{name.removesuffix('.weight')}"
        adapter[f"{layer}.lora_A.weight"] = down.to(weight.dtype)
        adapter[f"{layer}.lora_B.weight"] = up.to(weight.dtype)
    if not adapter:
        raise RecipeError(f"an adapter needs a model that has one of the layers {', '.join(TARGET_MODULES)}.")

    (folder / "model.safetensors").unlink()
    save_file(adapter, folder / "adapter_model.safetensors")
    settings = {"peft_type": "LORA", "r": RANK, "lora_alpha": RANK, "target_modules": TARGET_MODULES, "bias": "none"}
    write_json(folder / "adapter_config.json", settings)
