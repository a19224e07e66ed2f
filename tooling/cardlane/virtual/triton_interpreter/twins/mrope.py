"""The twin of vllm-ascend's kernel for multimodal rotary embedding, where a position has a time, a row and a column."""

from typing import Any

import torch

from ...capture import Step
from ...storage import CPU
from .registry import Grid, twin, view


@twin("split_qkv_rmsnorm_mrope_kernel", "d77474f849335d51")
def split_normalise_and_rotate(grid: Grid, launch: Any) -> Step | None:
    """Split each row into query, gate, key and value, then normalise and rotate the heads of the query and the key."""
    if not _is_whole_split(grid, launch):
        return None
    tokens = launch.num_tokens
    head_size = launch.head_size
    half = launch.half_rope_dim

    def view_heads(pointer: torch.Tensor, width: int) -> torch.Tensor:
        return view(pointer, (tokens, width // head_size, head_size), (width, head_size, 1))

    widths = [launch.q_size + launch.gate_size, launch.kv_size, launch.kv_size]
    query, key, value = view_heads(launch.in_qkv_ptr, sum(widths)).split([width // head_size for width in widths], 1)
    copies = [(view_heads(launch.out_v_ptr, launch.kv_size), value)]
    if launch.gate_size:
        # Each head of the query is followed by its gate.
        copies.append((view_heads(launch.out_gate_ptr, launch.gate_size), query[:, 1::2]))
        query = query[:, 0::2]
    sources = [query, key]
    targets = [view_heads(launch.out_q_ptr, launch.q_size), view_heads(launch.out_k_ptr, launch.kv_size)]
    weights = [view(pointer, (head_size,), (1,)) for pointer in (launch.q_weight_ptr, launch.k_weight_ptr)]
    biases = []
    if launch.has_bias:
        biases = [view(pointer, (head_size,), (1,)) for pointer in (launch.q_bias_ptr, launch.k_bias_ptr)]
    angles = view(launch.cos_sin_ptr, (3, tokens, 2, half), (tokens * 2 * half, 2 * half, half, 1))
    is_used = _choose_axes(launch)[:, None, None]

    def run() -> None:
        cos, sin = torch.where(is_used, angles, 0).sum(0).float().chunk(2, dim=1)
        for part in range(2):
            heads = sources[part].float()
            mean_square = (heads * heads).sum(-1, keepdim=True) / head_size
            heads = heads * (1 / torch.sqrt(mean_square + launch.eps)) * weights[part]
            if biases:
                heads += biases[part]
            first, second, rest = heads.split([half, half, head_size - 2 * half], dim=-1)
            targets[part].copy_(torch.cat([first * cos - second * sin, second * cos + first * sin, rest], dim=-1))
        for target, source in copies:
            target.copy_(source)

    return run


def _choose_axes(launch: Any) -> torch.Tensor:
    """Tell for the time, the row and the column which frequencies take their angles from that axis."""
    frequencies = torch.arange(launch.half_rope_dim, device=CPU)
    if launch.is_interleaved:
        is_row = (frequencies % 3 == 1) & (frequencies <= 3 * launch.mrope_section_h)
        is_column = (frequencies % 3 == 2) & (frequencies <= 3 * launch.mrope_section_w)
        return torch.stack([~(is_row | is_column), is_row, is_column])
    sizes = frequencies.new_tensor([[launch.mrope_section_t], [launch.mrope_section_h], [launch.mrope_section_w]])
    ends = sizes.cumsum(0)
    return (frequencies >= ends - sizes) & (frequencies < ends)


def _is_whole_split(grid: Grid, launch: Any) -> bool:
    """Tell whether the programs cover each token once, and the sizes that the kernel is given agree with each other."""
    front_count = min(grid[0], launch.front_core_num)
    front_tokens = front_count * launch.num_tokens_each_front_core
    tail_tokens = (grid[0] - front_count) * launch.num_tokens_each_tail_core
    return bool(
        grid[1:] == (1, 1)
        and front_tokens + tail_tokens == launch.num_tokens
        and launch.q_size == launch.num_q_heads * launch.head_size
        and launch.kv_size == launch.num_kv_heads * launch.head_size
        and launch.gate_size in (0, launch.q_size)
        and 2 * launch.half_rope_dim == launch.rope_dim <= launch.head_size
        and bool(launch.IS_PARTIAL_ROPE) == (launch.rope_dim < launch.head_size)
    )
