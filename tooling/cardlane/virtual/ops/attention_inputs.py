"""Read the layouts, lengths and masks of the vendor's attention ops, and reject those that CANN rejects.

The rules are those of the tiling checks in the vendor's ops-transformer, under attention/fused_infer_attention_score.
"""

import itertools
from collections.abc import Sequence

import torch
from torch import Tensor

from .attention_core import CAUSAL, Request, Window
from .registry import refuse, reject

# The values of `sparse_mode`.
DEFAULT_MASK = 0
FULL_MASK = 1
CAUSAL_FROM_START = 2
CAUSAL_FROM_END = 3
BAND = 4

COMPRESSED_MASK_SHAPE = (2048, 2048)
_TRIANGLE_CORNER = torch.ones(16, 16, dtype=torch.bool, device="cpu").triu(1)


def to_tokens(tensor: Tensor, layout: str, heads: int) -> Tensor:
    """Return a tensor of this layout as [token, head, width]."""
    if layout == "TND":
        return tensor
    if layout == "BSH":
        return tensor.flatten(0, 1).unflatten(-1, (heads, -1))
    if layout == "BNSD":
        tensor = tensor.transpose(1, 2)
    return tensor.flatten(0, 1)


def from_tokens(tensor: Tensor, layout: str, batch: int) -> Tensor:
    """Return a [token, head, width] tensor in this layout."""
    axes = "TND"
    if "B" in layout:
        tensor = tensor.unflatten(0, (batch, -1))
        axes = "BSND"
    if layout == "BSH":
        return tensor.flatten(2)
    return tensor.permute([axes.index(axis) for axis in layout]).contiguous()


def to_blocks(cache: Tensor, heads: int) -> Tensor:
    """Return a view of a paged cache as [block, token, head, width]. In the NZ format, the width is two dimensions."""
    if cache.dim() == 3:
        return cache.unflatten(-1, (heads, -1))
    return cache.movedim(-2, 1)


def split_totals(op: str, name: str, totals: Sequence[int] | None, tokens: int) -> list[tuple[int, int]]:
    """Return each request's start and count, from running totals that must cover all the tokens."""
    if not totals:
        raise reject(op, f"the TND layout needs {name}")
    spans = [(start, end - start) for start, end in itertools.pairwise([0, *totals])]
    if any(count < 0 for _, count in spans):
        raise reject(op, f"{name} must be running totals, but it is {list(totals)}")
    if totals[-1] != tokens:
        raise reject(op, f"the last element of {name} is {totals[-1]}, but the tensor has {tokens} tokens")
    return spans


def expand_counts(op: str, name: str, counts: Sequence[int] | None, batch: int, limit: int) -> Sequence[int]:
    """Return a count for each request. One count stands for all requests, and no count means the limit."""
    if not counts:
        return [limit] * batch
    if len(counts) == 1:
        counts = [counts[0]] * batch
    if len(counts) < batch:
        raise reject(op, f"{name} has {len(counts)} elements for {batch} requests")
    counts = counts[:batch]
    if min(counts) < 0 or max(counts) > limit:
        raise reject(op, f"each element of {name} must be from 0 to {limit}, but it is {list(counts)}")
    return counts


def split_rows(op: str, name: str, lengths: Sequence[int] | None, tensor: Tensor, layout: str) -> list[tuple[int, int]]:
    """Return each request's start and count among the rows that `to_tokens` gives."""
    if layout == "TND":
        return split_totals(op, name, lengths, len(tensor))
    steps = tensor.shape[layout.index("S")]
    counts = expand_counts(op, name, lengths, len(tensor), steps)
    return [(request * steps, count) for request, count in enumerate(counts)]


def split_pages(
    op: str, name: str, lengths: Sequence[int] | None, block_table: Tensor, block_size: int, batch: int
) -> list[tuple[int, int]]:
    """Return each request's start and count in a paged cache."""
    if not lengths:
        raise reject(op, f"a block_table needs {name}")
    if block_table.dim() != 2 or len(block_table) < batch:
        raise reject(op, f"block_table has the shape {list(block_table.shape)}, but there are {batch} requests")
    return [(0, count) for count in expand_counts(op, name, lengths, batch, block_table.shape[1] * block_size)]


def pair_spans(op: str, queries: Sequence[tuple[int, int]], keys: Sequence[tuple[int, int]]) -> list[Request]:
    """Join each request's queries with its keys."""
    if len(queries) != len(keys):
        raise reject(op, f"there are lengths for {len(queries)} requests' queries, but for {len(keys)} requests' keys")
    return [Request(*query, *key) for query, key in zip(queries, keys, strict=True)]


def choose_window(op: str, sparse_mode: int, mask: Tensor | None, before: int, after: int) -> Window:
    """Return the keys that a sparse mode lets a query see. Only the default and band modes use the two limits."""
    if mask is None:
        if sparse_mode != DEFAULT_MASK:
            raise reject(op, f"sparse_mode={sparse_mode} needs an atten_mask")
        return Window()
    if mask.dtype not in (torch.bool, torch.int8, torch.uint8):
        raise reject(op, f"atten_mask must be bool, int8 or uint8, but it is {mask.dtype}")
    if sparse_mode == DEFAULT_MASK:
        return Window(before, after, ends_together=False)
    if sparse_mode == FULL_MASK:
        return Window()
    _check_compressed_mask(op, sparse_mode, mask)
    if sparse_mode == CAUSAL_FROM_START:
        return Window(after=0, ends_together=False)
    if sparse_mode == CAUSAL_FROM_END:
        return CAUSAL
    return Window(before, after)


def _check_compressed_mask(op: str, sparse_mode: int, mask: Tensor) -> None:
    if mask.shape[-2:] != COMPRESSED_MASK_SHAPE or mask.shape[:-2].numel() != 1:
        raise reject(op, f"sparse_mode={sparse_mode} needs a 2048 x 2048 atten_mask, but it is {list(mask.shape)}")
    if mask.is_meta:
        return
    # A card cuts its tiles out of this mask. Comparing all of it would cost more than a decode step's attention.
    size = len(_TRIANGLE_CORNER)
    if not torch.equal(mask[..., :size, :size].reshape(size, size).bool(), _TRIANGLE_CORNER):
        raise refuse(op, f"sparse_mode={sparse_mode} and an atten_mask that isn't the upper triangle")


def expand_mask(op: str, sparse_mode: int, mask: Tensor | None, layout: str, batch: int, steps: int) -> Tensor | None:
    """Return a mask that lists every pair as [request, query, key], or None where the sparse mode says all."""
    if mask is None or sparse_mode not in (DEFAULT_MASK, FULL_MASK):
        return None
    if layout == "TND":
        raise refuse(op, f"the TND layout, sparse_mode={sparse_mode} and an atten_mask")
    if mask.dim() == 2 and steps == 1:
        mask = mask[:, None]
    return mask.bool().reshape(-1, *mask.shape[-2:]).expand(batch, -1, -1)
