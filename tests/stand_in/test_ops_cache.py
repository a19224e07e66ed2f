"""The ops that fill, read and move the cache, and sparse attention over it."""

import pytest
import torch
import torch_npu
from torch.testing import assert_close

pytestmark = pytest.mark.usefixtures("seeded")


def ints(*values):
    return torch.tensor(values, dtype=torch.int32).npu()


def test_the_cache_gives_back_each_requests_tokens_from_its_offset():
    key = torch.randn(7, 2, 4)
    value = torch.randn(7, 2, 3)
    # Hybrid models keep other states between the blocks.
    caches = [torch.zeros(4, 2, 2, 2, 4).npu()[:, 0], torch.zeros(4, 2, 2, 3).npu()]
    torch_npu._npu_reshape_and_cache(key.npu(), value.npu(), *caches, ints(6, 7, 2, 3, -1, 4, 5))
    assert caches[0][0].abs().sum().item() == 0
    found = [torch.empty(4, 2, 4).npu(), torch.empty(4, 2, 3).npu()]
    torch_npu.npu_gather_pa_kv_cache(
        *caches, ints([3, 1], [0, 0], [2, 0]), ints(3, 0, 1), *found, seq_offset=ints(1, 0, 0)
    )
    assert_close([tensor.cpu() for tensor in found], [key[[1, 2, 3, 5]], value[[1, 2, 3, 5]]])


@pytest.mark.parametrize("cache_mode", ["PA", "PA_NZ"])
def test_the_latent_cache_holds_the_normed_and_the_rotated_part(run_and_replay, cache_mode):
    kv = torch.randn(3, 1, 1, 32)
    gamma = torch.randn(16)
    angles = torch.randn(3, 1, 1, 8)
    caches = [torch.zeros(2, 4, 1, 16).npu() for _ in range(2)]
    inputs = [tensor.npu() for tensor in (kv, gamma, angles.cos().tile(2), angles.sin().tile(2))]
    inputs += [ints(5, -1, 2).long(), *caches]
    *_, rope, latent = run_and_replay(
        lambda: torch_npu.npu_kv_rmsnorm_rope_cache(*inputs, epsilon=1e-3, cache_mode=cache_mode, is_output_kv=True)
    )
    turned = torch.view_as_complex(kv[..., 16:].unflatten(-1, (8, 2))) * (1j * angles).exp()
    assert_close(rope, torch.cat((turned.real, turned.imag), -1))
    assert_close(latent, torch.nn.functional.rms_norm(kv[..., :16], (16,), gamma, 1e-3))
    for cache, tokens in zip(caches, (rope, latent), strict=True):
        expected = torch.zeros(8, 16)
        expected[[5, 2]] = tokens[[0, 2], 0, 0]
        if cache_mode == "PA_NZ":
            expected = expected.view(2, 4, 2, 8).transpose(1, 2)
        assert_close(cache.cpu().flatten(), expected.flatten())


def test_blocks_from_two_ranks_are_joined_by_head(extension):
    whole = torch.randn(2, 3, 4, 5)
    arrived = whole.clone()
    arrived[1] = torch.stack(whole[1].chunk(2, 1)).view(3, 4, 5)
    caches = [arrived.npu(), arrived.npu()]
    extension.transpose_kv_cache_by_block(caches[:1], caches[1:], ints(1), 3, 4, 5, 2, 1)
    assert_close([cache.cpu() for cache in caches], [whole, whole])


def test_runs_of_slots_end_at_a_gap_and_at_a_block(extension):
    runs = [ints(*[9] * 6) for _ in range(3)]
    extension.store_kv_block_metadata(ints(2, 3, 4, -1, 0, 7), *runs, 4)
    assert [run.tolist() for run in runs] == [[2, 1, 1, 1, 0, 0], [0, 2, 4, 5, 0, 0], [2, 4, 0, 7, 0, 0]]
    cache = torch.zeros(2, 4, 1, 1).npu()
    extension.store_kv_block(torch.arange(1.0, 7.0)[:, None].npu(), cache, *runs, 4)
    assert cache.flatten().tolist() == [5, 0, 1, 2, 3, 0, 0, 6]


@pytest.mark.parametrize(
    "name", ["npu.npu_scatter_nd_update_", "_C_ascend.npu_scatter_nd_update_v2", "_C_ascend.npu_scatter_nd_update_sk"]
)
def test_a_scatter_passes_over_padding(extension, name):
    namespace, op = name.split(".")
    target = torch.zeros(2, 2, 1).npu()
    getattr(getattr(torch.ops, namespace), op)(target, ints([1, 0], [-1, 1], [0, 1]), ints([1], [2], [3]).float())
    assert target.flatten().tolist() == [0, 3, 1, 0]


def test_blocks_are_copied_by_address(extension):
    source = torch.arange(4, dtype=torch.uint8).npu()
    target = torch.zeros(4, dtype=torch.uint8)
    sources = source.data_ptr() + torch.tensor([3, 0])
    targets = target.data_ptr() + torch.tensor([0, 2])
    extension.swap_blocks_batch(sources, targets, torch.tensor([1, 2]), 1)
    assert target.tolist() == [3, 0, 0, 1]


@pytest.mark.parametrize("namespace", ["npu", "_C_ascend"])
def test_sparse_attention_reads_the_keys_that_the_indexer_chose(extension, run_and_replay, namespace):
    query = torch.randn(3, 8, 6)
    weights = torch.rand(3, 8)
    cache = torch.randn(3, 4, 1, 6)
    layout = {"block_table": ints([2, 0], [1, 0]), "actual_seq_lengths_query": ints(1, 3), "layout_query": "TND"}
    inputs = (query.npu(), cache.npu(), weights.npu())
    lengths = ints(7, 3)
    indexer = getattr(torch.ops, namespace).npu_lightning_indexer
    chosen, _ = run_and_replay(
        lambda: indexer(*inputs, **layout, actual_seq_lengths_key=lengths, layout_key="PA_BSND", sparse_count=3)
    )
    latent, rope = cache.npu().split([4, 2], -1)
    parts = {"query_rope": inputs[0][..., 4:], "key_rope": rope, "actual_seq_lengths_kv": lengths}
    output, *_ = extension.npu_sparse_flash_attention(
        inputs[0][..., :4], latent, latent, chosen.npu(), 0.5, **layout, **parts, layout_kv="PA_BSND"
    )
    for token, keys in enumerate((cache[[2, 0]].flatten(0, 2)[:7], cache[1, :2, 0], cache[1, :3, 0])):
        best = (weights[token] @ (query[token] @ keys.T).relu()).argsort(descending=True)[:3]
        assert chosen[token, 0].tolist() == [*best.tolist(), -1][:3]
        assert_close(output[token].cpu(), (0.5 * query[token] @ keys[best].T).softmax(-1) @ keys[best, :4])
