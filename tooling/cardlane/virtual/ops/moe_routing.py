"""Ops that sort one rank's tokens by expert, and put the experts' results back in the tokens' order."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .quant_arithmetic import BFLOAT16, DTYPES, FLOAT16, FLOAT32, INT8, quantize_rows
from .registry import fused, refuse

# The two ways to list how many rows each expert has.
RUNNING_TOTALS = 0
COUNTS = 1
# The values of quant_mode.
NOT_QUANTIZED = -1
DYNAMIC = 1

ROUTING_VALUES: dict[str, Sequence[object]] = {
    "expert_tokens_num_type": [RUNNING_TOTALS, COUNTS],
    "expert_tokens_num_flag": [True],
    "quant_mode": [NOT_QUANTIZED, DYNAMIC],
}
ROUTING_ARGUMENTS = (
    "Tensor x, Tensor expert_idx, *, Tensor? scale=None, Tensor? offset=None, int active_num=-1, "
    "int expert_capacity=-1, int expert_num=-1, int drop_pad_mode=0, int expert_tokens_num_type=0, "
    "bool expert_tokens_num_flag=False, int quant_mode={quant_mode}, int[2] active_expert_range=[], int row_idx_type=0"
)


def invert_order(order: Tensor) -> Tensor:
    """Return, for each item, the place that `order` gives it."""
    return torch.empty_like(order).scatter_(0, order, torch.arange(order.shape[0], device=order.device))


def sum_choices(rows: Tensor, weights: Tensor) -> Tensor:
    """Sum each token's rows, one for each expert that it chose, by their weights."""
    choices = rows.unflatten(0, weights.shape).float()
    return (choices * weights.unsqueeze(-1)).sum(1).to(rows.dtype)


def _routing_shapes(
    x: Tensor, expert_idx: Tensor, expert_num: int, active_expert_range: Sequence[int], quant_mode: int, **_: Any
) -> tuple[Tensor, ...]:
    first, end = active_expert_range or (0, expert_num)
    row_count = expert_idx.numel()
    dtype = x.dtype
    if quant_mode == DYNAMIC:
        dtype = torch.int8
    return (
        x.new_empty((row_count, x.shape[1]), dtype=dtype),
        x.new_empty(row_count, dtype=torch.int32),
        x.new_empty(end - first, dtype=torch.int64),
        x.new_empty(row_count, dtype=torch.float32),
    )


@fused(
    f"_C_ascend::npu_moe_init_routing_custom({ROUTING_ARGUMENTS.format(quant_mode=0)})"
    " -> (Tensor, Tensor, Tensor, Tensor)",
    shapes=_routing_shapes,
    only=ROUTING_VALUES,
)
def init_routing(
    x: Tensor,
    expert_idx: Tensor,
    scale: Tensor | None,
    active_num: int,
    expert_num: int,
    expert_tokens_num_type: int,
    quant_mode: int,
    active_expert_range: Sequence[int],
) -> tuple[Tensor, ...]:
    """Sort the tokens by expert.

    The results are the sorted rows, the row of each choice or -1 for another rank's expert, each expert's number of
    rows, and each row's scale.
    """
    choices = expert_idx.flatten()
    if 0 < active_num < len(choices):
        raise refuse("npu_moe_init_routing_v2", f"active_num={active_num}, which drops tokens,")
    first, end = active_expert_range or (0, expert_num)
    if not 0 <= first < end or 0 < expert_num < end:
        raise RuntimeError(f"active_expert_range=[{first}, {end}] is not a range within expert_num={expert_num}")
    if len(x) != len(expert_idx):
        raise RuntimeError(f"x has {len(x)} tokens, but expert_idx has {len(expert_idx)}")
    if quant_mode == DYNAMIC:
        if scale is not None:
            raise refuse("npu_moe_init_routing_v2", "a scale that smooths the tokens")
        x, scale = quantize_rows(x)
    is_foreign = (choices < first) | (choices >= end)
    keys = choices.masked_fill(is_foreign, end)
    order = keys.argsort(stable=True)
    rows = invert_order(order).int().masked_fill_(is_foreign, -1)
    counts = keys.bincount(minlength=end)[first:end]
    if expert_tokens_num_type == RUNNING_TOTALS:
        counts = counts.cumsum(0)
    tokens = order // expert_idx.shape[1]
    if scale is None:
        row_scales = x.new_zeros(len(choices), dtype=torch.float32)
    else:
        row_scales = scale.index_select(0, tokens)
    return x.index_select(0, tokens), rows, counts, row_scales


@fused(
    f"npu::npu_moe_init_routing_v2({ROUTING_ARGUMENTS.format(quant_mode=-1)}, int? x_dtype=None)"
    " -> (Tensor, Tensor, Tensor, Tensor)",
    shapes=_routing_shapes,
    only={**ROUTING_VALUES, "x_dtype": [None, INT8, FLOAT16, FLOAT32, BFLOAT16]},
    like=init_routing,
)
def init_routing_v2(x_dtype: int | None, **arguments: Any) -> tuple[Tensor, ...]:
    """Do what `init_routing` does, if `x_dtype` doesn't ask to read the bytes of `x` as another type."""
    if x_dtype is not None and DTYPES[x_dtype] != arguments["x"].dtype:
        raise refuse("npu_moe_init_routing_v2", f"x_dtype={DTYPES[x_dtype]} for x of {arguments['x'].dtype}")
    return init_routing(**arguments)


@fused(
    "npu::npu_moe_token_permute(Tensor tokens, Tensor indices, int? num_out_tokens=None, bool padded_mode=False)"
    " -> (Tensor, Tensor)"
)
def token_permute(tokens: Tensor, indices: Tensor, num_out_tokens: int | None) -> tuple[Tensor, Tensor]:
    """Return the tokens sorted by expert, and the row of each choice."""
    if tokens.shape[0] != indices.shape[0]:
        raise RuntimeError(f"There are {tokens.shape[0]} tokens, but indices for {indices.shape[0]}")
    order = indices.flatten().argsort(stable=True)
    kept = order[: num_out_tokens or None]
    choices_of_a_token = indices.shape[1:].numel()
    return tokens.index_select(0, kept // choices_of_a_token), invert_order(order).int()


def _unpermute_shapes(permuted_tokens: Tensor, sorted_indices: Tensor, probs: Tensor | None) -> Tensor:
    if probs is None:
        return permuted_tokens.new_empty((sorted_indices.shape[0], permuted_tokens.shape[1]))
    return permuted_tokens.new_empty((probs.shape[0], permuted_tokens.shape[1]))


@fused(
    "npu::npu_moe_token_unpermute(Tensor permuted_tokens, Tensor sorted_indices, Tensor? probs=None, "
    "bool padded_mode=False, int[]? restore_shape=None) -> Tensor",
    shapes=_unpermute_shapes,
    without_effect=["restore_shape"],  # Outside padded mode.
)
def token_unpermute(permuted_tokens: Tensor, sorted_indices: Tensor, probs: Tensor | None) -> Tensor:
    """Fetch the row of each choice and, given the choices' weights, sum each token's rows."""
    rows = permuted_tokens[sorted_indices]
    if probs is None:
        return rows
    return sum_choices(rows, probs)
