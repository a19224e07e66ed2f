"""Twins of the matrix products that vllm-ascend uses for batch invariance."""

from typing import Any

import torch

from ...capture import Step
from .registry import Grid, twin, view

# float64 needs room, so a tall matrix is multiplied in parts.
_ROWS_AT_ONCE = 1024


@twin("matmul_bias_persistent_kernel", "6a0bc60d3954fb83")
def multiply_and_add_bias(grid: Grid, launch: Any) -> Step | None:
    """Compute `x @ y + bias`."""
    if grid[0] * launch.BLOCK_M < launch.M or grid[1] * launch.BLOCK_N < launch.N or grid[2] != 1:
        return None
    left = view(launch.x_ptr, (launch.M, launch.K), (launch.stride_xm, launch.stride_xk))
    right = view(launch.y_ptr, (launch.K, launch.N), (launch.stride_yk, launch.stride_yn))
    output = view(launch.output_ptr, (launch.M, launch.N), (launch.stride_outm, launch.stride_outn))
    bias = None
    if launch.has_bias:
        bias = view(launch.bias_ptr, (launch.N,), (launch.stride_bias,))
    return lambda: _multiply(left, right, bias, output)


@twin("linear_persistent_kernel", "70c8bcfc21a92da4")
def multiply_by_transposed(grid: Grid, launch: Any) -> Step | None:
    """Compute `a @ b.T`."""
    if grid != (launch.GRID_SIZE, 1, 1) or launch.GRID_SIZE < 1 or launch.a_ptr.dtype != launch.b_ptr.dtype:
        return None
    if launch.NUM_BLOCKS_M * launch.BLOCK_M < launch.M or launch.NUM_BLOCKS_N * launch.BLOCK_N < launch.N:
        return None
    left = view(launch.a_ptr, (launch.M, launch.K), (launch.stride_am, launch.stride_ak))
    right = view(launch.b_ptr, (launch.K, launch.N), (launch.stride_bk, launch.stride_bn))
    output = view(launch.c_ptr, (launch.M, launch.N), (launch.stride_cm, launch.stride_cn))
    return lambda: _multiply(left, right, None, output)


def _multiply(left: torch.Tensor, right: torch.Tensor, bias: torch.Tensor | None, output: torch.Tensor) -> None:
    # In float32 the order of a sum would show, and torch chooses that order by the number of rows.
    right = right.double()
    for rows, target in zip(left.split(_ROWS_AT_ONCE), output.split(_ROWS_AT_ONCE), strict=True):
        product = (rows.double() @ right).float()
        if bias is not None:
            product += bias.float()
        target.copy_(product)
