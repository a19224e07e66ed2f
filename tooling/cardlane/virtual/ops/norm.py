"""Norms."""

import torch
from torch import Tensor

from .registry import fused


@fused("npu::npu_rms_norm(Tensor input, Tensor gamma, float epsilon=1e-06) -> (Tensor, Tensor)")
def rms_norm(input: Tensor, gamma: Tensor, epsilon: float) -> tuple[Tensor, Tensor]:
    wide = input.float()
    inverse = torch.rsqrt(wide.square().mean(list(range(-gamma.dim(), 0)), keepdim=True) + epsilon)
    return (wide * inverse * gamma).to(input.dtype), inverse


@fused("npu::npu_add_rms_norm(Tensor x1, Tensor x2, Tensor gamma, float epsilon=1e-06) -> (Tensor, Tensor, Tensor)")
def add_rms_norm(x1: Tensor, x2: Tensor, gamma: Tensor, epsilon: float) -> tuple[Tensor, Tensor, Tensor]:
    total = x1 + x2
    return *rms_norm(total, gamma, epsilon), total


@fused(
    "_C_ascend::npu_add_rms_norm_bias(Tensor x1, Tensor x2, Tensor gamma, Tensor? beta=None, float epsilon=1e-6)"
    " -> (Tensor y, Tensor rstd, Tensor x)"
)
def add_rms_norm_bias(x1: Tensor, x2: Tensor, gamma: Tensor, beta: Tensor | None, epsilon: float) -> tuple[Tensor, ...]:
    normed, inverse, total = add_rms_norm(x1, x2, gamma, epsilon)
    return normed if beta is None else normed + beta, inverse, total
