"""MC2, the ops that compute and communicate at once. They name their group as `get_hccl_comm_name` does.

Every result has the size that the vendor gives it, so that a graph can be captured before any count is known.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ..process_group import ProcessGroupHCCL, find_group
from .moe_exchange import exchange_counts, plan_outgoing, return_to_tokens, send_to_experts
from .moe_experts import Experts, Tensors, apply_swiglu, read_counts
from .moe_routing import COUNTS, RUNNING_TOTALS
from .quant_arithmetic import multiply_quantized, quantize_rows
from .registry import fused, refuse

# The values of quant_mode.
NOT_QUANTIZED = 0
DYNAMIC = 2
# The second version of dispatch leaves this many numbers for combine, for each row that it could receive.
ASSIST_NUMBERS = 128

# Tensor parallelism inside the op, and ranks for shared experts, have no stand-in.
GROUP_VALUES: dict[str, Sequence[object]] = {"tp_world_size": [0, 1], "shared_expert_num": [0, 1]}
DISPATCH_VALUES: dict[str, Sequence[object]] = {
    **GROUP_VALUES,
    "quant_mode": [NOT_QUANTIZED, DYNAMIC],
    "expert_token_nums_type": [RUNNING_TOTALS, COUNTS],
}
GROUP_ARGUMENTS = "str group_ep, int ep_world_size, int ep_rank_id, int moe_expert_num"
SHARD_ARGUMENTS = (
    'str group_tp="", int tp_world_size=0, int tp_rank_id=0, int expert_shard_type=0, int shared_expert_num=1, '
    "int shared_expert_rank_num=0"
)
SPECIAL_EXPERT_ARGUMENTS = "int zero_expert_num=0, int copy_expert_num=0, int const_expert_num=0"
DISPATCH_RESULTS = "(Tensor, Tensor, Tensor, Tensor, Tensor, Tensor, Tensor)"


def _allocate_dispatch_results(
    x: Tensor,
    expert_ids: Tensor,
    ep_world_size: int,
    moe_expert_num: int,
    tp_world_size: int,
    quant_mode: int,
    global_bs: int,
    **_: Any,
) -> tuple[Tensor, ...]:
    local_experts = moe_expert_num // ep_world_size
    capacity = _count_places(expert_ids, ep_world_size, moe_expert_num, global_bs)
    dtype = x.dtype
    if quant_mode == DYNAMIC:
        dtype = torch.int8
    return (
        x.new_zeros((capacity, x.shape[1]), dtype=dtype),
        x.new_zeros(capacity, dtype=torch.float32),
        x.new_empty(expert_ids.numel(), dtype=torch.int32),
        x.new_empty(local_experts, dtype=torch.int64),
        x.new_empty(ep_world_size * local_experts, dtype=torch.int32),
        x.new_zeros(tp_world_size, dtype=torch.int32),
        x.new_empty(0, dtype=torch.float32),
    )


@fused(
    f"npu::npu_moe_distribute_dispatch(Tensor x, Tensor expert_ids, {GROUP_ARGUMENTS}, *, Tensor? scales=None, "
    f"Tensor? x_active_mask=None, Tensor? expert_scales=None, {SHARD_ARGUMENTS}, int quant_mode=0, int global_bs=0, "
    f"int expert_token_nums_type=1) -> {DISPATCH_RESULTS}",
    shapes=_allocate_dispatch_results,
    only=DISPATCH_VALUES,
    without_effect=["group_tp"],  # With one rank in it.
)
def distribute_dispatch(
    x: Tensor,
    expert_ids: Tensor,
    group_ep: str,
    ep_world_size: int,
    ep_rank_id: int,
    moe_expert_num: int,
    x_active_mask: Tensor | None,
    tp_world_size: int,
    quant_mode: int,
    global_bs: int,
    expert_token_nums_type: int,
) -> tuple[Tensor, ...]:
    """Send each token to the ranks of its experts.

    The results are the rows that arrived, sorted by expert; their scales; the row in which each of our choices left;
    each expert's number of rows; the running total of rows by expert and sender; and two tensors with no content.
    """
    group = _find_expert_group(group_ep, ep_world_size, ep_rank_id)
    _check_batch(x, expert_ids, x_active_mask, global_bs, ep_world_size)
    results = _allocate_dispatch_results(
        x, expert_ids, ep_world_size, moe_expert_num, tp_world_size, quant_mode, global_bs
    )
    expand_x, dynamic_scales, expand_idx, expert_token_nums, ep_recv_counts = results[:5]

    outgoing = plan_outgoing(expert_ids, x_active_mask, moe_expert_num, ep_world_size)
    settings = {
        "global_bs (where it is 0, the tokens times the ranks)": global_bs or len(x) * ep_world_size,
        "The hidden size": x.shape[1],
        "quant_mode": quant_mode,
    }
    incoming_counts = exchange_counts(group, outgoing.counts, settings)
    scales = None
    if quant_mode == DYNAMIC:
        x, scales = quantize_rows(x)
    rows, row_scales = send_to_experts(group, x, scales, outgoing, incoming_counts)
    if len(rows) > len(expand_x):
        raise RuntimeError(f"{len(rows)} rows arrived for {len(expand_x)} places: a token chose one expert twice")

    expand_x[: len(rows)] = rows
    if row_scales is not None:
        dynamic_scales[: len(rows)] = row_scales
    expand_idx.copy_(outgoing.rows)
    expert_token_nums.copy_(incoming_counts.sum(0))
    if expert_token_nums_type == RUNNING_TOTALS:
        expert_token_nums.cumsum_(0)
    ep_recv_counts.copy_(incoming_counts.T.flatten().cumsum(0))
    return results


@fused(
    f"npu::npu_moe_distribute_dispatch_v2(Tensor x, Tensor expert_ids, {GROUP_ARGUMENTS}, *, Tensor? scales=None, "
    "Tensor? x_active_mask=None, Tensor? expert_scales=None, Tensor? elastic_info=None, Tensor? performance_info=None, "
    f'{SHARD_ARGUMENTS}, int quant_mode=0, int global_bs=0, int expert_token_nums_type=1, str comm_alg="", '
    f"{SPECIAL_EXPERT_ARGUMENTS}, int? y_dtype=None, int? x_dtype=None, int? scales_dtype=None) -> {DISPATCH_RESULTS}",
    shapes=lambda **arguments: _enlarge_assist_info(_allocate_dispatch_results(**arguments)),
    only=DISPATCH_VALUES,
    without_effect=["group_tp"],
    like=distribute_dispatch,
)
def distribute_dispatch_v2(**arguments: Any) -> tuple[Tensor, ...]:
    """Do what `distribute_dispatch` does, with a longer third result."""
    return _enlarge_assist_info(distribute_dispatch(**arguments))


def _enlarge_assist_info(results: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
    expand_x, dynamic_scales, rows, *others = results
    assist_info = rows.new_empty(max(rows.shape[0], expand_x.shape[0] * ASSIST_NUMBERS))
    assist_info[: rows.shape[0]] = rows
    return expand_x, dynamic_scales, assist_info, *others


def _combine_shapes(expand_x: Tensor, expert_ids: Tensor, **_: Any) -> Tensor:
    return expand_x.new_empty((expert_ids.shape[0], expand_x.shape[1]))


@fused(
    "npu::npu_moe_distribute_combine(Tensor expand_x, Tensor expert_ids, Tensor expand_idx, Tensor ep_send_counts, "
    f"Tensor expert_scales, {GROUP_ARGUMENTS}, *, Tensor? tp_send_counts=None, Tensor? x_active_mask=None, "
    "Tensor? activation_scale=None, Tensor? weight_scale=None, Tensor? group_list=None, Tensor? expand_scales=None, "
    f"Tensor? shared_expert_x=None, {SHARD_ARGUMENTS}, int global_bs=0, int out_dtype=0, int comm_quant_mode=0, "
    "int group_list_type=0) -> Tensor",
    shapes=_combine_shapes,
    only=GROUP_VALUES,
    # They serve tensor parallelism inside the op and the hierarchical algorithm.
    without_effect=["group_tp", "tp_send_counts", "expand_scales"],
)
def distribute_combine(
    expand_x: Tensor,
    expert_ids: Tensor,
    expand_idx: Tensor,
    ep_send_counts: Tensor,
    expert_scales: Tensor,
    group_ep: str,
    ep_world_size: int,
    ep_rank_id: int,
    moe_expert_num: int,
    x_active_mask: Tensor | None,
    shared_expert_x: Tensor | None,
    global_bs: int,
) -> Tensor:
    """Send the experts' results back the way that dispatch brought the tokens, and sum them by their weights."""
    group = _find_expert_group(group_ep, ep_world_size, ep_rank_id)
    capacity = _count_places(expert_ids, ep_world_size, moe_expert_num, global_bs)
    if len(expand_x) < capacity:
        raise RuntimeError(f"expand_x has {len(expand_x)} rows, but global_bs={global_bs} calls for {capacity}")
    outgoing = plan_outgoing(expert_ids, x_active_mask, moe_expert_num, ep_world_size)
    if not torch.equal(outgoing.rows.int(), expand_idx[: len(outgoing.rows)]):
        raise RuntimeError("Combine must get the expert_ids and x_active_mask of its dispatch, and that one's results")
    totals = ep_send_counts.long()
    incoming_counts = totals.diff(prepend=totals.new_zeros(1)).view(-1, ep_world_size).T
    combined = return_to_tokens(group, expand_x, expert_scales, outgoing, incoming_counts)
    if shared_expert_x is not None:
        combined += shared_expert_x.view(combined.shape)
    return combined


@fused(
    "npu::npu_moe_distribute_combine_v2(Tensor expand_x, Tensor expert_ids, Tensor assist_info_for_combine, "
    f"Tensor ep_send_counts, Tensor expert_scales, {GROUP_ARGUMENTS}, *, Tensor? tp_send_counts=None, "
    "Tensor? x_active_mask=None, Tensor? expand_scales=None, Tensor? shared_expert_x=None, Tensor? elastic_info=None, "
    "Tensor? ori_x=None, Tensor? const_expert_alpha_1=None, Tensor? const_expert_alpha_2=None, "
    f"Tensor? const_expert_v=None, Tensor? performance_info=None, {SHARD_ARGUMENTS}, int global_bs=0, "
    f'int comm_quant_mode=0, str comm_alg="", {SPECIAL_EXPERT_ARGUMENTS}) -> Tensor',
    shapes=_combine_shapes,
    only=GROUP_VALUES,
    without_effect=["group_tp", "tp_send_counts", "expand_scales"],
)
def distribute_combine_v2(
    expand_x: Tensor,
    expert_ids: Tensor,
    assist_info_for_combine: Tensor,
    ep_send_counts: Tensor,
    expert_scales: Tensor,
    group_ep: str,
    ep_world_size: int,
    ep_rank_id: int,
    moe_expert_num: int,
    x_active_mask: Tensor | None,
    shared_expert_x: Tensor | None,
    global_bs: int,
) -> Tensor:
    """Do what `distribute_combine` does, under the second version's name for `expand_idx`."""
    return distribute_combine(
        expand_x,
        expert_ids,
        assist_info_for_combine,
        ep_send_counts,
        expert_scales,
        group_ep,
        ep_world_size,
        ep_rank_id,
        moe_expert_num,
        x_active_mask,
        shared_expert_x,
        global_bs,
    )


@fused(
    "_C_ascend::dispatch_ffn_combine(Tensor x, Tensor[] weight1, Tensor[] weight2, Tensor expert_idx, Tensor[] scale1, "
    "Tensor[] scale2, Tensor[] bias1, Tensor[] bias2, Tensor probs, str group, int max_output_size, Tensor! out, "
    "Tensor! expert_token_nums, Tensor? x_active_mask=None, float swiglu_limit=1000000.0)"
    " -> (Tensor out, Tensor expert_token_nums)",
    shapes=lambda out, expert_token_nums, **_: (out, expert_token_nums),
    empty_if_unused=["scale1", "scale2", "bias1", "bias2"],
)
def dispatch_ffn_combine(
    x: Tensor,
    weight1: Tensors,
    weight2: Tensors,
    expert_idx: Tensor,
    scale1: Tensors,
    scale2: Tensors,
    bias1: Tensors,
    bias2: Tensors,
    probs: Tensor,
    group: str,
    max_output_size: int,
    out: Tensor,
    expert_token_nums: Tensor,
    x_active_mask: Tensor | None,
    swiglu_limit: float,
) -> tuple[Tensor, Tensor]:
    """Run a whole MoE layer across the ranks, in floats or as W8A8 or W4A8.

    As on a card, a rank's experts work on its first `max_output_size` rows, and drop the others.
    """
    ranks = find_group(group)
    first = _gather_experts(weight1, scale1, bias1)
    second = _gather_experts(weight2, scale2, bias2)
    scales = None
    if weight1[0].is_floating_point():
        # vllm-ascend's kernel for floats is given no mask, and doesn't clip.
        x_active_mask = None
        swiglu_limit = 0
    else:
        x, scales = quantize_rows(x)

    outgoing = plan_outgoing(expert_idx, x_active_mask, len(first) * ranks.size(), ranks.size())
    incoming_counts = exchange_counts(ranks, outgoing.counts, {"The hidden size": x.shape[1]})
    rows, scales = send_to_experts(ranks, x, scales, outgoing, incoming_counts)
    counts = incoming_counts.sum(0)
    kept_counts = read_counts(counts.cumsum(0).clamp(max=max_output_size), RUNNING_TOTALS)

    rows = apply_swiglu(first.multiply(rows, scales, kept_counts, torch.float32), swiglu_limit)
    if scales is None:
        rows = rows.to(x.dtype)
    else:
        rows, scales = quantize_rows(rows)
    rows = second.multiply(rows, scales, kept_counts, out.dtype)

    out.copy_(return_to_tokens(ranks, rows, probs, outgoing, incoming_counts))
    expert_token_nums.copy_(counts.view(expert_token_nums.shape))
    return out, expert_token_nums


def _mm_reduce_scatter_shapes(
    input: Tensor, x2: Tensor, world_size: int, output_dtype: torch.dtype | None, **_: Any
) -> Tensor:
    return input.new_empty((input.shape[0] // world_size, x2.shape[1]), dtype=output_dtype)


@fused(
    "npu::npu_mm_reduce_scatter_base(Tensor input, Tensor x2, str hcom, int world_size, *, str reduce_op='sum', "
    "Tensor? bias=None, Tensor? x1_scale=None, Tensor? x2_scale=None, int comm_turn=0, ScalarType? output_dtype=None, "
    "str? comm_mode=None) -> Tensor",
    shapes=_mm_reduce_scatter_shapes,
    only={"comm_mode": [None, "aiv", "ai_cpu"]},  # Which of a card's processors sends.
)
def mm_reduce_scatter(
    input: Tensor,
    x2: Tensor,
    hcom: str,
    world_size: int,
    x1_scale: Tensor | None,
    x2_scale: Tensor | None,
    output_dtype: torch.dtype | None,
) -> Tensor:
    """Multiply two matrices, sum the ranks' products, and return this rank's share of the rows."""
    group = find_group(hcom)
    if world_size != group.size() or len(input) % world_size:
        raise RuntimeError(f"Can't share {len(input)} rows by world_size={world_size} in a group of {group.size()}")
    if input.is_floating_point() and x1_scale is None and x2_scale is None:
        product = input.float() @ x2.float()
    elif input.dtype == torch.int8 and x2_scale is not None and output_dtype is not None:
        product = multiply_quantized(input, x2, x2_scale, None)
        if x1_scale is not None:
            product *= x1_scale.view(-1, 1)
    else:
        raise refuse("npu_mm_reduce_scatter_base", f"input of {input.dtype} and these scales and output_dtype")
    shares = [len(input) // world_size] * world_size
    received = group.exchange_rows(product.to(output_dtype or input.dtype), shares, shares)
    return received.unflatten(0, (world_size, -1)).sum(0)


def _count_places(expert_ids: Tensor, ep_world_size: int, moe_expert_num: int, global_bs: int) -> int:
    """Count the rows that could arrive at a rank, if all tokens chose as many of its experts as they can."""
    token_count, choice_count = expert_ids.shape
    tokens_of_all_ranks: int = global_bs or token_count * ep_world_size
    return tokens_of_all_ranks * min(moe_expert_num // ep_world_size, int(choice_count))


def _find_expert_group(name: str, size: int, rank: int) -> ProcessGroupHCCL:
    group = find_group(name)
    if (rank, size) != (group.rank(), group.size()):
        raise RuntimeError(
            f"ep_rank_id={rank} and ep_world_size={size}, but this is rank {group.rank()} of {group.size()} in {name}"
        )
    return group


def _check_batch(x: Tensor, expert_ids: Tensor, mask: Tensor | None, global_bs: int, rank_count: int) -> None:
    if len(x) != len(expert_ids):
        raise RuntimeError(f"x has {len(x)} tokens, but expert_ids has {len(expert_ids)}")
    if global_bs and (global_bs % rank_count or global_bs < len(x) * rank_count):
        raise RuntimeError(f"global_bs={global_bs} is not {rank_count} ranks times at least these {len(x)} tokens")
    if mask is not None and mask.dim() == 1 and not mask[: int(mask.sum())].all():
        raise RuntimeError("In x_active_mask, all active tokens must come before the others")


def _gather_experts(weight: Tensors, scale: Tensors, bias: Tensors) -> Experts:
    """Keep what the kernel for this type of weight reads. Callers fill the other arguments with empty tensors."""
    if weight[0].is_floating_point():
        return Experts(weight)
    if weight[0].dim() == 3:
        # vllm-ascend flattens a stack's scales.
        scale = [scale[0].view(len(weight[0]), -1)]
    if weight[0].dtype == torch.int8:
        return Experts(weight, scale)
    return Experts(weight, scale, bias)
