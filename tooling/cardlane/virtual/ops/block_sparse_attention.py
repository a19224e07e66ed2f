"""MiniMax-M3's sparse attention, in which each query reads only the blocks of keys that were chosen for it."""

from typing import Any

import torch
from torch import Tensor

from .registry import fused, refuse

_OP = "npu_sparse_attention_score"
# This bounds the memory that the scores of a long prompt take.
_QUERIES_IN_A_PIECE = 128


def _allocate_output(query: Tensor, **_: Any) -> Tensor:
    return query.new_zeros(query.shape)


@fused(
    f"_C_ascend::{_OP}(Tensor query, Tensor key, Tensor value, Tensor select_idx, Tensor block_table, *, "
    "Tensor? select_num_idx=None, Tensor? q_dequant_scale=None, Tensor? k_dequant_scale=None, "
    "Tensor? v_dequant_scale=None, Tensor? actual_seq_lengths=None, Tensor? actual_seq_lengths_kv=None, "
    "str q_input_layout='TND', str kv_input_layout='BNSD', int num_key_value_heads=1, float scale_value=1.0, "
    "int block_size=128, int top_k=16, int inner_precise=0) -> Tensor",
    shapes=_allocate_output,
    without_effect=["inner_precise"],
)
def sparse_attention_score(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    select_idx: Tensor,
    block_table: Tensor,
    select_num_idx: Tensor | None,
    actual_seq_lengths: Tensor | None,
    actual_seq_lengths_kv: Tensor | None,
    num_key_value_heads: int,
    scale_value: float,
    block_size: int,
    top_k: int,
) -> Tensor:
    """Attend to the blocks in `select_idx`, which is [key head, query, choice]. The caches are paged."""
    if actual_seq_lengths is None or actual_seq_lengths_kv is None:
        raise refuse(_OP, "no actual_seq_lengths or no actual_seq_lengths_kv")
    if key.shape[1:3] != (block_size, num_key_value_heads) or select_idx.shape[-1] != top_k:
        raise refuse(_OP, "a block_size, num_key_value_heads or top_k that its tensors don't have")
    choices = select_idx.long()
    if select_num_idx is not None:
        choices = choices.masked_fill(torch.arange(top_k) >= select_num_idx[..., None], -1)
    output = _allocate_output(query)
    start = 0
    lengths = zip(actual_seq_lengths.tolist(), actual_seq_lengths_kv.tolist(), strict=True)
    for request, (query_count, key_count) in enumerate(lengths):
        for first in range(0, query_count, _QUERIES_IN_A_PIECE):
            numbers = torch.arange(first, min(first + _QUERIES_IN_A_PIECE, query_count))
            rows = start + numbers
            blocks = choices[:, rows].unique()
            blocks = blocks[blocks >= 0]
            if key_count == 0 or len(blocks) == 0:
                continue
            counts = _count_reads(choices[:, rows], blocks, key_count - query_count + numbers, block_size)
            pages = block_table[request, blocks].long()
            output[rows] = _attend(query[rows], key[pages], value[pages], counts, scale_value)
        start += query_count
    return output


def _count_reads(choices: Tensor, blocks: Tensor, positions: Tensor, block_size: int) -> Tensor:
    """Return how often each query reads each key of these blocks, as [key head, query, key].

    As on a card, only the query's own block is cut short. A later block is read whole if it was chosen.
    """
    counts = (choices[..., None] == blocks).sum(-2).repeat_interleave(block_size, dim=-1)
    key_positions = (blocks[:, None] * block_size + torch.arange(block_size)).flatten()
    is_own_block = key_positions // block_size == positions[:, None] // block_size
    return counts.masked_fill(is_own_block & (key_positions > positions[:, None]), 0)


def _attend(queries: Tensor, key_pages: Tensor, value_pages: Tensor, counts: Tensor, scale: float) -> Tensor:
    # A page's unused end may hold anything, and zero times NaN is NaN.
    is_unread = (counts.sum(1) == 0).T[..., None]
    keys = key_pages.flatten(0, 1).float()
    values = value_pages.flatten(0, 1).float().masked_fill(is_unread, 0)
    groups = queries.float().unflatten(1, (keys.shape[1], -1))
    counts = counts[:, :, None]
    scores = torch.einsum("qhgd,khd->hqgk", groups, keys) * scale + counts.log()
    weights = scores.masked_fill(counts == 0, -torch.inf).softmax(-1).masked_fill(counts == 0, 0)
    return torch.einsum("hqgk,khd->qhgd", weights, values).flatten(1, 2).to(queries.dtype)
