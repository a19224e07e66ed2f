"""Make the draft models of speculative decoding, for which transformers has no classes."""

import torch
from torch import Tensor

from cardlane.tiny_models.checkpoint import Checkpoint


def add_mtp_layer(checkpoint: Checkpoint) -> None:
    """Add a layer for multi-token prediction, as DeepSeek-V3 stores it: one more layer after the last."""
    weights = checkpoint.weights
    layers = checkpoint.config["num_hidden_layers"]
    prefix = f"model.layers.{layers}."
    _copy_weights(weights, f"model.layers.{layers - 1}.", prefix)
    norm = weights["model.norm.weight"]
    for name in ("enorm", "hnorm", "shared_head.norm"):
        weights[f"{prefix}{name}.weight"] = norm.clone()
    weights[f"{prefix}eh_proj.weight"] = _random_matrix(len(norm), 2 * len(norm), norm.dtype)
    weights[f"{prefix}embed_tokens.weight"] = weights["model.embed_tokens.weight"].clone()
    weights[f"{prefix}shared_head.head.weight"] = weights["lm_head.weight"].clone()
    checkpoint.config["num_nextn_predict_layers"] = 1


def convert_to_eagle3(checkpoint: Checkpoint) -> None:
    """Turn a Llama of one layer into an EAGLE-3 draft, in the format of the speculators library."""
    layer_config = checkpoint.config
    weights = {name.removeprefix("model."): weight for name, weight in checkpoint.weights.items()}
    norm = weights["norm.weight"]
    hidden_size = len(norm)
    # Attention reads a token's embedding beside the target's hidden state.
    for part in ("q", "k", "v"):
        name = f"layers.0.self_attn.{part}_proj.weight"
        weights[name] = _random_matrix(len(weights[name]), 2 * hidden_size, norm.dtype)
    weights["fc.weight"] = _random_matrix(hidden_size, 3 * hidden_size, norm.dtype)
    weights["layers.0.hidden_norm.weight"] = norm.clone()
    # The offset from each token of the draft to the same token of the target.
    weights["d2t"] = torch.zeros(layer_config["vocab_size"], dtype=torch.int64)

    checkpoint.weights = weights
    checkpoint.config = {
        "architectures": ["Eagle3Speculator"],
        "speculators_model_type": "eagle3",
        "speculators_config": {
            "proposal_methods": [{"speculative_tokens": 3}],
            "verifier": {"name_or_path": layer_config.get("verifier")},
        },
        "transformer_layer_config": layer_config,
        "draft_vocab_size": layer_config["vocab_size"],
        # vLLM's own choice of three layers needs a deeper target.
        "eagle_aux_hidden_state_layer_ids": [0, 1, 2],
    }


def _copy_weights(weights: dict[str, Tensor], old_prefix: str, new_prefix: str) -> None:
    for name in list(weights):
        if name.startswith(old_prefix):
            weights[new_prefix + name.removeprefix(old_prefix)] = weights[name].clone()


def _random_matrix(rows: int, columns: int, dtype: torch.dtype) -> Tensor:
    return (torch.randn(rows, columns) / columns**0.5).to(dtype)
