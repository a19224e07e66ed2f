"""Twins of vllm-ascend's kernels that treat each element alike."""

from typing import Any

from ...capture import Step
from .registry import Grid, twin, view


@twin("muls_add_kernel", "4295a175984a4354")
def scale_and_add(grid: Grid, launch: Any) -> Step | None:
    """Compute `x * scale + y`, as a mixture of experts does to add its shared experts."""
    if grid[0] < 1 or grid[1:] != (1, 1) or launch.n_blocks * launch.BLOCK_SIZE < launch.n_elements:
        return None
    # A float makes the kernel compute in float32. An integer leaves it in the tensors' own type.
    if not isinstance(launch.scale, float):
        return None
    x = view(launch.x_ptr, (launch.n_elements,), (1,))
    y = view(launch.y_ptr, (launch.n_elements,), (1,))
    output = view(launch.output_ptr, (launch.n_elements,), (1,))
    return lambda: output.copy_(x.float() * launch.scale + y)
