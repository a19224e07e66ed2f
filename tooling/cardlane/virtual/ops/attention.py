"""Paged attention and its cache."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .registry import fused, no_results, refuse

NO_MASK, CAUSAL = 0, 3

_ATTENTION_ARGUMENTS = (
    "Tensor query, Tensor key, Tensor value, *, Tensor? pse_shift=None, Tensor? atten_mask=None, "
    "SymInt[]? actual_seq_lengths=None, SymInt[]? actual_seq_lengths_kv=None, Tensor? dequant_scale1=None, "
    "Tensor? quant_scale1=None, Tensor? dequant_scale2=None, Tensor? quant_scale2=None, Tensor? quant_offset2=None, "
    "Tensor? antiquant_scale=None, Tensor? antiquant_offset=None, Tensor? key_antiquant_scale=None, "
    "Tensor? key_antiquant_offset=None, Tensor? value_antiquant_scale=None, Tensor? value_antiquant_offset=None, "
    "Tensor? block_table=None, Tensor? query_padding_size=None, Tensor? kv_padding_size=None, "
    "Tensor? key_shared_prefix=None, Tensor? value_shared_prefix=None, SymInt[]? actual_shared_prefix_len=None, "
    "Tensor? query_rope=None, Tensor? key_rope=None, Tensor? key_rope_antiquant_scale=None, int num_heads=1, "
    "float scale=1.0, int pre_tokens=2147483647, int next_tokens=2147483647, str input_layout='BSH', "
    "int num_key_value_heads=0, int sparse_mode=0, int inner_precise=0, int block_size=0, int antiquant_mode=0, "
    "int key_antiquant_mode=0, int value_antiquant_mode=0, bool softmax_lse_flag=False"
)
_ATTENTION_VALUES: dict[str, Sequence[object]] = {"input_layout": ["TND"], "sparse_mode": [NO_MASK, CAUSAL]}


@fused(
    f"npu::npu_fused_infer_attention_score({_ATTENTION_ARGUMENTS}) -> (Tensor, Tensor)",
    shapes=lambda query, **_: (torch.empty_like(query), query.new_empty(0, dtype=torch.float32)),
    only=_ATTENTION_VALUES,
)
def attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    atten_mask: Tensor | None,
    actual_seq_lengths: Sequence[int] | None,
    actual_seq_lengths_kv: Sequence[int] | None,
    block_table: Tensor | None,
    block_size: int,
    num_heads: int,
    num_key_value_heads: int,
    scale: float,
    sparse_mode: int,
) -> tuple[Tensor, Tensor]:
    """Query lengths are running totals. So are the keys', unless a block table makes them one for each request."""
    if actual_seq_lengths is None or actual_seq_lengths_kv is None:
        raise refuse("npu_fused_infer_attention_score", "no actual_seq_lengths or no actual_seq_lengths_kv")
    if (atten_mask is not None) != (sparse_mode == CAUSAL):
        raise refuse("npu_fused_infer_attention_score", f"sparse_mode={sparse_mode} and this atten_mask")
    output, start, key_start = torch.zeros_like(query), 0, 0
    per_token = (num_key_value_heads or num_heads, query.shape[-1])
    for request, (end, length) in enumerate(zip(actual_seq_lengths, actual_seq_lengths_kv, strict=False)):
        if block_table is None:
            keys, values, key_start = key[key_start:length], value[key_start:length], length
        else:
            blocks = block_table[request, : -(-length // block_size)].long()
            keys, values = (cache[blocks].reshape(-1, *per_token)[:length] for cache in (key, value))
        if end > start and len(keys):
            output[start:end] = _attend(query[start:end], keys, values, scale, is_causal=sparse_mode == CAUSAL)
        start = end
    return output, torch.empty(0, dtype=torch.float32)


def _attend(queries: Tensor, keys: Tensor, values: Tensor, scale: float, is_causal: bool) -> Tensor:
    # The queries are the sequence's last tokens, so the triangle is aligned with the lower right corner.
    visible = (
        torch.ones(len(queries), len(keys), dtype=torch.bool).tril(len(keys) - len(queries)) if is_causal else None
    )
    by_head = (tensor.transpose(0, 1).float() for tensor in (queries, keys, values))
    return torch.nn.functional.scaled_dot_product_attention(*by_head, visible, scale=scale, enable_gqa=True).transpose(
        0, 1
    )


@fused(
    f"npu::npu_fused_infer_attention_score.out({_ATTENTION_ARGUMENTS}, Tensor? workspace=None, Tensor[] out)"
    " -> (Tensor, Tensor)",
    shapes=lambda out, **_: tuple(out),
    only=_ATTENTION_VALUES,
    without_effect=["workspace"],
    like=attention,
)
def attention_into(out: Sequence[Tensor], **arguments: Any) -> tuple[Tensor, ...]:
    out[0].copy_(attention(**arguments)[0].view_as(out[0]))
    return tuple(out)


@fused(
    f"npu::_npu_fused_infer_attention_score_get_max_workspace({_ATTENTION_ARGUMENTS}) -> Tensor",
    only=_ATTENTION_VALUES,
    like=attention,
)
def attention_workspace(query: Tensor, **arguments: Any) -> Tensor:
    return query.new_zeros(1)


@fused(
    "npu::npu_scatter_pa_kv_cache(Tensor key, Tensor value, Tensor(a!) key_cache, Tensor(b!) value_cache, "
    "Tensor slot_mapping, *, Tensor? compress_lens=None, Tensor? compress_seq_offsets=None, Tensor? seq_lens=None, "
    "str? cache_mode='PA_NZ') -> ()",
    shapes=no_results,
    only={"cache_mode": ["Norm"]},
)
def write_cache(key: Tensor, value: Tensor, key_cache: Tensor, value_cache: Tensor, slot_mapping: Tensor) -> None:
    """A negative slot marks a padding token."""
    is_real = slot_mapping >= 0
    slots, block_size = slot_mapping[is_real].long(), key_cache.shape[1]
    for cache, new in ((key_cache, key), (value_cache, value)):
        cache[slots // block_size, slots % block_size] = new[: len(is_real)][is_real]


@fused(
    "atb::_npu_reshape_and_cache(Tensor key, Tensor value, Tensor(a!) key_cache, Tensor(b!) value_cache, "
    "Tensor slot_indices) -> ()",
    shapes=no_results,
)
def reshape_and_cache(key: Tensor, value: Tensor, key_cache: Tensor, value_cache: Tensor, slot_indices: Tensor) -> None:
    write_cache(key, value, key_cache, value_cache, slot_indices)
