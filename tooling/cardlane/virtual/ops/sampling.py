"""Filters for the logits from which a token is sampled."""

import torch
from torch import Tensor

from .registry import fused


@fused("npu::npu_top_k_top_p(Tensor logits, Tensor? p=None, Tensor? k=None) -> Tensor")
def top_k_top_p(logits: Tensor, p: Tensor | None, k: Tensor | None) -> Tensor:
    """Set to minus infinity each logit outside the best `k`, and then each outside the best share `p`."""
    ranked, order = logits.sort(-1, descending=True)
    if k is not None:
        kth_best = ranked.gather(-1, k.long().clamp(1, ranked.shape[-1])[:, None] - 1)
        ranked = ranked.masked_fill(ranked < kth_best, -torch.inf)
    if p is not None:
        shares = ranked.float().softmax(-1)
        share_ahead = shares.cumsum(-1) - shares
        ranked = ranked.masked_fill((share_ahead >= p[:, None]) & (share_ahead > 0), -torch.inf)
    return ranked.scatter(-1, order, ranked)
