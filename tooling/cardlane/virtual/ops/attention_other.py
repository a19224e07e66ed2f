"""The attention ops beside fused infer attention: for encoders, for very wide heads, and ATB's paged decode."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from . import attention_inputs as inputs
from .attention_core import Memory, Window, attend
from .registry import fused, no_results, refuse


@fused(
    "npu::npu_fusion_attention(Tensor query, Tensor key, Tensor value, int head_num, str input_layout, "
    "Tensor? pse=None, Tensor? padding_mask=None, Tensor? atten_mask=None, float scale=1., float keep_prob=1., "
    "int pre_tockens=2147483647, int next_tockens=2147483647, int inner_precise=0, int[]? prefix=None, "
    "int[]? actual_seq_qlen=None, int[]? actual_seq_kvlen=None, int sparse_mode=0, bool gen_mask_parallel=True, "
    "bool sync=False, str softmax_layout='', Tensor? sink=None, Tensor? dropout_mask=None, int seed=0, int offset=0)"
    " -> (Tensor, Tensor, Tensor, Tensor, int, int, int)",
    only={"input_layout": ["TND", "BSH", "BSND", "BNSD"], "sparse_mode": range(inputs.BAND + 1)},
)
def fusion_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    head_num: int,
    input_layout: str,
    atten_mask: Tensor | None,
    scale: float,
    pre_tockens: int,
    next_tockens: int,
    actual_seq_qlen: Sequence[int] | None,
    actual_seq_kvlen: Sequence[int] | None,
    sparse_mode: int,
) -> tuple[Any, ...]:
    """Attend as for training. The statistics that only a backward pass reads are empty."""
    name = "npu_fusion_attention"
    queries = _split_padded(name, "actual_seq_qlen", actual_seq_qlen, query, input_layout)
    keys = _split_padded(name, "actual_seq_kvlen", actual_seq_kvlen, key, input_layout)
    requests = inputs.pair_spans(name, queries, keys)
    window = inputs.choose_window(name, sparse_mode, atten_mask, pre_tockens, next_tockens)
    hidden = inputs.expand_mask(name, sparse_mode, atten_mask, input_layout, len(requests), requests[0].query_count)
    tokens = inputs.to_tokens(query, input_layout, head_num)
    key_heads = key.shape[-1] // tokens.shape[-1]
    memory = Memory(inputs.to_tokens(key, input_layout, key_heads), inputs.to_tokens(value, input_layout, key_heads))
    output, _ = attend(tokens, memory, requests, scale, window, hidden)
    statistics = [output.new_empty(0) for _ in range(3)]
    return inputs.from_tokens(output.to(query.dtype), input_layout, len(requests)), *statistics, 0, 0, 0


def _split_padded(
    op: str, name: str, totals: Sequence[int] | None, tensor: Tensor, layout: str
) -> list[tuple[int, int]]:
    """Split the rows into requests. In this op, zeros after the last total say that the other rows are padding."""
    if layout != "TND":
        if totals:
            raise refuse(op, f"{name} in the {layout} layout")
        return inputs.split_rows(op, name, None, tensor, layout)
    totals = list(totals or [])
    while len(totals) > 1 and totals[-1] == 0:
        totals.pop()
        tensor = tensor[: max(totals)]
    return inputs.split_totals(op, name, totals, len(tensor))


_PAGED_ARGUMENTS = (
    "Tensor query, Tensor key_cache, Tensor value_cache, int num_kv_heads, int num_heads, float scale_value, "
    "Tensor block_table, Tensor context_lens, Tensor(a!) out"
)


@fused(
    f"atb::_npu_paged_attention({_PAGED_ARGUMENTS}, *, Tensor? workspace=None) -> ()",
    shapes=no_results,
    without_effect=["workspace"],
    on_host=["context_lens"],
)
def paged_attention(
    query: Tensor,
    key_cache: Tensor,
    value_cache: Tensor,
    num_kv_heads: int,
    num_heads: int,
    scale_value: float,
    block_table: Tensor,
    context_lens: Tensor,
    out: Tensor,
) -> None:
    """Attend with one query for each request. Queries after the last request are padding."""
    name = "_npu_paged_attention"
    lengths = context_lens.tolist()[: len(query)]
    keys = inputs.split_pages(name, "context_lens", lengths, block_table, key_cache.shape[1], len(lengths))
    requests = inputs.pair_spans(name, [(row, 1) for row in range(len(lengths))], keys)
    memory = Memory(
        key_cache.view(*key_cache.shape[:2], num_kv_heads, -1),
        value_cache.view(*value_cache.shape[:2], num_kv_heads, -1),
        block_table=block_table,
    )
    output, _ = attend(query.reshape(len(query), num_heads, -1), memory, requests, scale_value, Window())
    out.copy_(output.view_as(out))


@fused(
    f"atb::_npu_paged_attention_get_workspace({_PAGED_ARGUMENTS}) -> Tensor",
    like=paged_attention,
    on_host=["context_lens"],
)
def allocate_paged_workspace(query: Tensor, **arguments: Any) -> Tensor:
    """Return the smallest workspace, because the stand-in uses none."""
    return query.new_zeros(1, dtype=torch.uint8)


@fused(
    "atb::_npu_flash_attention_unpad(Tensor query, Tensor key, Tensor value, Tensor seq_len, float scale_value, "
    "int num_heads, int num_kv_heads, Tensor(a!) out) -> ()",
    shapes=no_results,
    on_host=["seq_len"],
)
def encoder_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    seq_len: Tensor,
    scale_value: float,
    num_heads: int,
    num_kv_heads: int,
    out: Tensor,
) -> None:
    """Let each token attend to all tokens of its own sequence."""
    name = "_npu_flash_attention_unpad"
    spans = inputs.split_totals(name, "the running total of seq_len", seq_len.cumsum(0).tolist(), len(query))
    memory = Memory(key.reshape(len(key), num_kv_heads, -1), value.reshape(len(value), num_kv_heads, -1))
    requests = inputs.pair_spans(name, spans, spans)
    output, _ = attend(query.reshape(len(query), num_heads, -1), memory, requests, scale_value, Window())
    out.copy_(output.view_as(out))
