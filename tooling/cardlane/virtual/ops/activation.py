"""Activations."""

import torch
from torch import Tensor

from .registry import fused


@fused("npu::npu_swiglu(Tensor input, int dim=-1) -> Tensor")
def swiglu(input: Tensor, dim: int) -> Tensor:
    gate, up = input.chunk(2, dim)
    return torch.nn.functional.silu(gate) * up
