"""Activations."""

import torch
from torch import Tensor

from .registry import fused


@fused("npu::npu_swiglu(Tensor input, int dim=-1) -> Tensor")
def swiglu(input: Tensor, dim: int) -> Tensor:
    """Multiply the SiLU of the first half by the second half."""
    gate, up = input.chunk(2, dim)
    return torch.nn.functional.silu(gate) * up


@fused("npu::npu_fast_gelu(Tensor input) -> Tensor")
def fast_gelu(input: Tensor) -> Tensor:
    """Approximate GELU with a sigmoid, as the A2 and A3 chips do."""
    wide = input.float()
    return (wide * torch.sigmoid(1.702 * wide)).to(input.dtype)


@fused(
    "npu::npu_clipped_swiglu(Tensor x, *, Tensor? group_index=None, int dim=-1, float alpha=1.702, float limit=7.0, "
    "float bias=1.0, bool interleaved=True) -> Tensor"
)
def clipped_swiglu(x: Tensor, dim: int, alpha: float, limit: float, bias: float, interleaved: bool) -> Tensor:
    """Apply SwiGLU to values that are cut off at a limit."""
    wide = x.float().movedim(dim, -1)
    if interleaved:
        gate, up = wide.unflatten(-1, (-1, 2)).unbind(-1)
    else:
        gate, up = wide.chunk(2, -1)
    gate = gate.clamp(max=limit)
    result = gate * torch.sigmoid(alpha * gate) * (up.clamp(-limit, limit) + bias)
    return result.movedim(-1, dim).to(x.dtype).contiguous()
