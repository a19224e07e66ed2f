"""The arithmetic that all attention ops share: softmax attention for requests of different lengths.

Requests of a similar size are padded to one batch for torch's fused CPU kernel, so a decode step makes one call.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor

UNLIMITED = 2**31 - 1

# These two bound the memory of one call to the kernel.
QUERIES_IN_A_PIECE = 512
KEYS_IN_A_BATCH = 32768
# Below this length, padding costs less than one more call.
FEW_KEYS = 255


class Request(NamedTuple):
    """The rows of one request's queries and keys. Keys in a paged cache start at 0."""

    query_start: int
    query_count: int
    key_start: int
    key_count: int


@dataclass(frozen=True)
class Window:
    """How many keys a query sees before and after its own position."""

    before: int = UNLIMITED
    after: int = UNLIMITED
    # Whether the last query stands at the last key. Otherwise the first query stands at the first key.
    ends_together: bool = True


CAUSAL = Window(after=0)


@dataclass(frozen=True)
class Memory:
    """The keys and values: as [token, head, width], or as [block, token, head, width] with a block table."""

    key: Tensor
    value: Tensor
    key_rope: Tensor | None = None
    block_table: Tensor | None = None

    def read(self, requests: Tensor, positions: Tensor) -> tuple[Tensor, Tensor]:
        """Return the keys and values at these positions of these requests, as [request, head, token, width]."""
        rows = positions
        if self.block_table is not None:
            block_size = self.key.shape[1]
            blocks = self.block_table[requests, positions // block_size].long()
            rows = blocks * block_size + positions % block_size
        keys = self._select(self.key, rows)
        values = self._select(self.value, rows)
        if self.key_rope is not None:
            keys = torch.cat((keys, self._select(self.key_rope, rows)), -1)
        return keys.transpose(1, 2), values.transpose(1, 2)

    def _select(self, tensor: Tensor, rows: Tensor) -> Tensor:
        if self.block_table is None:
            selected = tensor.index_select(0, rows.flatten())
        else:
            selected = read_slots(tensor, rows.flatten())
        return selected.flatten(2).unflatten(0, rows.shape).float()


def read_slots(cache: Tensor, slots: Tensor) -> Tensor:
    """Return these tokens of a cache whose first two dimensions are the block and the token."""
    block_size = cache.shape[1]
    if cache.stride(0) == block_size * cache.stride(1):
        return cache.flatten(0, 1).index_select(0, slots)
    # Flattening this one would copy the whole cache.
    return cache[slots // block_size, slots % block_size]


class _Piece(NamedTuple):
    """Some neighbouring queries of one request, and the keys that any of them sees."""

    request: int
    query_start: int
    query_count: int
    # The first query's number in its request, and its position among the request's keys.
    query_number: int
    position: int
    first_key: int
    last_key: int
    key_start: int


def attend(
    query: Tensor,
    memory: Memory,
    requests: Sequence[Request],
    scale: float,
    window: Window,
    hidden: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """Return the float32 output as [token, head, width], and the log of each softmax's sum as [token, head].

    `hidden` is true for each [request, query, key] that is masked. A query that sees no key gets zeros, and a log
    of minus infinity.
    """
    heads_dimension = 1 + (memory.block_table is not None)
    width = memory.value.shape[heads_dimension + 1 :].numel()
    output = query.new_zeros(*query.shape[:2], width, dtype=torch.float32)
    log_sums = query.new_full(query.shape[:2], -torch.inf, dtype=torch.float32)
    if query.is_meta:
        return output, log_sums
    for batch in _batch_pieces(_split_requests(requests, window)):
        # Each field of this piece is a column with one row for each piece of the batch.
        columns: Any = _Piece(*torch.tensor(batch).T[..., None])
        steps = torch.arange(batch[0].query_count)
        rows = columns.query_start + steps
        longest = max(piece.last_key - piece.first_key for piece in batch) + 1
        positions = columns.first_key + torch.arange(longest)
        # Padding repeats the last real key, because the memory after it may hold NaN.
        real_positions = positions.minimum(columns.last_key)
        keys, values = memory.read(columns.request, columns.key_start + real_positions)

        is_hidden = (positions > columns.last_key)[:, None]
        if len(steps) > 1:
            ahead = positions[:, None] - (columns.position + steps)[..., None]
            is_hidden = is_hidden | (ahead > window.after) | (ahead < -window.before)
        if hidden is not None:
            numbers = columns.query_number + steps
            is_hidden = is_hidden | hidden[columns.request[..., None], numbers[..., None], real_positions[:, None]]

        queries = query.index_select(0, rows.flatten()).unflatten(0, rows.shape).float().transpose(1, 2)
        batch_output, batch_log_sums = _call_kernel(queries, keys, values, is_hidden, scale)
        output.index_copy_(0, rows.flatten(), batch_output.transpose(1, 2).flatten(0, 1))
        log_sums.index_copy_(0, rows.flatten(), batch_log_sums.transpose(1, 2).flatten(0, 1))
    return output, log_sums


def _split_requests(requests: Sequence[Request], window: Window) -> Iterator[_Piece]:
    for index, request in enumerate(requests):
        for number in range(0, request.query_count, QUERIES_IN_A_PIECE):
            count = min(QUERIES_IN_A_PIECE, request.query_count - number)
            position = number
            if window.ends_together:
                position += request.key_count - request.query_count
            first_key = max(position - window.before, 0)
            last_key = min(position + count + window.after, request.key_count) - 1
            if first_key <= last_key:
                start = request.query_start + number
                yield _Piece(index, start, count, number, position, first_key, last_key, request.key_start)


def _batch_pieces(pieces: Iterator[_Piece]) -> Iterator[list[_Piece]]:
    """Put together the pieces that have the same number of queries and about the same number of keys."""
    by_size: dict[tuple[int, int], list[_Piece]] = defaultdict(list)
    for piece in pieces:
        most_keys = 1 << max(piece.last_key - piece.first_key, FEW_KEYS).bit_length()
        by_size[piece.query_count, most_keys].append(piece)
    for (_, most_keys), similar in by_size.items():
        size = max(KEYS_IN_A_BATCH // most_keys, 1)
        for start in range(0, len(similar), size):
            yield similar[start : start + size]


def _call_kernel(
    queries: Tensor, keys: Tensor, values: Tensor, is_hidden: Tensor, scale: float
) -> tuple[Tensor, Tensor]:
    value_width = values.shape[-1]
    if value_width != keys.shape[-1]:
        # The kernel takes one width, and columns of zeros change no product.
        width = max(value_width, keys.shape[-1])
        queries = _widen(queries, width)
        keys = _widen(keys, width)
        values = _widen(values, width)
    shape = queries.shape[:3]
    if shape[2] == 1:
        # The heads that share a key become the rows of one product, so the keys are read once.
        queries = queries.reshape(shape[0], keys.shape[1], -1, queries.shape[-1])
    bias = torch.zeros(is_hidden.shape, dtype=torch.float32).masked_fill_(is_hidden, -torch.inf)
    output, log_sums = torch._scaled_dot_product_flash_attention_for_cpu(
        queries, keys, values, attn_mask=bias[:, None], scale=scale
    )
    log_sums = log_sums.reshape(shape).masked_fill(is_hidden.all(-1)[:, None], -torch.inf)
    return output.reshape(*shape, -1)[..., :value_width], log_sums


def _widen(tensor: Tensor, width: int) -> Tensor:
    if tensor.shape[-1] == width:
        return tensor
    return torch.nn.functional.pad(tensor, (0, width - tensor.shape[-1]))
