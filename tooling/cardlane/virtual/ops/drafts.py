"""Speculative decoding: the inputs of a draft model, and drafts from n-grams."""

from typing import Any

import torch
from torch import Tensor

from .registry import fused

NO_TOKEN = -1


def _allocate_results(
    target_token_ids: Tensor,
    query_end_loc: Tensor,
    num_padding_slots_per_request: int,
    total_draft_tokens: int,
    **_: Any,
) -> tuple[Tensor, ...]:
    allocate = target_token_ids.new_zeros
    return (
        allocate(total_draft_tokens, dtype=torch.int32),
        allocate(total_draft_tokens, dtype=torch.int32),
        allocate(total_draft_tokens, dtype=torch.int8),
        allocate(total_draft_tokens, dtype=torch.int8),
        allocate(len(query_end_loc) * num_padding_slots_per_request, dtype=torch.int32),
        allocate(len(target_token_ids), dtype=torch.int32),
    )


@fused(
    "_C_ascend::npu_copy_and_expand_eagle_inputs(Tensor target_token_ids, Tensor target_positions, "
    "Tensor next_token_ids, Tensor query_start_loc, Tensor query_end_loc, int padding_token_id, "
    "int parallel_drafting_token_id, int num_padding_slots_per_request, bool shift_input_ids, int total_draft_tokens)"
    " -> (Tensor out_input_ids, Tensor out_positions, Tensor out_is_rejected_token_mask, "
    "Tensor out_is_masked_token_mask, Tensor out_new_token_indices, Tensor out_hidden_state_mapping)",
    shapes=_allocate_results,
)
def expand_eagle_inputs(
    target_token_ids: Tensor,
    target_positions: Tensor,
    next_token_ids: Tensor,
    query_start_loc: Tensor,
    query_end_loc: Tensor,
    padding_token_id: int,
    parallel_drafting_token_id: int,
    num_padding_slots_per_request: int,
    shift_input_ids: bool,
    total_draft_tokens: int,
) -> tuple[Tensor, ...]:
    """Lay out each request as its accepted tokens, its next token, the tokens to draft, and its rejected tokens."""
    slots = num_padding_slots_per_request
    shift = int(shift_input_ids)
    results = _allocate_results(target_token_ids, query_end_loc, slots, total_draft_tokens)
    ids, positions, is_rejected, is_masked, new_rows, hidden_rows = results
    starts = query_start_loc.tolist()
    for request, last_accepted in enumerate(query_end_loc.tolist()):
        start, end = starts[request : request + 2]
        accepted = max(last_accepted + 1 - start - shift, 0)
        first_row = start + request * (slots - shift)
        next_row = first_row + accepted
        drafts = slice(next_row + 1, next_row + slots)
        rejected = slice(drafts.stop, drafts.stop + max(end - last_accepted - 1, 0))

        # A request may end past its own tokens. The kernel then repeats the batch's last token where it must, and
        # the next request overwrites the rows that both have.
        for result in (positions, is_rejected, is_masked):
            result[first_row : rejected.stop] = 0
        sources = (start + shift + torch.arange(accepted)).clamp(max=len(target_token_ids) - 1)
        ids[first_row:next_row] = target_token_ids[sources]
        ids[next_row] = next_token_ids[request]
        ids[drafts] = parallel_drafting_token_id
        ids[rejected] = padding_token_id
        positions[first_row : drafts.stop] = target_positions[start] + torch.arange(accepted + slots)
        is_masked[drafts] = 1
        is_rejected[rejected] = 1
        new_rows[request * slots : (request + 1) * slots] = torch.arange(next_row, drafts.stop)
        if shift_input_ids:
            hidden_rows[start:end] = torch.arange(first_row, first_row + end - start)
    return results


def _allocate_drafts(token_ids: Tensor, k: int, **_: Any) -> tuple[Tensor, ...]:
    requests = len(token_ids)
    drafts = token_ids.new_full((requests, k), NO_TOKEN)
    return token_ids, token_ids.new_zeros(requests), drafts, token_ids.new_zeros(requests)


@fused(
    "_C_ascend::npu_ngram_spec_decode(Tensor(a!) token_ids, Tensor num_tokens_no_spec, Tensor sampled_token_ids, "
    "Tensor discard_request_mask, int vocab_size, int min_n, int max_n, int k) -> "
    "(Tensor token_ids, Tensor next_token_ids, Tensor draft_token_ids, Tensor num_valid_draft_tokens)",
    shapes=_allocate_drafts,
)
def draft_from_ngrams(
    token_ids: Tensor,
    num_tokens_no_spec: Tensor,
    sampled_token_ids: Tensor,
    discard_request_mask: Tensor,
    vocab_size: int,
    min_n: int,
    max_n: int,
    k: int,
) -> tuple[Tensor, ...]:
    """Append each request's sampled tokens, and draft the tokens that followed an earlier copy of its last ones."""
    results = _allocate_drafts(token_ids, k)
    _, next_tokens, drafts, draft_counts = results
    is_valid = (sampled_token_ids != NO_TOKEN) & (sampled_token_ids < vocab_size) & (discard_request_mask == 0)[:, None]
    sampled = sampled_token_ids.where(is_valid, NO_TOKEN)
    for request, length in enumerate(num_tokens_no_spec.tolist()[: len(token_ids)]):
        tokens = token_ids[request, : length + int(is_valid[request].sum())]
        if len(tokens) <= length:
            next_tokens[request] = token_ids[request, max(length - 1, 0)]
            continue
        tokens[length:] = sampled[request, : len(tokens) - length]
        next_tokens[request] = tokens[-1]
        # The kernel tries the shortest n-gram first, and every longer match holds a match of that one.
        if min_n <= max_n and min_n < len(tokens):
            matches = (tokens[:-1].unfold(0, min_n, 1) == tokens[-min_n:]).all(-1).nonzero()
            if len(matches):
                following = tokens[int(matches[0]) + min_n :][:k]
                drafts[request, : len(following)] = following
    draft_counts.copy_((drafts != NO_TOKEN).cumprod(-1).sum(-1))
    return results
