"""Mixture-of-experts routing and matrix products."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .registry import fused, refuse

SOFTMAX = 0
RUNNING_TOTALS, COUNTS = 0, 1
NOT_QUANTISED = -1

# With one group of experts there is no choice between groups, so how they are scored doesn't matter.
GATING_VALUES: dict[str, Sequence[object]] = {
    "k_group": [1],
    "group_count": [1],
    "group_select_mode": [0, 1],
    "renorm": [0, 1],
    "norm_type": [SOFTMAX],
    "out_flag": [False, True],
}
ROUTING_VALUES: dict[str, Sequence[object]] = {
    "expert_tokens_num_type": [COUNTS],
    "expert_tokens_num_flag": [True],
    "quant_mode": [NOT_QUANTISED],
}
ROUTING_ARGUMENTS = (
    "Tensor x, Tensor expert_idx, *, Tensor? scale=None, Tensor? offset=None, int active_num=-1, "
    "int expert_capacity=-1, int expert_num=-1, int drop_pad_mode=0, int expert_tokens_num_type=0, "
    "bool expert_tokens_num_flag=False, int quant_mode={quant_mode}, int[2] active_expert_range=[], int row_idx_type=0"
)


@fused(
    "npu::npu_moe_gating_top_k(Tensor x, int k, *, Tensor? bias=None, Tensor? input_ids=None, Tensor? tid2eid=None, "
    "int k_group=1, int group_count=1, int group_select_mode=0, int renorm=0, int norm_type=0, bool out_flag=False, "
    "float routed_scaling_factor=1.0, float eps=1e-20) -> (Tensor, Tensor, Tensor)",
    only=GATING_VALUES,
)
def gating_top_k(x: Tensor, k: int, renorm: int, routed_scaling_factor: float, eps: float) -> tuple[Tensor, ...]:
    scores = x.float().softmax(-1)
    weights, experts = scores.topk(k)
    if renorm:
        weights = weights / (weights.sum(-1, keepdim=True) + eps)
    return (weights * routed_scaling_factor).to(x.dtype), experts.int(), scores


@fused(
    f"npu::npu_moe_init_routing_v2({ROUTING_ARGUMENTS.format(quant_mode=-1)}, int? x_dtype=None)"
    " -> (Tensor, Tensor, Tensor, Tensor)",
    only=ROUTING_VALUES,
)
def init_routing(
    x: Tensor, expert_idx: Tensor, active_num: int, expert_num: int, active_expert_range: Sequence[int]
) -> tuple[Tensor, ...]:
    """Tokens sorted by expert, the row to which each choice went or -1 for another rank's, and each expert's count."""
    choices = expert_idx.flatten()
    if 0 < active_num < len(choices):
        raise refuse("npu_moe_init_routing_v2", f"active_num={active_num}, which drops tokens,")
    first, end = active_expert_range or (0, expert_num)
    is_ours = (choices >= first) & (choices < end)
    order = torch.where(is_ours, choices, end).argsort(stable=True)
    rows = torch.where(is_ours, order.argsort(), -1).int()
    counts = (choices[:, None] == torch.arange(first, end, device=x.device)).sum(0)
    return x[order // expert_idx.shape[1]], rows, counts, x.new_zeros(len(choices), dtype=torch.float32)


@fused(
    "npu::npu_grouped_matmul(Tensor[] x, Tensor[] weight, *, Tensor[]? bias=None, Tensor[]? scale=None, "
    "Tensor[]? offset=None, Tensor[]? antiquant_scale=None, Tensor[]? antiquant_offset=None, "
    "Tensor[]? per_token_scale=None, Tensor? group_list=None, Tensor[]? activation_input=None, "
    "Tensor[]? activation_quant_scale=None, Tensor[]? activation_quant_offset=None, int? split_item=0, "
    "int? group_type=None, int? group_list_type=0, int? act_type=0, int[]? tuning_config=None, int? output_dtype=None, "
    "int? x_dtype=None, int? weight_dtype=None, int? scale_dtype=None, int? per_token_scale_dtype=None) -> Tensor[]",
    shapes=lambda x, weight, **_: [x[0].new_empty(x[0].shape[0], weight[0].shape[-1])],
    # One output tensor, and groups of rows.
    only={"split_item": [2, 3], "group_type": [0], "group_list_type": [RUNNING_TOTALS, COUNTS]},
)
def grouped_matmul(
    x: Sequence[Tensor], weight: Sequence[Tensor], group_list: Tensor | None, group_list_type: int
) -> list[Tensor]:
    if len(x) != 1 or group_list is None:
        raise refuse("npu_grouped_matmul", "several tensors in x, or no group_list,")
    ends = group_list.cumsum(0) if group_list_type == COUNTS else group_list
    output, start = x[0].new_zeros(len(x[0]), weight[0].shape[-1]), 0
    for matrix, end in zip(weight[0] if weight[0].dim() == 3 else weight, ends.tolist(), strict=True):
        output[start:end], start = x[0][start:end] @ matrix, end
    return [output]


@fused(
    "npu::npu_moe_token_unpermute(Tensor permuted_tokens, Tensor sorted_indices, Tensor? probs=None, "
    "bool padded_mode=False, int[]? restore_shape=None) -> Tensor",
    without_effect=["restore_shape"],  # Outside padded mode.
)
def token_unpermute(permuted_tokens: Tensor, sorted_indices: Tensor, probs: Tensor | None) -> Tensor:
    rows = permuted_tokens[sorted_indices.long()]
    if probs is None:
        return rows
    return (rows.view(*probs.shape, -1).float() * probs[..., None]).sum(1).to(rows.dtype)


@fused(
    "_C_ascend::moe_gating_top_k(Tensor x, int k, int k_group, int group_count, int group_select_mode, int renorm, "
    "int norm_type, bool out_flag, float routed_scaling_factor, float eps, Tensor? bias_opt=None)"
    " -> (Tensor y, Tensor expert_idx, Tensor out)",
    only=GATING_VALUES,
    like=gating_top_k,
)
def custom_gating_top_k(**arguments: Any) -> tuple[Tensor, ...]:
    return gating_top_k(**arguments)


@fused(
    f"_C_ascend::npu_moe_init_routing_custom({ROUTING_ARGUMENTS.format(quant_mode=0)})"
    " -> (Tensor, Tensor, Tensor, Tensor)",
    only=ROUTING_VALUES,
    like=init_routing,
)
def custom_init_routing(**arguments: Any) -> tuple[Tensor, ...]:
    return init_routing(**arguments)
