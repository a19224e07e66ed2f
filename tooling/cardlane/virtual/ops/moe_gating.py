"""Ops that choose each token's experts."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .registry import fused

# The values of norm_type.
SOFTMAX = 0
SIGMOID = 1
# The values of group_select_mode.
BEST_EXPERT = 0
BEST_TWO_EXPERTS = 1

GATING_VALUES: dict[str, Sequence[object]] = {
    "group_select_mode": [BEST_EXPERT, BEST_TWO_EXPERTS],
    "renorm": [0, 1],
    "norm_type": [SOFTMAX, SIGMOID],
    "out_flag": [False, True],
}


def _gating_shapes(x: Tensor, k: int, **_: Any) -> tuple[Tensor, ...]:
    chosen = (*x.shape[:-1], k)
    return x.new_empty(chosen), x.new_empty(chosen, dtype=torch.int32), x.new_empty(x.shape, dtype=torch.float32)


@fused(
    "npu::npu_moe_gating_top_k(Tensor x, int k, *, Tensor? bias=None, Tensor? input_ids=None, Tensor? tid2eid=None, "
    "int k_group=1, int group_count=1, int group_select_mode=0, int renorm=0, int norm_type=0, bool out_flag=False, "
    "float routed_scaling_factor=1.0, float eps=1e-20) -> (Tensor, Tensor, Tensor)",
    shapes=_gating_shapes,
    only=GATING_VALUES,
)
def gating_top_k(
    x: Tensor,
    k: int,
    bias: Tensor | None,
    k_group: int,
    group_count: int,
    group_select_mode: int,
    renorm: int,
    norm_type: int,
    routed_scaling_factor: float,
    eps: float,
) -> tuple[Tensor, ...]:
    """Return the chosen experts' weights, their numbers, and all scores. The bias sways only the choice."""
    expert_count = x.shape[-1]
    if not 1 <= k_group <= group_count or expert_count % group_count:
        raise RuntimeError(f"Can't choose k_group={k_group} of group_count={group_count} in {expert_count} experts")
    _require_enough_experts(k, expert_count // group_count * k_group)
    if norm_type == SOFTMAX:
        scores = x.softmax(-1, dtype=torch.float32)
    else:
        scores = x.float().sigmoid()
    merits = scores
    if bias is not None:
        merits = scores + bias
    if k_group < group_count:
        merits = _keep_best_groups(merits, k_group, group_count, group_select_mode)
    experts = _find_best(merits, k)
    weights = scores.gather(-1, experts)
    if renorm or norm_type == SIGMOID:
        weights /= weights.sum(-1, keepdim=True) + eps
    return (weights * routed_scaling_factor).to(x.dtype), experts.int(), scores


@fused(
    "_C_ascend::moe_gating_top_k(Tensor x, int k, int k_group, int group_count, int group_select_mode, int renorm, "
    "int norm_type, bool out_flag, float routed_scaling_factor, float eps, Tensor? bias_opt=None)"
    " -> (Tensor y, Tensor expert_idx, Tensor out)",
    shapes=_gating_shapes,
    only=GATING_VALUES,
)
def extension_gating_top_k(
    x: Tensor,
    k: int,
    bias_opt: Tensor | None,
    k_group: int,
    group_count: int,
    group_select_mode: int,
    renorm: int,
    norm_type: int,
    routed_scaling_factor: float,
    eps: float,
) -> tuple[Tensor, ...]:
    """Do what `gating_top_k` does, under vllm-ascend's names for the arguments."""
    return gating_top_k(
        x, k, bias_opt, k_group, group_count, group_select_mode, renorm, norm_type, routed_scaling_factor, eps
    )


@fused("npu::npu_moe_gating_top_k_softmax(Tensor x, Tensor? finished=None, int k=1) -> (Tensor, Tensor, Tensor)")
def gating_top_k_softmax(x: Tensor, k: int) -> tuple[Tensor, ...]:
    """Return the chosen experts' weights, their numbers, and each choice's place if all first choices come first."""
    _require_enough_experts(k, x.shape[-1])
    scores = x.softmax(-1, dtype=torch.float32)
    experts = _find_best(scores, k)
    places = torch.arange(experts.numel(), dtype=torch.int32, device=x.device).view(k, -1).T
    return scores.gather(-1, experts).to(x.dtype), experts.int(), places.contiguous().view(experts.shape)


def _require_enough_experts(k: int, candidates: int) -> None:
    if not 1 <= k <= candidates:
        raise RuntimeError(f"Can't choose k={k} of {candidates} experts")


def _find_best(merits: Tensor, count: int) -> Tensor:
    """Return the indices of the largest values. Of equal values the first wins, which `topk` doesn't promise."""
    return merits.argsort(dim=-1, descending=True, stable=True)[..., :count]


def _keep_best_groups(merits: Tensor, k_group: int, group_count: int, group_select_mode: int) -> Tensor:
    groups = merits.unflatten(-1, (group_count, -1))
    if group_select_mode == BEST_EXPERT:
        group_merits = groups.amax(-1)
    else:
        group_merits = groups.topk(2).values.sum(-1)
    penalties = torch.full_like(group_merits, -torch.inf).scatter_(-1, _find_best(group_merits, k_group), 0.0)
    return (groups + penalties.unsqueeze(-1)).flatten(-2)
