"""How tokens travel to their experts' ranks and back, between real processes. This module registers no op.

Each rank has an equal run of the experts. A rank sends its choices sorted by expert, and the receiver sorts what it
gets by expert, then by sender.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from ..process_group import ProcessGroupHCCL
from ..storage import CPU
from .moe_routing import invert_order, sum_choices

NOT_SENT = -1


@dataclass(frozen=True)
class Outgoing:
    """Where the choices of this rank's tokens go."""

    # For each row that is sent, its token.
    tokens: Tensor
    # For each choice, its row, or NOT_SENT.
    rows: Tensor
    # For each rank and each of its experts, the number of rows.
    counts: Tensor


def plan_outgoing(expert_ids: Tensor, mask: Tensor | None, expert_count: int, rank_count: int) -> Outgoing:
    """Sort the choices by expert, without those that `mask` leaves out. It has a value for each token or choice."""
    if expert_count % rank_count:
        raise RuntimeError(f"{expert_count} experts can't be shared equally by {rank_count} ranks")
    choices = expert_ids.flatten()
    if mask is None:
        active = torch.arange(len(choices), device=CPU)
    elif mask.shape == expert_ids.shape[:1]:
        active = mask.unsqueeze(1).expand(expert_ids.shape).flatten().nonzero().flatten()
    elif mask.shape == expert_ids.shape:
        active = mask.flatten().nonzero().flatten()
    else:
        raise RuntimeError(f"x_active_mask has the shape {list(mask.shape)}, the expert ids {list(expert_ids.shape)}")
    experts, order = choices.index_select(0, active).sort(stable=True)
    if len(experts) and not 0 <= int(experts[0]) <= int(experts[-1]) < expert_count:
        raise RuntimeError(f"The expert ids run from {experts[0]} to {experts[-1]}, for {expert_count} experts")
    sent = active.index_select(0, order)
    rows = sent.new_full(choices.shape, NOT_SENT).scatter_(0, sent, torch.arange(len(sent), device=CPU))
    counts = experts.bincount(minlength=expert_count).view(rank_count, -1)
    return Outgoing(tokens=sent // expert_ids.shape[1], rows=rows, counts=counts)


def exchange_counts(group: ProcessGroupHCCL, counts: Tensor, settings: dict[str, int]) -> Tensor:
    """Return how many rows each rank has for each of our experts, once all ranks are seen to share the `settings`."""
    ours = list(settings.values())
    message = torch.cat([counts.new_tensor([ours] * len(counts)), counts], 1)
    one_each = [1] * len(counts)
    answer = group.exchange_rows(message, one_each, one_each)
    for rank, theirs in enumerate(answer[:, : len(ours)].tolist()):
        for (name, value), their_value in zip(settings.items(), theirs, strict=True):
            if value != their_value:
                raise RuntimeError(f"{name} is {value} on rank {group.rank()}, but {their_value} on rank {rank}")
    return answer[:, len(ours) :]


def send_to_experts(
    group: ProcessGroupHCCL, x: Tensor, scales: Tensor | None, outgoing: Outgoing, incoming_counts: Tensor
) -> tuple[Tensor, Tensor | None]:
    """Return the rows for our experts, sorted by expert, and their scales if the tokens are quantised."""
    width = x.shape[1]
    if scales is not None:
        # Each scale travels as four more bytes of its row.
        x = torch.cat([x, scales.unsqueeze(1).view(torch.int8)], 1)
    sent = x.index_select(0, outgoing.tokens)
    received = group.exchange_rows(sent, outgoing.counts.sum(1).tolist(), incoming_counts.sum(1).tolist())
    received = received.index_select(0, _order_by_expert(incoming_counts))
    if scales is None:
        return received, None
    return received[:, :width], received[:, width:].flatten().clone().view(torch.float32)


def return_to_tokens(
    group: ProcessGroupHCCL, results: Tensor, weights: Tensor, outgoing: Outgoing, incoming_counts: Tensor
) -> Tensor:
    """Send our experts' results back, and return the weighted sum for each of our tokens. A masked one gets zeros."""
    sent = results.index_select(0, invert_order(_order_by_expert(incoming_counts)))
    received = group.exchange_rows(sent, incoming_counts.sum(1).tolist(), outgoing.counts.sum(1).tolist())
    # NOT_SENT indexes the last row.
    padded = torch.cat([received, received.new_zeros((1, received.shape[1]))])
    return sum_choices(padded[outgoing.rows], weights)


def _order_by_expert(incoming_counts: Tensor) -> Tensor:
    """Return the order that sorts by expert those rows that arrive sorted by sender."""
    rank_count, expert_count = incoming_counts.shape
    experts = torch.arange(expert_count, device=CPU).repeat(rank_count).repeat_interleave(incoming_counts.flatten())
    return experts.argsort(stable=True)
