"""Norms, activations, sampling and layout."""

import torch
from torch import Tensor

from .registry import fused, refuse

ND_FORMAT, FRACTAL_NZ_FORMAT = 2, 29


@fused("npu::npu_rms_norm(Tensor input, Tensor gamma, float epsilon=1e-06) -> (Tensor, Tensor)")
def rms_norm(input: Tensor, gamma: Tensor, epsilon: float) -> tuple[Tensor, Tensor]:
    wide = input.float()
    inverse = torch.rsqrt(wide.square().mean(list(range(-gamma.dim(), 0)), keepdim=True) + epsilon)
    return (wide * inverse * gamma).to(input.dtype), inverse


@fused("npu::npu_add_rms_norm(Tensor x1, Tensor x2, Tensor gamma, float epsilon=1e-06) -> (Tensor, Tensor, Tensor)")
def add_rms_norm(x1: Tensor, x2: Tensor, gamma: Tensor, epsilon: float) -> tuple[Tensor, Tensor, Tensor]:
    total = x1 + x2
    return *rms_norm(total, gamma, epsilon), total


@fused("npu::npu_swiglu(Tensor input, int dim=-1) -> Tensor")
def swiglu(input: Tensor, dim: int) -> Tensor:
    gate, up = input.chunk(2, dim)
    return torch.nn.functional.silu(gate) * up


@fused("npu::npu_top_k_top_p(Tensor logits, Tensor? p=None, Tensor? k=None) -> Tensor")
def top_k_top_p(logits: Tensor, p: Tensor | None, k: Tensor | None) -> Tensor:
    ranked, order = logits.sort(-1, descending=True)
    if k is not None:
        kth_best = ranked.gather(-1, k.long().clamp(1, ranked.shape[-1])[:, None] - 1)
        ranked = ranked.masked_fill(ranked < kth_best, -torch.inf)
    if p is not None:
        shares = ranked.float().softmax(-1)
        share_ahead = shares.cumsum(-1) - shares
        ranked = ranked.masked_fill((share_ahead >= p[:, None]) & (share_ahead > 0), -torch.inf)
    return ranked.scatter(-1, order, ranked)


@fused("atb::_npu_matmul_add_fp32(Tensor x, Tensor weight, Tensor(a!) C) -> ()")
def matmul_add_fp32(x: Tensor, weight: Tensor, C: Tensor) -> None:
    C.add_(x.T.float() @ weight.float())


def npu_format_cast(input: Tensor, acl_format: int, **dtypes: object) -> Tensor:
    """A format is how a card lays values out, and leaves them as they are. The real one is a Python wrapper too."""
    if acl_format not in (ND_FORMAT, FRACTAL_NZ_FORMAT):
        raise refuse("npu_format_cast", f"acl_format={acl_format!r}")
    for name, value in dtypes.items():
        if value is not None:
            raise refuse("npu_format_cast", f"{name}={value!r}")
    return input
