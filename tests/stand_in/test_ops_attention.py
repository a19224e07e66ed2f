"""The attention ops, against the vendor's formula and torch's own attention."""

import itertools

import pytest
import torch
import torch_npu
from torch.testing import assert_close

pytestmark = pytest.mark.usefixtures("seeded")

HEADS = 4
KEY_HEADS = 2
WIDTH = 16
BLOCK = 8
SCALE = 0.3
TRIANGLE = torch.ones(2048, 2048, dtype=torch.int8).triu(1).npu()


def by_formula(query, key, value, before=None, after=None, sinks=None):
    """softmax(scale * Q K^T + mask) V for one request, and the log of the softmax's sum."""
    key = key.repeat_interleave(query.shape[1] // key.shape[1], 1)
    value = value.repeat_interleave(query.shape[1] // value.shape[1], 1)
    scores = SCALE * torch.einsum("qhd,khd->qhk", query, key)
    visible = torch.ones(len(query), len(key), dtype=torch.bool)
    if after is not None:
        visible = visible.tril(len(key) - len(query) + after)
    if before is not None:
        visible = visible.triu(len(key) - len(query) - before)
    scores = scores.masked_fill(~visible[:, None], -torch.inf)
    if sinks is not None:
        scores = torch.cat((scores, sinks.expand(len(query), -1)[..., None]), -1)
    shares = scores.softmax(-1)[..., : len(key)].nan_to_num()
    return torch.einsum("qhk,khd->qhd", shares, value), scores.logsumexp(-1, keepdim=True)


class Batch:
    """Requests of the given numbers of queries and keys, both packed and in a shuffled cache that is otherwise NaN."""

    def __init__(self, *sizes, key_heads=KEY_HEADS, value_width=WIDTH):
        self.queries = [torch.randn(count, HEADS, WIDTH) for count, _ in sizes]
        self.keys = [torch.randn(count, key_heads, WIDTH) for _, count in sizes]
        self.values = [torch.randn(count, key_heads, value_width) for _, count in sizes]
        self.lengths = [count for _, count in sizes]
        self.query_totals = list(itertools.accumulate(count for count, _ in sizes))
        self.key_totals = list(itertools.accumulate(self.lengths))
        self.table = torch.randperm(len(sizes) * (max(self.lengths) // BLOCK + 1)).view(len(sizes), -1).int()
        self.query = torch.cat(self.queries).npu()

    def page(self, requests):
        cache = torch.full((self.table.numel(), BLOCK, *requests[0].shape[1:]), torch.nan)
        for blocks, tokens in zip(self.table, requests, strict=True):
            for block, part in zip(blocks, tokens.split(BLOCK), strict=False):
                cache[block, : len(part)] = part
        return cache.npu()

    def expect(self, **options):
        requests = zip(self.queries, self.keys, self.values, strict=True)
        outputs, log_sums = zip(*(by_formula(*request, **options) for request in requests), strict=True)
        return torch.cat(outputs), torch.cat(log_sums)

    def packed(self):
        return {
            **self.common(),
            "key": torch.cat(self.keys).npu(),
            "value": torch.cat(self.values).npu(),
            "actual_seq_lengths_kv": self.key_totals,
        }

    def paged(self):
        return {
            **self.common(),
            "key": self.page(self.keys).flatten(2),
            "value": self.page(self.values).flatten(2),
            "actual_seq_lengths_kv": self.lengths,
            "block_table": self.table.npu(),
            "block_size": BLOCK,
        }

    def common(self):
        return {
            "query": self.query,
            "actual_seq_lengths": self.query_totals,
            "num_heads": HEADS,
            "num_key_value_heads": self.keys[0].shape[1],
            "scale": SCALE,
            "input_layout": "TND",
        }


def rename_for_v2(arguments):
    names = {
        "actual_seq_lengths": "actual_seq_qlen",
        "actual_seq_lengths_kv": "actual_seq_kvlen",
        "num_heads": "num_query_heads",
        "scale": "softmax_scale",
    }
    return {names.get(name, name): value for name, value in arguments.items()}


@pytest.mark.parametrize("storage", [Batch.packed, Batch.paged])
@pytest.mark.parametrize(
    ("masking", "window"),
    [
        ({}, {}),
        ({"sparse_mode": 3, "atten_mask": TRIANGLE}, {"after": 0}),
        ({"sparse_mode": 3, "atten_mask": TRIANGLE, "pre_tokens": 2}, {"after": 0}),
        ({"sparse_mode": 4, "atten_mask": TRIANGLE, "pre_tokens": 5, "next_tokens": 0}, {"before": 5, "after": 0}),
        ({"sparse_mode": 4, "atten_mask": TRIANGLE, "pre_tokens": 0, "next_tokens": 2}, {"before": 0, "after": 2}),
    ],
)
def test_requests_of_mixed_sizes(storage, masking, window):
    batch = Batch((1, 3), (1, 20), (3, 3), (3, 17), (0, 4), (1, 300), (530, 540))
    output, log_sums = torch_npu.npu_fused_infer_attention_score(**storage(batch), **masking, softmax_lse_flag=True)
    assert_close((output.cpu(), log_sums.cpu()), batch.expect(**window))


def test_a_query_that_sees_no_key_gets_zeros_and_an_infinite_log_sum():
    batch = Batch((2, 0), (3, 1))
    masking = {"sparse_mode": 3, "atten_mask": TRIANGLE}
    output, log_sums = torch_npu.npu_fused_infer_attention_score(**batch.paged(), **masking, softmax_lse_flag=True)
    assert_close(output.cpu(), batch.expect(after=0)[0])
    assert log_sums.cpu()[:, 0, 0].isposinf().tolist() == [True, True, True, True, False]


def test_sinks_take_a_share_of_the_softmax():
    batch = Batch((1, 9), (4, 6))
    sinks = torch.randn(HEADS)
    arguments = rename_for_v2(batch.paged())
    output, _ = torch_npu.npu_fused_infer_attention_score_v2(
        **arguments, sparse_mode=3, atten_mask=TRIANGLE, learnable_sink=sinks.npu()
    )
    assert_close(output.cpu(), batch.expect(after=0, sinks=sinks)[0])


@pytest.mark.parametrize("layout", ["TND_NTD", "BNSD_NBSD", "BSND_NBSD"])
@pytest.mark.parametrize("is_nz", [False, True])
def test_latent_attention_adds_the_rotary_parts_to_the_scores(layout, is_nz):
    batch = Batch((1, 11), (1, 3), key_heads=1)
    batch.values = [key[..., :12] for key in batch.keys]
    query = batch.query
    if layout != "TND_NTD":
        query = query.unsqueeze(layout.index("S"))
    caches = batch.page(batch.keys).transpose(1, 2).split([12, 4], -1)
    if is_nz:
        caches = [cache.unflatten(-1, (-1, 4)).transpose(2, 3).contiguous() for cache in caches]
    arguments = {
        **rename_for_v2(batch.paged()),
        "query": query[..., :12],
        "query_rope": query[..., 12:],
        "key": caches[0],
        "value": caches[0],
        "key_rope": caches[1],
        "input_layout": layout,
    }
    output, _ = torch_npu.npu_fused_infer_attention_score_v2(**arguments)
    assert output.dim() == query.dim()
    assert_close(output.cpu().flatten(1, -2), batch.expect()[0].transpose(0, 1))


@pytest.mark.parametrize("layout", ["BSH", "BSND", "BNSD"])
@pytest.mark.parametrize("sparse_mode", [0, 1, 2])
def test_batched_layouts_agree_with_torch(layout, sparse_mode):
    query = torch.randn(2, HEADS, 3, WIDTH)
    key, value = torch.randn(2, 2, KEY_HEADS, 5, WIDTH)
    hidden = torch.rand(2, 1, 3, 5) < 0.4
    hidden[..., 0] = False
    mask = hidden.npu()
    if sparse_mode == 2:
        hidden = torch.ones(3, 5, dtype=torch.bool).triu(1)
        mask = TRIANGLE
    expected = torch.nn.functional.scaled_dot_product_attention(
        query, key, value, ~hidden, scale=SCALE, enable_gqa=True
    )

    def arrange(tensor):
        if layout == "BNSD":
            return tensor
        if layout == "BSND":
            return tensor.transpose(1, 2)
        return tensor.transpose(1, 2).flatten(2)

    tensors = [arrange(tensor).npu() for tensor in (query, key, value)]
    options = {"input_layout": layout, "scale": SCALE, "atten_mask": mask, "sparse_mode": sparse_mode}
    output, _ = torch_npu.npu_fused_infer_attention_score(
        *tensors, num_heads=HEADS, num_key_value_heads=KEY_HEADS, **options
    )
    assert_close(output.cpu(), arrange(expected))
    assert_close(torch_npu.npu_fusion_attention(*tensors, HEADS, **options)[0].cpu(), arrange(expected))


@pytest.mark.parametrize("version", ["", "_v2"])
def test_a_graph_replays_both_forms(version):
    batch = Batch((1, 5), (2, 9), value_width=8)
    arguments = batch.paged()
    if version:
        arguments = rename_for_v2(arguments)
    op = getattr(torch_npu, f"npu_fused_infer_attention_score{version}")
    workspace = getattr(torch_npu, f"_npu_fused_infer_attention_score{version}_get_max_workspace")(**arguments)
    out = [torch.zeros(3, HEADS, 8).npu(), torch.zeros(1).npu()]
    graph = torch.npu.NPUGraph()
    with torch.npu.graph(graph):
        output, _ = op(**arguments)
        op.out(**arguments, workspace=workspace, out=out)
    graph.replay()
    assert_close(output.cpu(), batch.expect()[0])
    assert_close(out[0].cpu(), batch.expect()[0])


@pytest.mark.parametrize(
    ("storage", "change", "named"),
    [
        (Batch.paged, {"actual_seq_lengths": [1, 2]}, "last element of actual_seq_lengths is 2, but the tensor has 3"),
        (Batch.paged, {"actual_seq_lengths": [1, 4]}, "last element of actual_seq_lengths is 4"),
        (Batch.paged, {"actual_seq_lengths": [4, 3]}, "must be running totals"),
        (Batch.paged, {"actual_seq_lengths": None}, "needs actual_seq_lengths"),
        (Batch.paged, {"actual_seq_lengths": [1, 2, 3]}, "block_table has the shape"),
        (Batch.paged, {"actual_seq_lengths_kv": [5, 17]}, "from 0 to 16"),
        (Batch.paged, {"actual_seq_lengths_kv": [5, -1]}, "from 0 to 16"),
        (Batch.paged, {"actual_seq_lengths_kv": None}, "needs actual_seq_lengths_kv"),
        (Batch.paged, {"block_size": 4}, "block_size is 4"),
        (Batch.packed, {"actual_seq_lengths_kv": [5, 13]}, "last element of actual_seq_lengths_kv is 13"),
        (Batch.packed, {"actual_seq_lengths_kv": [14]}, "for 2 requests' queries, but for 1"),
        (Batch.packed, {"num_heads": 2}, "but 2 heads"),
        (Batch.packed, {"num_key_value_heads": 3}, "can't share 3"),
        (Batch.packed, {"sparse_mode": 3}, "needs an atten_mask"),
        (Batch.packed, {"sparse_mode": 3, "atten_mask": TRIANGLE[:8, :8]}, "2048 x 2048"),
        (Batch.packed, {"sparse_mode": 3, "atten_mask": TRIANGLE[:1].float()}, "bool, int8 or uint8"),
        (Batch.packed, {"query_rope": torch.ones(3, HEADS, 2).npu()}, "given together"),
    ],
)
def test_what_cann_rejects_is_rejected_also_in_a_capture(storage, change, named):
    arguments = {**storage(Batch((1, 5), (2, 9))), **change}
    with pytest.raises(RuntimeError, match=named):
        torch_npu.npu_fused_infer_attention_score(**arguments)
    out = [torch.zeros(3, HEADS, WIDTH).npu(), torch.zeros(1).npu()]
    with torch.npu.graph(torch.npu.NPUGraph()), pytest.raises(RuntimeError, match=named):
        torch_npu.npu_fused_infer_attention_score.out(**arguments, out=out)


def test_a_mask_that_is_not_the_triangle_is_refused():
    with pytest.raises(NotImplementedError, match="upper triangle"):
        torch_npu.npu_fused_infer_attention_score(**Batch((2, 2)).packed(), sparse_mode=3, atten_mask=TRIANGLE.T)


def test_merging_parts_gives_the_attention_over_all_keys():
    batch = Batch((3, 10))
    parts = [by_formula(batch.queries[0], batch.keys[0][at], batch.values[0][at]) for at in (slice(4), slice(4, 10))]
    parts.append((torch.zeros(3, HEADS, WIDTH), torch.full((3, HEADS, 1), torch.inf)))
    outputs = [output.flatten(0, 1).npu() for output, _ in parts]
    merged, log_sums = torch_npu.npu_attention_update([log_sum.flatten().npu() for _, log_sum in parts], outputs, 1)
    assert_close((merged.cpu().view(3, HEADS, -1), log_sums.cpu().view(3, HEADS, 1)), batch.expect())


def test_encoder_attention_keeps_sequences_apart():
    batch = Batch((3, 3), (5, 5))
    tensors = [batch.packed()[name] for name in ("query", "key", "value")]
    out = torch.empty_like(batch.query)
    torch_npu._npu_flash_attention_unpad(*tensors, torch.tensor([3, 5]), SCALE, HEADS, KEY_HEADS, out)
    assert_close(out.cpu(), batch.expect()[0])

    padded = [torch.cat((tensor, tensor[:2])) for tensor in tensors]
    totals = {"actual_seq_qlen": [3, 8, 0], "actual_seq_kvlen": [3, 8, 0]}
    output = torch_npu.npu_fusion_attention(*padded, HEADS, "TND", scale=SCALE, **totals)[0]
    assert_close(output[:8].cpu(), batch.expect()[0])


def test_paged_attention_reads_its_lengths_at_the_launch():
    batch = Batch((1, 12), (1, 2))
    lengths = torch.tensor(batch.lengths)
    out = torch.empty_like(batch.query)
    caches = (batch.page(batch.keys), batch.page(batch.values))
    arguments = (batch.query, *caches, KEY_HEADS, HEADS, SCALE, batch.table.npu(), lengths, out)
    graph = torch.npu.NPUGraph()
    with torch.npu.graph(graph):
        torch_npu._npu_paged_attention(*arguments, workspace=torch_npu._npu_paged_attention_get_workspace(*arguments))
    lengths.fill_(1)
    graph.replay()
    assert_close(out.cpu(), batch.expect()[0])
