"""Rotary position embeddings."""

from collections.abc import Sequence

import torch
from torch import Tensor

from .registry import fused, no_results, reject

# "half" pairs each value with the one half a head further, and "interleave" pairs neighbours.
_MODES = ["half", "interleave"]


@fused(
    "npu::npu_rotary_mul(Tensor input, Tensor r1, Tensor r2, str rotary_mode='half', Tensor? rotate=None) -> Tensor",
    only={"rotary_mode": _MODES},
)
def rotary_mul(input: Tensor, r1: Tensor, r2: Tensor, rotary_mode: str) -> Tensor:
    """Rotate each pair of values. `r1` has the cosines and `r2` the sines."""
    wide = input.float()
    if rotary_mode == "half":
        first, second = wide.chunk(2, -1)
        turned = torch.cat((-second, first), -1)
    else:
        turned = torch.stack((-wide[..., 1::2], wide[..., ::2]), -1).flatten(-2)
    return (wide * r1 + turned * r2).to(input.dtype)


@fused("npu::npu_interleave_rope(Tensor x, Tensor cos, Tensor sin) -> Tensor")
def interleave_rope(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    """Move the even values before the odd ones, and rotate the two halves."""
    return rotary_mul(torch.cat((x[..., ::2], x[..., 1::2]), -1), cos, sin, "half")


@fused(
    "_C_ascend::inplace_partial_rotary_mul(Tensor(a!) x, Tensor r1, Tensor r2, str rotary_mode, int[] partial_slice, "
    "bool negate_sin=False) -> ()",
    shapes=no_results,
    only={"rotary_mode": _MODES},
)
def rotate_part(
    x: Tensor, r1: Tensor, r2: Tensor, rotary_mode: str, partial_slice: Sequence[int], negate_sin: bool
) -> None:
    """Rotate a range of each head's values in place."""
    start, end = partial_slice
    if negate_sin:
        r2 = -r2
    x[..., start:end] = rotary_mul(x[..., start:end], r1, r2, rotary_mode)


@fused(
    "npu::npu_mrope(Tensor positions, Tensor query, Tensor key, Tensor cos_sin_cache, int head_size, *, "
    "int[]? mrope_section=None, str? rotary_mode='half', str? cache_mode='default') -> (Tensor, Tensor)",
    only={"rotary_mode": _MODES},
)
def mrope(
    positions: Tensor,
    query: Tensor,
    key: Tensor,
    cos_sin_cache: Tensor,
    head_size: int,
    mrope_section: Sequence[int] | None,
    rotary_mode: str,
) -> tuple[Tensor, ...]:
    """Rotate queries and keys by their positions. With sections, each section has a row of positions of its own."""
    width = cos_sin_cache.shape[-1]
    angles = cos_sin_cache[positions.long()].unflatten(-1, (2, width // 2))
    if positions.dim() == 2:
        if mrope_section is None or sum(mrope_section) != width // 2:
            raise reject("npu_mrope", f"mrope_section must add up to {width // 2}, but it is {mrope_section}")
        sections = angles.split(list(mrope_section), -1)
        angles = torch.cat([section[row] for row, section in enumerate(sections)], -1)
    if rotary_mode == "half":
        angles = torch.cat((angles, angles), -1)
    else:
        angles = angles.repeat_interleave(2, -1)
    cos, sin = angles.chunk(2, 1)
    results = []
    for tensor in (query, key):
        heads = tensor.unflatten(-1, (-1, head_size))
        rotated = rotary_mul(heads[..., :width], cos, sin, rotary_mode)
        results.append(torch.cat((rotated, heads[..., width:]), -1).flatten(1))
    return tuple(results)
