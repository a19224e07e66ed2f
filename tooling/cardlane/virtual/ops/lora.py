"""The LoRA ops of vllm-ascend's compiled extension. Each token has an adapter, or -1 for none."""

from collections.abc import Iterator

import torch
from torch import Tensor

from .registry import fused, no_results


def _products(x: Tensor, weight: Tensor, indices: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
    """Yield, for each adapter in use, its tokens' rows and their product with its matrix."""
    for adapter in indices[indices >= 0].unique().tolist():
        rows = (indices[: len(x)] == adapter).nonzero().flatten()
        yield rows, x[rows].float() @ weight[adapter].flatten(end_dim=-2).float().T


@fused(
    "_C_ascend::bgmv_shrink(Tensor x, Tensor weight, Tensor indices, Tensor(a!) y, float scale) -> ()",
    shapes=no_results,
)
def shrink_by_token(x: Tensor, weight: Tensor, indices: Tensor, y: Tensor, scale: float) -> None:
    """Write each token's scaled product with its adapter into `y`."""
    for rows, product in _products(x, weight, indices):
        y[rows] = (scale * product).to(y.dtype)


@fused(
    "_C_ascend::bgmv_expand(Tensor x, Tensor weight, Tensor indices, Tensor(a!) y, int slice_offset, int slice_size)"
    " -> Tensor",
    shapes=lambda y, **_: torch.empty_like(y),
)
def expand_by_token(
    x: Tensor, weight: Tensor, indices: Tensor, y: Tensor, slice_offset: int, slice_size: int
) -> Tensor:
    """Add each token's product with its adapter to a slice of `y`. Some releases also return `y`."""
    columns = y[:, slice_offset : slice_offset + slice_size]
    for rows, product in _products(x, weight, indices):
        columns[rows] = (columns[rows] + product).to(y.dtype)
    return y


@fused(
    "_C_ascend::sgmv_shrink(Tensor x, Tensor weight, Tensor lora_indices, Tensor seq_len, Tensor(a!) y, float scale)"
    " -> ()",
    shapes=no_results,
)
def shrink_by_run(x: Tensor, weight: Tensor, lora_indices: Tensor, seq_len: Tensor, y: Tensor, scale: float) -> None:
    """Shrink for runs of tokens that share an adapter."""
    shrink_by_token(x, weight, lora_indices.repeat_interleave(seq_len), y, scale)


@fused(
    "_C_ascend::sgmv_expand(Tensor x, Tensor weight, Tensor lora_indices, Tensor seq_len, Tensor(a!) y, "
    "int slice_offset, int slice_size) -> Tensor",
    shapes=lambda y, **_: torch.empty_like(y),
)
def expand_by_run(
    x: Tensor, weight: Tensor, lora_indices: Tensor, seq_len: Tensor, y: Tensor, slice_offset: int, slice_size: int
) -> Tensor:
    """Expand for runs of tokens that share an adapter."""
    return expand_by_token(x, weight, lora_indices.repeat_interleave(seq_len), y, slice_offset, slice_size)
