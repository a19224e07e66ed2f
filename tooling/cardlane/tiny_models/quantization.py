"""Quantise a checkpoint to W8A8, in the layout that ModelSlim writes and vllm-ascend reads."""

import re

import torch
from torch import Tensor

from cardlane.tiny_models.checkpoint import Checkpoint

QUANTISED_WEIGHT = re.compile(r"_proj(_with_mqa)?\.weight$")
# vllm-ascend reads these layers as floats.
FLOAT_WEIGHT = re.compile(r"kv_b_proj|eh_proj|weights_proj|linear_attn")
# Inputs of a layer are normalised, so few lie beyond 127 steps of this size.
INPUT_SCALE = 1 / 32


def quantise(checkpoint: Checkpoint) -> dict[str, str]:
    """Quantise the language model's weights, and return the content of quant_model_description.json.

    Attention gets a fixed scale for its inputs. The other layers find a scale for each token when they run.
    """
    quantised = {}
    description = {"model_quant_type": "W8A8"}
    text_weights = checkpoint.text_weights()
    for name, weight in checkpoint.weights.items():
        if name not in text_weights or not QUANTISED_WEIGHT.search(name) or FLOAT_WEIGHT.search(name):
            quantised[name] = weight
            description[name] = "FLOAT"
            continue
        parts = _quantise_weight(weight)
        kind = "W8A8_DYNAMIC"
        if "self_attn" in name:
            parts.update(_fixed_input_scale(parts["weight_scale"]))
            kind = "W8A8"
        layer = name.removesuffix(".weight")
        for part, tensor in parts.items():
            quantised[f"{layer}.{part}"] = tensor
            description[f"{layer}.{part}"] = kind
    checkpoint.weights = quantised
    return description


def _quantise_weight(weight: Tensor) -> dict[str, Tensor]:
    # The lower bound keeps a row of zeros from dividing by zero.
    largest = weight.float().abs().amax(dim=1, keepdim=True).clamp(min=1e-4)
    scale = (largest / 127).to(weight.dtype)
    steps = (weight.float() / scale).round().clamp(-127, 127)
    return {"weight": steps.to(torch.int8), "weight_scale": scale, "weight_offset": torch.zeros_like(scale)}


def _fixed_input_scale(weight_scale: Tensor) -> dict[str, Tensor]:
    return {
        "input_scale": torch.tensor([INPUT_SCALE], dtype=weight_scale.dtype),
        "input_offset": torch.zeros(1, dtype=weight_scale.dtype),
        "deq_scale": weight_scale.float().flatten() * INPUT_SCALE,
        "quant_bias": torch.zeros(len(weight_scale), dtype=torch.int32),
    }
