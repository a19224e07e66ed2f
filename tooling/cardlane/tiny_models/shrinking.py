"""Shrink the config of a real model to that of a tiny one."""

import re
from typing import Any

HIDDEN_SIZE = 256
HEADS = 4
LAYERS = 2
EXPERTS = 8

# The most that each size may be, under the names that transformers' families have for it.
LIMITS = {
    HIDDEN_SIZE: (
        *("hidden_size", "n_embd", "n_embed", "d_model", "dim", "embed_dim", "embedding_size", "out_hidden_size"),
        *("word_embed_proj_dim", "projection_dim", "pooler_hidden_size"),
        *("intermediate_size", "n_inner", "ffn_dim", "ffn_hidden_size", "d_ff", "hidden_dim"),
        *("encoder_ffn_dim", "decoder_ffn_dim"),
    ),
    128: ("moe_intermediate_size", "shared_expert_intermediate_size", "q_lora_rank"),
    EXPERTS: ("num_experts", "num_local_experts", "n_routed_experts"),
    HEADS: (
        *("num_attention_heads", "n_head", "n_heads", "num_heads", "encoder_attention_heads"),
        *("decoder_attention_heads", "linear_num_key_heads", "linear_num_value_heads"),
    ),
    2: ("num_experts_per_tok", "top_k_experts", "n_group"),
    1: ("topk_group", "first_k_dense_replace"),
}
LAYER_COUNTS = (
    *("num_hidden_layers", "n_layer", "n_layers", "num_layers", "depth"),
    *("encoder_layers", "decoder_layers", "num_decoder_layers"),
)
# Lists of the layers that are special.
LAYER_INDEXES = ("deepstack_visual_indexes", "fullatt_block_indexes", "mlp_only_layers")
# These describe the real weights, the real tokenizer or code that comes with the real model.
DROPPED = re.compile(r"quantization_config|auto_map|_name_or_path|(torch_)?dtype|vocab_size|.*_token_id|.*_tokens")


def shrink_config(real: dict[str, Any]) -> dict[str, Any]:
    """Return the config with small sizes and few layers. All else stays, such as the size of a head and RoPE."""
    tiny: dict[str, Any] = {}
    for key, value in real.items():
        if DROPPED.fullmatch(key):
            continue
        if isinstance(value, dict) and key.endswith("_config"):
            value = shrink_config(value)
        tiny[key] = value
    for limit, keys in LIMITS.items():
        for key in keys:
            if type(tiny.get(key)) is int:
                tiny[key] = min(tiny[key], limit)
    _shrink_heads(real, tiny)
    _shrink_layers(real, tiny)
    return tiny


def _shrink_heads(real: dict[str, Any], tiny: dict[str, Any]) -> None:
    heads = real.get("num_attention_heads")
    if type(heads) is not int:
        return
    # A real count of 3 wouldn't divide the hidden size, or divide among cards.
    tiny["num_attention_heads"] = HEADS
    key_value_heads = real.get("num_key_value_heads")
    if key_value_heads == heads:
        tiny["num_key_value_heads"] = HEADS
    elif type(key_value_heads) is int:
        tiny["num_key_value_heads"] = min(key_value_heads, HEADS // 2)

    # The sections of multimodal RoPE add up to half a head, so the head must keep its size.
    rope = real.get("rope_parameters") or real.get("rope_scaling") or {}
    if "mrope_section" in rope and not real.get("head_dim"):
        tiny["num_attention_heads"] = max(1, tiny["hidden_size"] * heads // real["hidden_size"])
        tiny["num_key_value_heads"] = tiny["num_attention_heads"]


def _shrink_layers(real: dict[str, Any], tiny: dict[str, Any]) -> None:
    for count_key in LAYER_COUNTS:
        count = real.get(count_key)
        if type(count) is not int or count <= LAYERS:
            continue
        per_layer = [key for key in tiny if _has_entry_for_each_layer(key, real[key], count)]
        kept = _layers_to_keep([real[key] for key in per_layer], count)
        tiny[count_key] = len(kept)
        for key in per_layer:
            tiny[key] = [real[key][layer] for layer in kept]
        for key in LAYER_INDEXES:
            if real.get(key):
                tiny[key] = [len(kept) - 1]


def _has_entry_for_each_layer(key: str, value: object, layers: int) -> bool:
    return isinstance(value, list) and len(value) == layers and key not in LAYER_INDEXES


def _layers_to_keep(lists: list[list[Any]], count: int) -> list[int]:
    """Return the first layer of each kind, such as sliding and full attention, and at least `LAYERS` layers."""
    first_of_kind: dict[str, int] = {}
    for layer in range(count):
        first_of_kind.setdefault(repr([entries[layer] for entries in lists]), layer)
    if len(first_of_kind) < LAYERS:
        return list(range(LAYERS))
    return list(first_of_kind.values())
