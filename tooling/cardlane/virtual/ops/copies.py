"""Ops that only move values: scatters, and copies between the host and the device."""

import ctypes

from torch import Tensor

from .registry import fused, no_results, reject

# To the device, to the host, and inside the device. All three are the same memory here.
_DIRECTIONS = [0, 1, 2]


@fused(
    "npu::npu_scatter_nd_update_(Tensor(a!) input, Tensor indices, Tensor updates) -> Tensor(a!)",
    shapes=lambda input, **_: input,
)
def scatter_update(input: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
    """Write each update at the place that its row of indices names. A negative index marks padding."""
    depth = indices.shape[-1]
    places = indices.reshape(-1, depth).long()
    is_real = (places >= 0).all(-1)
    input[places[is_real].unbind(-1)] = updates.reshape(-1, *input.shape[depth:])[: len(places)][is_real]
    return input


@fused("_C_ascend::npu_scatter_nd_update_sk(Tensor(a!) var, Tensor indices, Tensor update) -> ()", shapes=no_results)
@fused("_C_ascend::npu_scatter_nd_update_v2(Tensor(a!) var, Tensor indices, Tensor update) -> ()", shapes=no_results)
def scatter_update_v2(var: Tensor, indices: Tensor, update: Tensor) -> None:
    """Scatter as the vendor's op does."""
    scatter_update(var, indices, update)


@fused(
    "_C_ascend::swap_blocks_batch(Tensor x, Tensor y, Tensor z, int direction, bool prefer_small_async=False) -> ()",
    shapes=no_results,
    only={"direction": _DIRECTIONS},
    without_effect=["prefer_small_async"],
    on_host=["x", "y", "z"],
)
def copy_blocks(x: Tensor, y: Tensor, z: Tensor) -> None:
    """Copy `z` bytes from each address in `x` to the address in `y`."""
    if not len(x) == len(y) == len(z):
        raise reject("swap_blocks_batch", f"there are {len(x)} sources, {len(y)} targets and {len(z)} sizes")
    for source, target, size in zip(x.tolist(), y.tolist(), z.tolist(), strict=True):
        ctypes.memmove(target, source, size)
