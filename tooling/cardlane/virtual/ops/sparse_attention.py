"""DeepSeek's sparse attention: an indexer chooses some keys for each query, and attention reads only those."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from .attention_core import CAUSAL, QUERIES_IN_A_PIECE, Memory, Request, Window, attend
from .attention_inputs import CAUSAL_FROM_END, DEFAULT_MASK
from .registry import fused, reject

# This fills a query's row of indices after its last chosen key.
NO_KEY = -1

_WINDOWS = {DEFAULT_MASK: Window(), CAUSAL_FROM_END: CAUSAL}
_NO_LIMITS = "int pre_tokens=9223372036854775807, int next_tokens=9223372036854775807"
_INDEXER = (
    "npu_lightning_indexer(Tensor query, Tensor key, Tensor weights, *, Tensor? actual_seq_lengths_query=None, "
    "Tensor? actual_seq_lengths_key=None, Tensor? block_table=None, str layout_query='BSND', str layout_key='BSND', "
    f"int sparse_count=2048, int sparse_mode=3, {_NO_LIMITS}, bool return_value=False)"
)
_INDEXER_VALUES: dict[str, Sequence[object]] = {
    "layout_query": ["TND"],
    "layout_key": ["PA_BSND"],
    "sparse_mode": list(_WINDOWS),
}


def _split_requests(
    op: str, query: Tensor, query_totals: Tensor | None, key_counts: Tensor | None, block_table: Tensor | None
) -> Iterator[tuple[Request, Tensor]]:
    """Yield each request that has queries and keys, with its row of the block table."""
    if query_totals is None or key_counts is None or block_table is None:
        raise reject(op, "these layouts need the lengths of queries and keys, and a block_table")
    spans = itertools.pairwise([0, *query_totals.clamp(max=len(query)).tolist()])
    for index, ((start, end), key_count) in enumerate(zip(spans, key_counts.tolist(), strict=False)):
        if end > start and key_count > 0:
            yield Request(start, end - start, 0, key_count), block_table[index : index + 1]


def _allocate_indices(query: Tensor, key: Tensor, sparse_count: int, **_: Any) -> tuple[Tensor, Tensor]:
    return query.new_full((len(query), key.shape[2], sparse_count), NO_KEY, dtype=torch.int32), query.new_empty(0)


@fused(f"npu::{_INDEXER} -> (Tensor, Tensor)", shapes=_allocate_indices, only=_INDEXER_VALUES)
@fused(
    f"_C_ascend::{_INDEXER} -> (Tensor sparse_indices, Tensor sparse_values)",
    shapes=_allocate_indices,
    only=_INDEXER_VALUES,
)
def choose_keys(
    query: Tensor,
    key: Tensor,
    weights: Tensor,
    actual_seq_lengths_query: Tensor | None,
    actual_seq_lengths_key: Tensor | None,
    block_table: Tensor | None,
    sparse_count: int,
    sparse_mode: int,
) -> tuple[Tensor, Tensor]:
    """Return each query's best keys, best first. A key's score is the weighted sum over heads of ReLU(query · key)."""
    name = "npu_lightning_indexer"
    if key.shape[2] != 1:
        raise reject(name, f"key must have one head, but it has {key.shape[2]}")
    indices, no_values = _allocate_indices(query, key, sparse_count)
    for request, blocks in _split_requests(name, query, actual_seq_lengths_query, actual_seq_lengths_key, block_table):
        used_blocks = blocks[0, : -(-request.key_count // key.shape[1])]
        keys = key.index_select(0, used_blocks).flatten(0, 2)[: request.key_count].float()
        end = request.query_start + request.query_count
        for rows in torch.arange(request.query_start, end).split(QUERIES_IN_A_PIECE):
            scores = (weights[rows].float()[:, None] @ (query[rows].float() @ keys.T).relu_())[:, 0]
            if sparse_mode == CAUSAL_FROM_END:
                positions = rows + len(keys) - end
                scores.masked_fill_(torch.arange(len(keys)) > positions[:, None], -torch.inf)
            best, places = scores.topk(min(sparse_count, len(keys)))
            indices[rows, 0, : places.shape[1]] = places.masked_fill(best.isneginf(), NO_KEY).int()
    return indices, no_values


def _allocate_output(query: Tensor, **_: Any) -> tuple[Tensor, Tensor, Tensor]:
    no_statistics = [query.new_empty(0, dtype=torch.float32) for _ in range(2)]
    return query.new_zeros(query.shape), no_statistics[0], no_statistics[1]


@fused(
    "_C_ascend::npu_sparse_flash_attention(Tensor query, Tensor key, Tensor value, Tensor sparse_indices, "
    "float scale_value, *, Tensor? block_table=None, Tensor? actual_seq_lengths_query=None, "
    "Tensor? actual_seq_lengths_kv=None, Tensor? query_rope=None, Tensor? key_rope=None, int sparse_block_size=1, "
    f"str layout_query='BSND', str layout_kv='BSND', int sparse_mode=3, {_NO_LIMITS}, int attention_mode=2, "
    "bool return_softmax_lse=False) -> (Tensor attention_out, Tensor softmax_max, Tensor softmax_sum)",
    shapes=_allocate_output,
    only={"layout_query": ["TND"], "layout_kv": ["PA_BSND"], "sparse_mode": list(_WINDOWS)},
)
def attend_to_chosen_keys(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    sparse_indices: Tensor,
    scale_value: float,
    block_table: Tensor | None,
    actual_seq_lengths_query: Tensor | None,
    actual_seq_lengths_kv: Tensor | None,
    query_rope: Tensor | None,
    key_rope: Tensor | None,
    sparse_mode: int,
) -> tuple[Tensor, Tensor, Tensor]:
    """Attend to the keys that each query's row of `sparse_indices` names."""
    name = "npu_sparse_flash_attention"
    if key.shape[2] != 1 or query_rope is None or key_rope is None:
        raise reject(name, "key must have one head, and query_rope and key_rope are required")
    results = _allocate_output(query)
    query = torch.cat((query, query_rope), -1)
    for request, blocks in _split_requests(name, query, actual_seq_lengths_query, actual_seq_lengths_kv, block_table):
        rows = slice(request.query_start, request.query_start + request.query_count)
        chosen = sparse_indices[rows, 0].long()
        # One more column takes the indices that name no key.
        chosen = chosen.where((chosen >= 0) & (chosen < request.key_count), request.key_count)
        hidden = torch.ones(len(chosen), request.key_count + 1, dtype=torch.bool).scatter_(1, chosen, False)
        memory = Memory(key, value, key_rope, blocks)
        alone = [request._replace(query_start=0)]
        results[0][rows] = attend(query[rows], memory, alone, scale_value, _WINDOWS[sparse_mode], hidden[None])[0]
    return results
