"""Writing and reading the paged cache of keys and values. A slot is a token's number in the whole cache."""

from collections.abc import Sequence

import torch
from torch import Tensor

from .attention_core import read_slots
from .norm import rms_norm
from .registry import fused, no_results, refuse, reject
from .rotary import interleave_rope

# The NZ format cuts a token's values into tiles of this many bytes.
NZ_TILE_BYTES = 32


def write_slots(cache: Tensor, slots: Tensor, tokens: Tensor) -> None:
    """Write tokens into a cache whose first dimensions are the block and the token. A negative slot marks padding."""
    slots = slots.flatten().long()
    tokens = tokens[: len(slots)].reshape(len(slots), *cache.shape[2:])
    if len(slots) and slots.min() < 0:
        is_real = slots >= 0
        slots = slots[is_real]
        tokens = tokens[is_real]
    block_size = cache.shape[1]
    cache[slots // block_size, slots % block_size] = tokens


def _view_nz(cache: Tensor) -> Tensor:
    """View a [block, token, head, width] cache whose bytes are in the NZ format as [block, token, tile, value]."""
    return cache.view(len(cache), -1, cache.shape[1], NZ_TILE_BYTES // cache.element_size()).transpose(1, 2)


@fused(
    "npu::npu_scatter_pa_kv_cache(Tensor key, Tensor value, Tensor(a!) key_cache, Tensor(b!) value_cache, "
    "Tensor slot_mapping, *, Tensor? compress_lens=None, Tensor? compress_seq_offsets=None, Tensor? seq_lens=None, "
    "str? cache_mode='PA_NZ') -> ()",
    shapes=no_results,
    only={"cache_mode": ["Norm"]},
)
def write_cache(key: Tensor, value: Tensor, key_cache: Tensor, value_cache: Tensor, slot_mapping: Tensor) -> None:
    """Write each token's key and value into its slot."""
    write_slots(key_cache, slot_mapping, key)
    write_slots(value_cache, slot_mapping, value)


@fused(
    "atb::_npu_reshape_and_cache(Tensor key, Tensor value, Tensor(a!) key_cache, Tensor(b!) value_cache, "
    "Tensor slot_indices) -> ()",
    shapes=no_results,
)
def reshape_and_cache(key: Tensor, value: Tensor, key_cache: Tensor, value_cache: Tensor, slot_indices: Tensor) -> None:
    """Write each token's key and value into its slot."""
    write_cache(key, value, key_cache, value_cache, slot_indices)


@fused(
    "npu::npu_gather_pa_kv_cache(Tensor key_cache, Tensor value_cache, Tensor block_tables, Tensor seq_lens, "
    "Tensor(a!) key, Tensor(b!) value, *, Tensor? seq_offset=None, bool is_seq_lens_cumsum=False) -> ()",
    shapes=no_results,
)
def read_cache(
    key_cache: Tensor,
    value_cache: Tensor,
    block_tables: Tensor,
    seq_lens: Tensor,
    key: Tensor,
    value: Tensor,
    seq_offset: Tensor | None,
) -> None:
    """Copy each request's tokens, from its offset on, out of the cache and behind those of the request before."""
    lengths = seq_lens.long()
    requests = torch.repeat_interleave(lengths)
    positions = torch.arange(len(requests)) - (lengths.cumsum(0) - lengths)[requests]
    if seq_offset is not None:
        positions += seq_offset[requests]
    block_size = key_cache.shape[1]
    slots = block_tables[requests, positions // block_size].long() * block_size + positions % block_size
    for cache, target in ((key_cache, key), (value_cache, value)):
        target[: len(slots)] = read_slots(cache, slots).view(len(slots), *target.shape[1:])


@fused(
    "npu::npu_kv_rmsnorm_rope_cache(Tensor kv, Tensor gamma, Tensor cos, Tensor sin, Tensor index, Tensor k_cache, "
    "Tensor ckv_cache, *, Tensor? k_rope_scale=None, Tensor? c_kv_scale=None, Tensor? k_rope_offset=None, "
    "Tensor? c_kv_offset=None, Tensor? v=None, float epsilon=1e-5, str cache_mode='Norm', bool is_output_kv=False)"
    " -> (Tensor, Tensor, Tensor, Tensor)",
    only={"cache_mode": ["PA", "PA_BNSD", "PA_NZ"]},
)
def write_latent_cache(
    kv: Tensor,
    gamma: Tensor,
    cos: Tensor,
    sin: Tensor,
    index: Tensor,
    k_cache: Tensor,
    ckv_cache: Tensor,
    epsilon: float,
    cache_mode: str,
    is_output_kv: bool,
) -> tuple[Tensor, ...]:
    """Normalise the latent part of each token, rotate the rest, and write both parts into the caches of MLA."""
    name = "npu_kv_rmsnorm_rope_cache"
    if kv.shape[1] != 1:
        raise refuse(name, f"{kv.shape[1]} heads")
    if index.numel() != kv.shape[0] * kv.shape[2]:
        raise reject(name, f"index has {index.numel()} slots for kv of the shape {list(kv.shape)}")
    latent = rms_norm(kv[..., : len(gamma)], gamma, epsilon)[0]
    rope = interleave_rope(kv[..., len(gamma) :], cos, sin)
    if not kv.is_meta:
        for cache, tokens in ((k_cache, rope), (ckv_cache, latent)):
            if cache_mode == "PA_NZ":
                cache = _view_nz(cache)
            write_slots(cache, index, tokens.flatten(0, 2))
    if not is_output_kv:
        return k_cache, ckv_cache, kv.new_empty(0), kv.new_empty(0)
    return k_cache, ckv_cache, rope, latent


@fused(
    "_C_ascend::transpose_kv_cache_by_block(Tensor[] kCache, Tensor[] vCache, Tensor blockIDs, int blockSize, "
    "int headNum, int headDim, int splitNum, int layerNum) -> ()",
    shapes=no_results,
)
def transpose_blocks(
    kCache: Sequence[Tensor],
    vCache: Sequence[Tensor],
    blockIDs: Tensor,
    blockSize: int,
    headNum: int,
    headDim: int,
    splitNum: int,
    layerNum: int,
) -> None:
    """Reorder blocks that arrived as one part from each of `splitNum` ranks, so that a token's heads lie together."""
    blocks = blockIDs.long()
    for cache in (*kCache[:layerNum], *vCache[:layerNum]):
        parts = cache[blocks].view(len(blocks), splitNum, blockSize, headNum * headDim // splitNum)
        cache[blocks] = parts.transpose(1, 2).reshape(len(blocks), *cache.shape[1:])


@fused(
    "_C_ascend::store_kv_block_metadata(Tensor slot_mapping_npu, Tensor group_len, Tensor group_key_idx, "
    "Tensor group_key_cache_idx, int block_size=0) -> ()",
    shapes=no_results,
)
def find_runs(
    slot_mapping_npu: Tensor, group_len: Tensor, group_key_idx: Tensor, group_key_cache_idx: Tensor, block_size: int
) -> None:
    """Write the length, first token and first slot of each run of neighbouring slots in one block, and then zeros."""
    if block_size <= 0:
        raise reject("store_kv_block_metadata", f"block_size must be positive, but it is {block_size}")
    slots = slot_mapping_npu.long()
    is_real = slots >= 0
    starts_run = is_real & ((slots.diff(prepend=slots[:1]) != 1) | (slots % block_size == 0))
    firsts = starts_run.nonzero().flatten()
    lengths = (starts_run.cumsum(0)[is_real] - 1).bincount()
    for target, values in ((group_len, lengths), (group_key_idx, firsts), (group_key_cache_idx, slots[firsts])):
        target.zero_()[: len(values)] = values


@fused(
    "_C_ascend::store_kv_block(Tensor key_in, Tensor key_cache_in, Tensor group_len, Tensor group_key_idx, "
    "Tensor group_key_cache_idx, int block_size=0) -> ()",
    shapes=no_results,
    without_effect=["block_size"],
)
def write_runs(
    key_in: Tensor, key_cache_in: Tensor, group_len: Tensor, group_key_idx: Tensor, group_key_cache_idx: Tensor
) -> None:
    """Write the runs of tokens that `find_runs` listed into a cache."""
    tokens = key_in.reshape(len(key_in), -1)
    cache = key_cache_in.view(-1, tokens.shape[1])
    for length, token, slot in torch.stack((group_len, group_key_idx, group_key_cache_idx), 1).tolist():
        if length > 0 and token >= 0 and slot >= 0:
            cache[slot : slot + length] = tokens[token : token + length]
