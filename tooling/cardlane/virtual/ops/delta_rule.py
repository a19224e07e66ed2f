"""The gated delta rule, which is the linear attention of Qwen3-Next and Qwen3.5.

Each head has a matrix as its state. For each token, the state decays by exp(g), and moves by the share `beta` towards
giving the token's value for the token's key. The output is what the state then gives for the query.
"""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from .registry import fused, refuse, reject

CHUNK_SIZE = 64


def _sketch_output(value: Tensor, **_: Any) -> Tensor:
    return value.new_empty(value.shape)


@fused(
    "_C_ascend::npu_recurrent_gated_delta_rule(Tensor query, Tensor key, Tensor value, Tensor(a!) state, *, "
    "Tensor? beta=None, float? scale=None, Tensor? actual_seq_lengths=None, Tensor? ssm_state_indices=None, "
    "Tensor? num_accepted_tokens=None, Tensor? g=None, Tensor? gk=None) -> Tensor",
    shapes=_sketch_output,
)
def run_by_token(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    state: Tensor,
    beta: Tensor | None,
    scale: float | None,
    actual_seq_lengths: Tensor | None,
    ssm_state_indices: Tensor | None,
    num_accepted_tokens: Tensor | None,
    g: Tensor | None,
) -> Tensor:
    """Apply the rule to a few tokens of each request, and store the state after each token in that token's slot.

    The first length is the number of tokens to pass over. A request starts from the slot of its last accepted token.
    """
    name = "npu_recurrent_gated_delta_rule"
    if beta is None or scale is None or actual_seq_lengths is None or ssm_state_indices is None:
        raise reject(name, "beta, scale, actual_seq_lengths and ssm_state_indices are required")
    totals = actual_seq_lengths.long().cumsum(0)
    requests = (actual_seq_lengths[1:] > 0).nonzero().flatten()
    tokens = totals[requests]
    ends = totals[requests + 1]
    slots = ssm_state_indices.flatten().long()
    resumed = tokens
    if num_accepted_tokens is not None:
        resumed = tokens + num_accepted_tokens[requests] - 1
    if ((resumed < tokens) | (resumed >= ends) | (ends > len(value))).any():
        # The card's kernel stops there without an error, and leaves the rest of the output undefined.
        raise refuse(name, "lengths beyond the tokens, or num_accepted_tokens outside 1 to the request's length,")

    query = _share_heads(query, value.shape[1])[..., None]
    key = _share_heads(key, value.shape[1])[..., None]
    output = value.new_zeros(value.shape)
    memory = state.index_select(0, slots[resumed]).float()
    while len(tokens):
        if g is not None:
            memory *= g[tokens].float().exp()[..., None, None]
        keys = key[tokens]
        correction = (value[tokens][..., None] - memory @ keys) * beta[tokens][..., None, None]
        memory.addcmul_(correction, keys.mT)
        output[tokens] = (scale * (memory @ query[tokens])[..., 0]).to(output.dtype)
        state.index_copy_(0, slots[tokens], memory.to(state.dtype))
        goes_on = tokens + 1 < ends
        tokens = tokens[goes_on] + 1
        ends = ends[goes_on]
        memory = memory[goes_on]
    return output


def _share_heads(tensor: Tensor, heads: int) -> Tensor:
    """Return a float32 tensor whose second dimension repeats each head for the value heads that share it."""
    return tensor.float().repeat_interleave(heads // tensor.shape[1], 1)


def _split_chunks(start: int, end: int, size: int) -> Iterator[slice]:
    for first in range(start, end, size):
        yield slice(first, min(first + size, end))


def _compute_decays(totals: Tensor) -> Tensor:
    """Return how much of each token is left at each later token, from the running totals of `g` in one chunk."""
    return (totals[..., :, None] - totals[..., None, :]).tril().exp().tril()


def _advance_state(memory: Tensor, keys: Tensor, corrections: Tensor, totals: Tensor) -> Tensor:
    """Return the [head, key, value] state after a chunk."""
    last = totals[:, -1:]
    return memory * last.exp()[..., None] + keys.mT @ (corrections * (last - totals).exp()[..., None])


def _read_state(memory: Tensor, queries: Tensor, keys: Tensor, corrections: Tensor, totals: Tensor) -> Tensor:
    """Return a chunk's outputs, from the state before it and from its own tokens."""
    return (queries @ memory) * totals.exp()[..., None] + (queries @ keys.mT * _compute_decays(totals)) @ corrections


@fused(
    "npu::npu_chunk_gated_delta_rule(Tensor query, Tensor key, Tensor value, *, Tensor? beta=None, "
    "Tensor? initial_state=None, Tensor? actual_seq_lengths=None, float? scale=None, Tensor? g=None)"
    " -> (Tensor, Tensor)",
    shapes=lambda value, initial_state, **_: (_sketch_output(value), _sketch_output(initial_state)),
)
def run_by_chunk(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    beta: Tensor | None,
    initial_state: Tensor | None,
    actual_seq_lengths: Tensor | None,
    scale: float | None,
    g: Tensor | None,
) -> tuple[Tensor, Tensor]:
    """Apply the rule to whole prompts, and return the output and each request's last state."""
    name = "npu_chunk_gated_delta_rule"
    if beta is None or scale is None or actual_seq_lengths is None or initial_state is None:
        raise reject(name, "beta, scale, actual_seq_lengths and initial_state are required")
    if g is None:
        g = torch.zeros_like(beta)
    query = _share_heads(query, value.shape[1]).transpose(0, 1)
    key = _share_heads(key, value.shape[1]).transpose(0, 1)
    output = value.new_zeros(value.shape)
    final_state = initial_state.clone(memory_format=torch.contiguous_format)
    for request, (start, end) in enumerate(itertools.pairwise([0, *actual_seq_lengths.cumsum(0).tolist()])):
        memory = initial_state[request].float().mT
        for chunk in _split_chunks(start, end, CHUNK_SIZE):
            keys = key[:, chunk]
            totals = g[chunk].float().T.cumsum(-1)
            shares = beta[chunk].float().T[..., None]
            # Each token's correction depends on those before it, which makes a triangular system.
            errors = value[chunk].transpose(0, 1) - (keys @ memory) * totals.exp()[..., None]
            overlaps = shares * (keys @ keys.mT) * _compute_decays(totals)
            corrections = torch.linalg.solve_triangular(overlaps, shares * errors, upper=False, unitriangular=True)
            output[chunk] = scale * _read_state(memory, query[:, chunk], keys, corrections, totals).transpose(0, 1)
            memory = _advance_state(memory, keys, corrections, totals)
        final_state[request] = memory.mT
    return output, final_state


def _list_sequences(
    tensor: Tensor, cu_seqlens: Sequence[int] | None, chunk_size: int | None
) -> list[tuple[int, list[tuple[int, slice]]]]:
    """Return each sequence's row in a [row, head, token, width] tensor, and its chunks with their numbers."""
    size = chunk_size or CHUNK_SIZE
    sequences = []
    if cu_seqlens is None:
        for row in range(len(tensor)):
            chunks = _split_chunks(0, tensor.shape[2], size)
            sequences.append((row, list(enumerate(chunks))))
        return sequences
    # All sequences are in row 0, and the numbers of the chunks go on from one sequence to the next.
    numbers = itertools.count()
    for start, end in itertools.pairwise(cu_seqlens):
        numbered_chunks = [(next(numbers), chunk) for chunk in _split_chunks(start, end, size)]
        sequences.append((0, numbered_chunks))
    return sequences


def _check_chunk_indices(
    op: str, cu_seqlens: Sequence[int] | None, chunk_indices: Sequence[int] | None, chunk_size: int | None
) -> None:
    """Make sure that the caller's list of chunks is the one that follows from the lengths."""
    if cu_seqlens is None and chunk_indices is None:
        return
    spans = [(start, end) for start, end in itertools.pairwise(cu_seqlens or []) if end > start]
    expected = []
    for sequence, span in enumerate(spans):
        for number, _ in enumerate(_split_chunks(*span, chunk_size or CHUNK_SIZE)):
            expected += [sequence, number]
    if list(chunk_indices or []) != expected:
        raise refuse(op, "chunk_indices that don't list the chunks of cu_seqlens in order")


_STATES_SIGNATURE = (
    "(Tensor k, Tensor w, Tensor u, Tensor? g=None, *, Tensor? gk=None, Tensor? initial_state=None, "
    "bool? output_final_state=False, int? chunk_size=None, bool? save_new_value=True, int[]? cu_seqlens=None, "
    "int[]? chunk_indices=None, bool? use_exp2=False, bool? transpose_state_layout=False)"
    " -> (Tensor h_out, Tensor v_new_out, Tensor final_state_out)"
)


@fused(f"_C_ascend::chunk_gated_delta_rule_fwd_h{_STATES_SIGNATURE}", only={"output_final_state": [True]})
@fused(f"_C_ascend::chunk_gated_delta_rule_fwd_h_vllm{_STATES_SIGNATURE}", only={"output_final_state": [True]})
def compute_chunk_states(
    k: Tensor,
    w: Tensor,
    u: Tensor,
    g: Tensor | None,
    initial_state: Tensor | None,
    chunk_size: int | None,
    cu_seqlens: Sequence[int] | None,
    chunk_indices: Sequence[int] | None,
) -> tuple[Tensor, Tensor, Tensor]:
    """Return the state before each chunk, each token's correction, and each sequence's last state.

    Triton kernels have solved each chunk's triangular system into `w` and `u`, and summed `g` inside each chunk.
    """
    name = "chunk_gated_delta_rule_fwd_h"
    if g is None:
        raise refuse(name, "g=None")
    _check_chunk_indices(name, cu_seqlens, chunk_indices, chunk_size)
    sequences = _list_sequences(u, cu_seqlens, chunk_size)
    heads = u.shape[1]
    if initial_state is None:
        initial_state = k.new_zeros(len(sequences), heads, k.shape[-1], u.shape[-1])
    chunk_count = sum(len(chunks) for row, chunks in sequences if row == 0)
    states = k.new_zeros(len(k), heads, chunk_count, k.shape[-1], u.shape[-1])
    corrections = u.new_zeros(u.shape)
    final_state = initial_state.new_empty(len(sequences), *initial_state.shape[1:])
    keys = _share_heads(k, heads)
    for sequence, (row, chunks) in enumerate(sequences):
        memory = initial_state[sequence].float()
        for number, chunk in chunks:
            states[row, :, number] = memory
            correction = u[row, :, chunk] - w[row, :, chunk].float() @ memory
            corrections[row, :, chunk] = correction
            memory = _advance_state(memory, keys[row, :, chunk], correction, g[row, :, chunk].float())
        final_state[sequence] = memory
    return states, corrections, final_state


_OUTPUTS_SIGNATURE = (
    "(Tensor q, Tensor k, Tensor v, Tensor h, float scale, *, Tensor? g=None, Tensor? g_gamma=None, "
    "int[]? cu_seqlens=None, int[]? chunk_indices=None, int? chunk_size=None, bool? transpose_state_layout=False)"
    " -> Tensor"
)


@fused(f"_C_ascend::chunk_fwd_o{_OUTPUTS_SIGNATURE}")
@fused(f"_C_ascend::chunk_fwd_o_vllm{_OUTPUTS_SIGNATURE}")
def compute_chunk_outputs(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    h: Tensor,
    scale: float,
    g: Tensor | None,
    cu_seqlens: Sequence[int] | None,
    chunk_indices: Sequence[int] | None,
    chunk_size: int | None,
) -> Tensor:
    """Return the outputs, from the states `h` and the corrections `v` that `compute_chunk_states` gave."""
    if g is None:
        raise refuse("chunk_fwd_o", "g=None")
    _check_chunk_indices("chunk_fwd_o", cu_seqlens, chunk_indices, chunk_size)
    queries = _share_heads(q, v.shape[1])
    keys = _share_heads(k, v.shape[1])
    output = v.new_zeros(v.shape)
    for row, chunks in _list_sequences(v, cu_seqlens, chunk_size):
        for number, chunk in chunks:
            parts = [tensor[row, :, chunk].float() for tensor in (queries, keys, v, g)]
            output[row, :, chunk] = scale * _read_state(h[row, :, number].float(), *parts)
    return output
