"""Fused infer attention, which vllm-ascend uses for prefill and decode, in both versions and all their forms.

In the TND layout, lengths are running totals, except the lengths of keys in a paged cache.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from . import attention_inputs as inputs
from .attention_core import Memory, Request, Window, attend
from .registry import fused, refuse, reject

_NAME = "npu_fused_infer_attention_score"
_ARGUMENTS = (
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
_V2_ARGUMENTS = (
    "Tensor query, Tensor key, Tensor value, *, Tensor? query_rope=None, Tensor? key_rope=None, "
    "Tensor? pse_shift=None, Tensor? atten_mask=None, SymInt[]? actual_seq_qlen=None, "
    "SymInt[]? actual_seq_kvlen=None, Tensor? block_table=None, Tensor? dequant_scale_query=None, "
    "Tensor? dequant_scale_key=None, Tensor? dequant_offset_key=None, Tensor? dequant_scale_value=None, "
    "Tensor? dequant_offset_value=None, Tensor? dequant_scale_key_rope=None, Tensor? quant_scale_out=None, "
    "Tensor? quant_offset_out=None, Tensor? quant_scale_p=None, Tensor? learnable_sink=None, int num_query_heads=1, "
    "int num_key_value_heads=0, float softmax_scale=1.0, int pre_tokens=2147483647, int next_tokens=2147483647, "
    "str input_layout='BSH', int sparse_mode=0, int block_size=0, int query_quant_mode=0, int key_quant_mode=0, "
    "int value_quant_mode=0, int inner_precise=0, bool return_softmax_lse=False, int? query_dtype=None, "
    "int? key_dtype=None, int? value_dtype=None, int? query_rope_dtype=None, int? key_rope_dtype=None, "
    "int? key_shared_prefix_dtype=None, int? value_shared_prefix_dtype=None, int? dequant_scale_query_dtype=None, "
    "int? dequant_scale_key_dtype=None, int? dequant_scale_value_dtype=None, int? dequant_scale_key_rope_dtype=None, "
    "int? out_dtype=None"
)
_VALUES: dict[str, Sequence[object]] = {
    # After an underscore comes the layout of the output.
    "input_layout": ["TND", "TND_NTD", "BSH", "BSND", "BSND_NBSD", "BNSD", "BNSD_BSND", "BNSD_NBSD"],
    "sparse_mode": range(inputs.BAND + 1),
    # These trade precision for speed on a card.
    "inner_precise": range(4),
}


@dataclass
class _Call:
    """One call's arguments, under the names that the first version gives them."""

    query: Tensor
    key: Tensor
    value: Tensor
    query_rope: Tensor | None
    key_rope: Tensor | None
    atten_mask: Tensor | None
    actual_seq_lengths: Sequence[int] | None
    actual_seq_lengths_kv: Sequence[int] | None
    block_table: Tensor | None
    block_size: int
    num_heads: int
    num_key_value_heads: int
    scale: float
    input_layout: str
    sparse_mode: int
    pre_tokens: int
    next_tokens: int
    softmax_lse_flag: bool
    # Only the second version has them.
    sinks: Tensor | None = field(default=None, init=False)

    @property
    def layout(self) -> str:
        return self.input_layout.partition("_")[0]

    @property
    def key_heads(self) -> int:
        return self.num_key_value_heads or self.num_heads

    @property
    def steps(self) -> int | None:
        """Return the number of queries of each request, in the layouts where all requests have the same."""
        if self.layout == "TND":
            return None
        return int(self.query.shape[self.layout.index("S")])

    def check(self) -> tuple[list[Request], Window]:
        """Reject what CANN rejects when the op is launched, and return which queries see which keys."""
        self._check_tensors()
        query_lengths = self.actual_seq_lengths
        if self.steps == 1:
            # CANN ignores them for a single step.
            query_lengths = None
        queries = inputs.split_rows(_NAME, "actual_seq_lengths", query_lengths, self.query, self.layout)
        name = "actual_seq_lengths_kv"
        lengths = self.actual_seq_lengths_kv
        if self.block_table is None:
            keys = inputs.split_rows(_NAME, name, lengths, self.key, self.layout)
        else:
            keys = inputs.split_pages(_NAME, name, lengths, self.block_table, self.block_size, len(queries))
        if self.steps == 1 and self.query_rope is None and self.sparse_mode > inputs.FULL_MASK:
            raise refuse(_NAME, f"sparse_mode={self.sparse_mode} for a single step in the {self.layout} layout")
        window = inputs.choose_window(_NAME, self.sparse_mode, self.atten_mask, self.pre_tokens, self.next_tokens)
        if self.steps == 1 and self.sparse_mode == inputs.DEFAULT_MASK:
            window = Window()
        return inputs.pair_spans(_NAME, queries, keys), window

    def _check_tensors(self) -> None:
        if self.query.dim() != len(self.layout):
            raise reject(_NAME, f"query has {self.query.dim()} dimensions, but its layout is {self.layout}")
        if "N" in self.layout and self.query.shape[self.layout.index("N")] != self.num_heads:
            raise reject(_NAME, f"query has the shape {list(self.query.shape)}, but {self.num_heads} heads")
        if self.num_heads % self.key_heads:
            raise reject(_NAME, f"{self.num_heads} heads can't share {self.key_heads} key heads")
        if not self.query.dtype == self.key.dtype == self.value.dtype:
            raise reject(_NAME, f"query, key and value are {self.query.dtype}, {self.key.dtype} and {self.value.dtype}")
        if (self.query_rope is None) != (self.key_rope is None):
            raise reject(_NAME, "query_rope and key_rope must be given together")
        if self.block_table is not None and self.key.shape[-2] != self.block_size:
            raise reject(_NAME, f"block_size is {self.block_size}, but key has the shape {list(self.key.shape)}")

    def run(self) -> tuple[Tensor, Tensor]:
        """Return the output and the log sums. On meta tensors, only check the call and give their shapes."""
        requests, window = self.check()
        query = inputs.to_tokens(self.query, self.layout, self.num_heads)
        memory = Memory(self._view(self.key), self._view(self.value), block_table=self.block_table)
        if self.query_rope is not None and self.key_rope is not None:
            query = torch.cat((query, inputs.to_tokens(self.query_rope, self.layout, self.num_heads)), -1)
            memory = Memory(memory.key, memory.value, self._view(self.key_rope), self.block_table)
        hidden = inputs.expand_mask(
            _NAME, self.sparse_mode, self.atten_mask, self.layout, len(requests), self.steps or 0
        )
        output, log_sums = attend(query, memory, requests, self.scale, window, hidden)
        if self.sinks is not None:
            # A sink is one more score for each head, with a value of zero.
            with_sinks = log_sums.logaddexp(self.sinks.float())
            output = output * (log_sums - with_sinks).exp()[..., None]
            log_sums = with_sinks
        output = inputs.from_tokens(output.to(query.dtype), self.input_layout.rpartition("_")[2], len(requests))
        if not self.softmax_lse_flag:
            return output, log_sums.new_empty(0)
        # CANN marks a query that saw no key with plus infinity.
        log_sums = log_sums.masked_fill(log_sums.isneginf(), torch.inf)[..., None]
        if self.layout == "TND":
            return output, log_sums
        return output, inputs.from_tokens(log_sums, "BNSD", len(requests))

    def _view(self, tensor: Tensor) -> Tensor:
        if self.block_table is None:
            return inputs.to_tokens(tensor, self.layout, self.key_heads)
        return inputs.to_blocks(tensor, self.key_heads)


def _translate_v2(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    query_rope: Tensor | None,
    key_rope: Tensor | None,
    atten_mask: Tensor | None,
    actual_seq_qlen: Sequence[int] | None,
    actual_seq_kvlen: Sequence[int] | None,
    block_table: Tensor | None,
    block_size: int,
    num_query_heads: int,
    num_key_value_heads: int,
    softmax_scale: float,
    input_layout: str,
    sparse_mode: int,
    pre_tokens: int,
    next_tokens: int,
    return_softmax_lse: bool,
    learnable_sink: Tensor | None,
) -> _Call:
    """Describe a call of the second version, which has other names for the arguments, and sinks."""
    call = _Call(
        query=query,
        key=key,
        value=value,
        query_rope=query_rope,
        key_rope=key_rope,
        atten_mask=atten_mask,
        actual_seq_lengths=actual_seq_qlen,
        actual_seq_lengths_kv=actual_seq_kvlen,
        block_table=block_table,
        block_size=block_size,
        num_heads=num_query_heads,
        num_key_value_heads=num_key_value_heads,
        scale=softmax_scale,
        input_layout=input_layout,
        sparse_mode=sparse_mode,
        pre_tokens=pre_tokens,
        next_tokens=next_tokens,
        softmax_lse_flag=return_softmax_lse,
    )
    call.sinks = learnable_sink
    return call


def _add_forms(name: str, schema_arguments: str, describe: Callable[..., _Call]) -> None:
    """Register one version's plain form and the two that a graph uses: into given tensors, and for the workspace."""

    @fused(f"npu::{name}({schema_arguments}) -> (Tensor, Tensor)", only=_VALUES, like=describe)
    def attend_and_allocate(**arguments: Any) -> tuple[Tensor, Tensor]:
        return describe(**arguments).run()

    def check_only(out: Sequence[Tensor], **arguments: Any) -> tuple[Tensor, ...]:
        describe(**arguments).check()
        return tuple(out)

    @fused(
        f"npu::{name}.out({schema_arguments}, Tensor? workspace=None, Tensor[] out) -> (Tensor, Tensor)",
        shapes=check_only,
        only=_VALUES,
        without_effect=["workspace"],
        like=describe,
    )
    def attend_into(out: Sequence[Tensor], **arguments: Any) -> tuple[Tensor, ...]:
        output, log_sums = describe(**arguments).run()
        if output.numel() != out[0].numel():
            raise reject(name, f"out has the shape {list(out[0].shape)}, but the output has {list(output.shape)}")
        out[0].copy_(output.view_as(out[0]))
        if log_sums.numel():
            out[1].copy_(log_sums.view_as(out[1]))
        return tuple(out)

    @fused(f"npu::_{name}_get_max_workspace({schema_arguments}) -> Tensor", only=_VALUES, like=describe)
    def allocate_workspace(query: Tensor, **arguments: Any) -> Tensor:
        return query.new_zeros(1)


_add_forms(_NAME, _ARGUMENTS, _Call)
_add_forms(f"{_NAME}_v2", _V2_ARGUMENTS, _translate_v2)


@fused(
    "npu::npu_attention_update(Tensor[] lse, Tensor[] local_out, int update_type) -> (Tensor, Tensor)",
    only={"update_type": [0, 1]},
)
def merge_attention(lse: Sequence[Tensor], local_out: Sequence[Tensor], update_type: int) -> tuple[Tensor, Tensor]:
    """Merge the outputs of attention over parts of the keys. Type 1 also returns the merged log sums."""
    log_sums = torch.stack(list(lse))
    is_empty = log_sums.isinf()
    log_sums = log_sums.masked_fill(is_empty, -torch.inf)
    shares = log_sums.softmax(0).masked_fill(is_empty, 0)
    merged = (shares[..., None] * torch.stack(list(local_out))).sum(0).to(local_out[0].dtype)
    if update_type == 0:
        return merged, log_sums.new_empty(0)
    return merged, log_sums.logsumexp(0)
