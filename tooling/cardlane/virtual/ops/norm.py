"""Root-mean-square norms. Most also return the inverse of the root, which a backward pass would read."""

from typing import Any

import torch
from torch import Tensor

from .registry import fused


@fused("npu::npu_rms_norm(Tensor input, Tensor gamma, float epsilon=1e-06) -> (Tensor, Tensor)")
def rms_norm(input: Tensor, gamma: Tensor, epsilon: float) -> tuple[Tensor, Tensor]:
    """Normalise over the dimensions that `gamma` has, and scale by it."""
    wide = input.float()
    inverse = wide.square().mean(list(range(-gamma.dim(), 0)), keepdim=True).add_(epsilon).rsqrt_()
    return (wide * inverse * gamma).to(input.dtype), inverse


def _add_rms_norm_shapes(x1: Tensor, gamma: Tensor, **_: Any) -> tuple[Tensor, Tensor, Tensor]:
    """Take the sizes from `x1` alone, as the vendor does.

    Adding `x2` would tell torch.compile that the two have equal sizes, and so make a dynamic size a constant.
    """
    inverse_shape = [*x1.shape[: x1.dim() - gamma.dim()], *[1] * gamma.dim()]
    inverse = x1.new_empty(inverse_shape, dtype=torch.float32)
    return x1.new_empty(x1.shape), inverse, x1.new_empty(x1.shape)


@fused(
    "npu::npu_add_rms_norm(Tensor x1, Tensor x2, Tensor gamma, float epsilon=1e-06) -> (Tensor, Tensor, Tensor)",
    shapes=_add_rms_norm_shapes,
)
def add_rms_norm(x1: Tensor, x2: Tensor, gamma: Tensor, epsilon: float) -> tuple[Tensor, Tensor, Tensor]:
    """Normalise the sum of two tensors, and return that sum too."""
    total = x1 + x2
    return *rms_norm(total, gamma, epsilon), total


@fused(
    "_C_ascend::npu_add_rms_norm_bias(Tensor x1, Tensor x2, Tensor gamma, Tensor? beta=None, float epsilon=1e-6)"
    " -> (Tensor y, Tensor rstd, Tensor x)",
    shapes=_add_rms_norm_shapes,
)
def add_rms_norm_bias(x1: Tensor, x2: Tensor, gamma: Tensor, beta: Tensor | None, epsilon: float) -> tuple[Tensor, ...]:
    """Normalise the sum of two tensors and add a bias."""
    normed, inverse, total = add_rms_norm(x1, x2, gamma, epsilon)
    if beta is not None:
        normed = normed + beta
    return normed, inverse, total


@fused("_C_ascend::npu_gemma_rms_norm(Tensor x, Tensor gamma, float epsilon=1e-6) -> (Tensor y, Tensor rstd)")
def gemma_rms_norm(x: Tensor, gamma: Tensor, epsilon: float) -> tuple[Tensor, Tensor]:
    """Normalise, and scale by one plus `gamma`."""
    return rms_norm(x, 1 + gamma.float(), epsilon)


@fused("_C_ascend::npu_rms_norm_cast(Tensor x, Tensor gamma, float epsilon=1e-6) -> (Tensor y, Tensor y_fp32)")
def rms_norm_cast(x: Tensor, gamma: Tensor, epsilon: float) -> tuple[Tensor, Tensor]:
    """Normalise, and return the rounded result in float32 too."""
    normed = rms_norm(x, gamma, epsilon)[0]
    return normed, normed.to(torch.float32, copy=True)
