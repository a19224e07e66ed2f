"""The inputs of a draft model, for speculative decoding."""

from typing import Any

import torch
from torch import Tensor

from .registry import fused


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

        ids[first_row:next_row] = target_token_ids[start + shift : start + shift + accepted]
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
