"""The LoRA ops of vllm-ascend's compiled extension. Each token has an adapter, or -1 for none.

The schemas are 0.35.0rc1's. In 0.23.0 the expanding ops also return `y`, which no caller reads.
"""

from collections.abc import Iterator

from torch import Tensor

from .registry import fused, no_results


def _products(x: Tensor, weight: Tensor, indices: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
    """For each adapter in use, its tokens' rows and their product with its matrix."""
    for adapter in indices[indices >= 0].unique().tolist():
        rows = (indices[: len(x)] == adapter).nonzero().flatten()
        yield rows, x[rows].float() @ weight[adapter].flatten(end_dim=-2).float().T


@fused(
    "_C_ascend::bgmv_shrink(Tensor x, Tensor weight, Tensor indices, Tensor(a!) y, float scale) -> ()",
    shapes=no_results,
)
def shrink_by_token(x: Tensor, weight: Tensor, indices: Tensor, y: Tensor, scale: float) -> None:
    for rows, product in _products(x, weight, indices):
        y[rows] = (scale * product).to(y.dtype)


@fused(
    "_C_ascend::bgmv_expand(Tensor x, Tensor weight, Tensor indices, Tensor(a!) y, int slice_offset, int slice_size)"
    " -> ()",
    shapes=no_results,
)
def expand_by_token(x: Tensor, weight: Tensor, indices: Tensor, y: Tensor, slice_offset: int, slice_size: int) -> None:
    columns = y[:, slice_offset : slice_offset + slice_size]
    for rows, product in _products(x, weight, indices):
        columns[rows] = (columns[rows] + product).to(y.dtype)


@fused(
    "_C_ascend::sgmv_shrink(Tensor x, Tensor weight, Tensor lora_indices, Tensor seq_len, Tensor(a!) y, float scale)"
    " -> ()",
    shapes=no_results,
)
def shrink_by_run(x: Tensor, weight: Tensor, lora_indices: Tensor, seq_len: Tensor, y: Tensor, scale: float) -> None:
    shrink_by_token(x, weight, lora_indices.repeat_interleave(seq_len), y, scale)


@fused(
    "_C_ascend::sgmv_expand(Tensor x, Tensor weight, Tensor lora_indices, Tensor seq_len, Tensor(a!) y, "
    "int slice_offset, int slice_size) -> ()",
    shapes=no_results,
)
def expand_by_run(
    x: Tensor, weight: Tensor, lora_indices: Tensor, seq_len: Tensor, y: Tensor, slice_offset: int, slice_size: int
) -> None:
    expand_by_token(x, weight, lora_indices.repeat_interleave(seq_len), y, slice_offset, slice_size)
