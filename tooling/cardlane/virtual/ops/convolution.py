"""The short causal convolution before linear attention, with each request's last tokens kept in a cache."""

import itertools
from typing import Any

import torch
from torch import Tensor

from .registry import fused, refuse, reject

_NAME = "npu_causal_conv1d_custom"

# The values of `run_mode`.
PREFILL = 0
DECODE = 1
# The values of `activation_mode`.
NO_ACTIVATION = 0
SILU = 1
# The only width for which the card's kernel can go back to an accepted token.
SPECULATIVE_WIDTH = 4


def _return_output(output: Tensor, **_: Any) -> Tensor:
    return output


@fused(
    f"_C_ascend::{_NAME}(Tensor output, Tensor x, Tensor weight, Tensor conv_state, Tensor? bias_opt, "
    "Tensor? query_start_loc_opt, Tensor? cache_indices_opt, Tensor? initial_state_mode_opt, "
    "Tensor? num_accepted_tokens_opt, int activation_mode, int pad_slot_id, int run_mode) -> (Tensor output)",
    shapes=_return_output,
    only={"activation_mode": [NO_ACTIVATION, SILU], "run_mode": [PREFILL, DECODE]},
)
def convolve(
    output: Tensor,
    x: Tensor,
    weight: Tensor,
    conv_state: Tensor,
    bias_opt: Tensor | None,
    query_start_loc_opt: Tensor | None,
    cache_indices_opt: Tensor | None,
    initial_state_mode_opt: Tensor | None,
    num_accepted_tokens_opt: Tensor | None,
    activation_mode: int,
    pad_slot_id: int,
    run_mode: int,
) -> Tensor:
    """Convolve each request's tokens, after those in its line of `conv_state`, and store the newest tokens there."""
    width = len(weight)
    if run_mode == DECODE and initial_state_mode_opt is not None:
        raise reject(_NAME, "initial_state_mode_opt is only for run_mode=0")
    if num_accepted_tokens_opt is not None and (run_mode == PREFILL or width != SPECULATIVE_WIDTH):
        raise reject(_NAME, f"num_accepted_tokens_opt is only for run_mode=1 and a width of {SPECULATIVE_WIDTH}")
    spans = _split_requests(x, query_start_loc_opt, run_mode)
    lines = _read_column("cache_indices_opt", cache_indices_opt, list(range(len(spans))))
    resumes = _read_column("initial_state_mode_opt", initial_state_mode_opt, [run_mode == DECODE] * len(spans))
    accepted = _read_column("num_accepted_tokens_opt", num_accepted_tokens_opt, [1] * len(spans))

    tokens = x.flatten(0, -2)
    taps = weight.float()
    results = torch.zeros(tokens.shape, dtype=torch.float32)
    for (start, end), line, is_resumed, count in zip(spans, lines, resumes, accepted, strict=True):
        if line == pad_slot_id or not 0 <= line < len(conv_state) or not 0 <= start < end <= len(tokens):
            continue
        state = conv_state[line]
        offset = max(min(count - 1, len(state) - (width - 1)), 0)
        history = state[offset : offset + width - 1]
        if not is_resumed:
            history = torch.zeros_like(history)
        sequence = torch.cat((history, tokens[start:end]))
        results[start:end] = (sequence.unfold(0, width, 1).mT * taps).sum(1)
        # Any draft token may turn out to be the last accepted one, so all of them are kept.
        kept = sequence[1:]
        if num_accepted_tokens_opt is None or len(kept) > len(state):
            kept = sequence[1 - width :]
        state[: len(kept)] = kept
    if bias_opt is not None:
        results += bias_opt
    if activation_mode == SILU:
        results = torch.nn.functional.silu(results)
    return output.copy_(results.view(output.shape))


def _split_requests(x: Tensor, starts: Tensor | None, run_mode: int) -> list[tuple[int, int]]:
    """Return each request's start and end, as the card's kernel chooses them."""
    if x.dim() != 2:
        raise refuse(_NAME, f"{x.dim()} dimensions in x")
    # With as many requests as rows, the kernel gives each request one row and doesn't read the starts.
    if run_mode == DECODE and (starts is None or len(starts) == len(x) + 1):
        return list(itertools.pairwise(range(len(x) + 1)))
    if starts is None:
        raise reject(_NAME, "run_mode=0 needs query_start_loc_opt")
    return list(itertools.pairwise(starts.tolist()))


def _read_column(name: str, tensor: Tensor | None, defaults: list[Any]) -> list[Any]:
    """Return one value for each request, from a tensor's first column if there is a tensor."""
    if tensor is None or not tensor.numel():
        return defaults
    if len(tensor) != len(defaults):
        raise reject(_NAME, f"{name} has {len(tensor)} rows for {len(defaults)} requests")
    return list(tensor.reshape(len(tensor), -1)[:, 0].tolist())
