"""Twins of vllm-ascend's kernels for rotary position embedding."""

from typing import Any

import torch

from ...capture import Step
from .registry import Grid, twin, view


@twin("_triton_rope", "ad347a8b659415d9", "1410226a3d780c32")
def rotate_query_and_key(grid: Grid, launch: Any) -> Step | None:
    """Rotate the heads of the query and the key in place."""
    parts = [(launch.q_ptr, launch.q_row_stride, launch.n_qh), (launch.k_ptr, launch.k_row_stride, launch.n_kh)]
    if launch.BLOCK_SIZE_HEAD < 1:
        return None
    return _prepare_rotation(grid, launch, parts)


@twin("_triton_rope_siso", "25f24e271113931a", "59d93101ac4374df")
def rotate_one_tensor(grid: Grid, launch: Any) -> Step | None:
    """Rotate the heads of one tensor in place."""
    if launch.pad_n_h < launch.n_h:
        return None
    return _prepare_rotation(grid, launch, [(launch.qk_ptr, launch.qk_row_stride, launch.n_h)])


@twin("split_qkv_rmsnorm_rope_kernel", "fb6a22c88313b8dd")
def split_normalise_and_rotate(grid: Grid, launch: Any) -> Step | None:
    """Split each row into query, key and value, then normalise and rotate the heads of the first two."""
    if not _is_whole_split(grid, launch):
        return None
    tokens = launch.batch_size
    head_size = launch.HEAD_DIM
    half = launch.HALF_ROPE_DIM
    widths = [launch.q_hidden_size, launch.kv_hidden_size, launch.kv_hidden_size]
    sources = view(launch.input_gm_ptr, (tokens, sum(widths)), (sum(widths), 1)).split(widths, dim=1)
    pointers = (launch.q_gm_ptr, launch.k_gm_ptr, launch.v_gm_ptr)
    targets = [view(pointer, (tokens, width), (width, 1)) for pointer, width in zip(pointers, widths, strict=True)]
    weights = [view(pointer, (head_size,), (1,)) for pointer in (launch.q_weight_ptr, launch.k_weight_ptr)]
    biases = []
    if launch.BIAS:
        biases = [view(pointer, (head_size,), (1,)) for pointer in (launch.q_bias_ptr, launch.k_bias_ptr)]
    positions = view(launch.positions_gm_ptr, (tokens,), (1,))
    table = _view_table(launch.cos_sin_cache_gm_ptr, 2 * half, 2 * half)

    def run() -> None:
        cos, sin = table.index_select(0, positions).bfloat16()[:, None].chunk(2, dim=-1)
        for part in range(2):
            heads = sources[part].unflatten(1, (-1, head_size)).float()
            mean_square = (heads * heads).sum(-1, keepdim=True) / head_size
            heads = heads * (1 / torch.sqrt(mean_square + launch.eps)) * weights[part]
            if biases:
                heads += biases[part]
            # The kernel rotates in bfloat16, whatever its input is.
            heads = heads.bfloat16()
            _rotate(heads[..., :half], heads[..., half : 2 * half], cos, sin)
            targets[part].copy_(heads.flatten(1))
        targets[2].copy_(sources[2])

    return run


def _is_whole_split(grid: Grid, launch: Any) -> bool:
    """Tell whether the sizes, which the kernel is given several times over, agree with each other."""
    head_count = launch.q_head_num + launch.kv_head_num
    return bool(
        grid == (launch.num_vectorcore, 1, 1)
        and launch.q_hidden_size == launch.q_head_num * launch.HEAD_DIM
        and launch.kv_hidden_size == launch.kv_head_num * launch.HEAD_DIM
        and launch.total_hidden_size == launch.q_hidden_size + 2 * launch.kv_hidden_size
        and launch.qk_head_num_sum == head_count
        and launch.qk_head_nums_per_iter_per_vec == launch.batch_size_per_iter_per_vec * head_count
        and min(launch.batch_size_per_iter_per_vec, launch.v_batch_size_per_iter_per_vec) > 0
        and 2 * launch.HALF_ROPE_DIM == launch.ROPE_DIM <= launch.HEAD_DIM
        and bool(launch.IS_PARTIAL_ROPE) == (launch.ROPE_DIM < launch.HEAD_DIM)
    )


def _prepare_rotation(grid: Grid, launch: Any, parts: list[tuple[torch.Tensor, int, int]]) -> Step | None:
    """Prepare the rotation of tensors that are each given by an address, a row stride and a number of heads."""
    tokens = launch.num_tokens
    half = launch.rope_dim // 2
    if grid[0] < 1 or grid[1:] != (1, 1) or launch.rope_dim > min(launch.pad_rope_dim, launch.hd):
        return None
    pairs = []
    for pointer, row_stride, head_count in parts:
        if row_stride < head_count * launch.hd:
            return None
        heads = view(pointer, (tokens, head_count, 2 * half), (row_stride, launch.hd, 1))
        if launch.IS_NEOX_STYLE:
            pairs.append((heads[..., :half], heads[..., half:]))
        else:
            pairs.append((heads[..., 0::2], heads[..., 1::2]))

    if launch.USE_COS_SIN:
        # With padding, the versions of the kernel look for the sines in different places.
        if launch.pad_rope_dim != launch.rope_dim:
            return None
        positions = view(launch.pos_ptr, (tokens,), (1,))
        table = _view_table(launch.cos_sin_ptr, 2 * half, launch.cos_sin_row_stride)
    else:
        given_cos = view(launch.cos_ptr, (tokens, 1, half), (launch.cos_row_stride, 0, 1))
        given_sin = view(launch.sin_ptr, (tokens, 1, half), (launch.sin_row_stride, 0, 1))

    def run() -> None:
        if launch.USE_COS_SIN:
            cos, sin = table.index_select(0, positions).float()[:, None].chunk(2, dim=-1)
        else:
            cos = given_cos.float()
            sin = given_sin.float()
        for first, second in pairs:
            _rotate(first, second, cos, sin)

    return run


def _view_table(pointer: torch.Tensor, width: int, row_stride: int) -> torch.Tensor:
    """Return all the rows that fit between a tensor's address and the end of its storage."""
    room = pointer.untyped_storage().nbytes() // pointer.element_size() - pointer.storage_offset()
    return view(pointer, ((room - width) // max(row_stride, 1) + 1, width), (row_stride, 1))


def _rotate(first: torch.Tensor, second: torch.Tensor, cos: torch.Tensor, sin: torch.Tensor) -> None:
    new_first = first * cos - second * sin
    new_second = second * cos + first * sin
    first.copy_(new_first)
    second.copy_(new_second)
