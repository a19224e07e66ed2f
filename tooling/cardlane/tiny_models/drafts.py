"""Make the draft models of speculative decoding, for which transformers has no classes."""

import torch
from torch import Tensor

from cardlane.tiny_models.checkpoint import Checkpoint
from cardlane.tiny_models.stages import STAGES, next_stage
from cardlane.tiny_models.ties import RESERVED_CHANNELS


def add_mtp_layer(checkpoint: Checkpoint) -> None:
    """Add a copy of the last layer for multi-token prediction, stored as the model's family does."""
    if checkpoint.config["model_type"].startswith("qwen"):
        _add_qwen_mtp_layer(checkpoint)
    else:
        _add_deepseek_mtp_layer(checkpoint)


def _add_deepseek_mtp_layer(checkpoint: Checkpoint) -> None:
    weights = checkpoint.weights
    layers = checkpoint.config["num_hidden_layers"]
    prefix = f"model.layers.{layers}."
    _copy_weights(weights, f"model.layers.{layers - 1}.", prefix)
    norm = weights["model.norm.weight"]
    for name in ("enorm", "hnorm", "shared_head.norm"):
        weights[f"{prefix}{name}.weight"] = norm.clone()
    weights[f"{prefix}eh_proj.weight"] = _mtp_projection(norm)
    weights[f"{prefix}embed_tokens.weight"] = weights["model.embed_tokens.weight"].clone()
    weights[f"{prefix}shared_head.head.weight"] = weights["lm_head.weight"].clone()
    checkpoint.config["num_nextn_predict_layers"] = 1


def _add_qwen_mtp_layer(checkpoint: Checkpoint) -> None:
    weights = checkpoint.weights
    body = "model."
    if "text_config" in checkpoint.config:
        body = "model.language_model."
    layers = checkpoint.text_config["num_hidden_layers"]
    _copy_weights(weights, f"{body}layers.{layers - 1}.", "mtp.layers.0.")
    norm = weights[f"{body}norm.weight"]
    for name in ("pre_fc_norm_embedding", "pre_fc_norm_hidden", "norm"):
        weights[f"mtp.{name}.weight"] = norm.clone()
    weights["mtp.fc.weight"] = _mtp_projection(norm)
    checkpoint.text_config["mtp_num_hidden_layers"] = 1


def _mtp_projection(norm: Tensor) -> Tensor:
    """Return the matrix that joins a token's embedding and the target's hidden state.

    It passes on the embedding's reserved channels. So the draft is right where the target has no choice and mostly
    wrong elsewhere, and a test meets both accepted and rejected tokens.
    """
    projection = _random_matrix(len(norm), 2 * len(norm), norm.dtype)
    # The embedding has been normalised, which made its values about 16 times as large.
    projection[:RESERVED_CHANNELS] = torch.eye(RESERVED_CHANNELS, 2 * len(norm)) / 16
    return projection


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
    weights["fc.weight"] = _eagle3_projection(norm)
    weights["layers.0.hidden_norm.weight"] = norm.clone()
    # The offset from each token of the draft to the same token of the target.
    weights["d2t"] = torch.zeros(layer_config["vocab_size"], dtype=torch.int64)

    checkpoint.weights = weights
    checkpoint.config = {
        "architectures": ["Eagle3Speculator"],
        "speculators_model_type": "eagle3",
        "speculators_config": {
            "proposal_methods": [{"speculative_tokens": 3}],
            "verifier": {"name_or_path": None},
        },
        "transformer_layer_config": layer_config,
        "draft_vocab_size": layer_config["vocab_size"],
        # vLLM's own choice of three layers needs a deeper target.
        "eagle_aux_hidden_state_layer_ids": [0, 1, 2],
    }


def _eagle3_projection(norm: Tensor) -> Tensor:
    """Return the matrix that joins three hidden states of the target, which are those of the token before.

    It moves that token's stage on by one, so that the first token of each draft is of the right stage.
    """
    projection = _random_matrix(len(norm), 3 * len(norm), norm.dtype)
    projection[:RESERVED_CHANNELS] = 0
    for stage in range(STAGES):
        projection[next_stage(stage), stage] = 1
    return projection


def _copy_weights(weights: dict[str, Tensor], old_prefix: str, new_prefix: str) -> None:
    for name in list(weights):
        if name.startswith(old_prefix):
            weights[new_prefix + name.removeprefix(old_prefix)] = weights[name].clone()


def _random_matrix(rows: int, columns: int, dtype: torch.dtype) -> Tensor:
    return (torch.randn(rows, columns) / columns**0.5).to(dtype)
