"""The fused ops, each against a slow and obvious way to get the same numbers."""

import importlib

import pytest
import torch
import torch_npu
from torch.testing import assert_close

pytestmark = pytest.mark.usefixtures("extension")


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def test_norms():
    x, residual, gamma, beta = torch.randn(3, 8), torch.randn(3, 8), torch.randn(8), torch.randn(8)
    expected = torch.nn.functional.rms_norm(x + residual, (8,), gamma, 1e-3)
    normed, _, total = torch_npu.npu_add_rms_norm(x.npu(), residual.npu(), gamma.npu(), 1e-3)
    assert_close((normed.cpu(), total.cpu()), (expected, x + residual))
    biased, *_ = torch.ops._C_ascend.npu_add_rms_norm_bias(x.npu(), residual.npu(), gamma.npu(), beta.npu(), 1e-3)
    assert_close(biased.cpu(), expected + beta)


def test_top_k_and_top_p_keep_the_best_tokens():
    logits = torch.tensor([[0.1, 0.5, 0.3, 0.1]] * 3).log().npu()
    kept = torch_npu.npu_top_k_top_p(logits, p=torch.tensor([1.0, 0.6, 0.0]).npu(), k=torch.tensor([1, 4, 4]).npu())
    assert kept.isfinite().tolist() == [
        [False, True, False, False],
        [False, True, True, False],
        [False, True, False, False],
    ]


def test_paged_attention_reads_what_was_written_to_the_cache():
    heads, width, block, length = 4, 8, 4, 6
    query, key, value = torch.randn(2, heads, width), torch.randn(length, 2, width), torch.randn(length, 2, width)
    caches = [torch.zeros(5, block, 2, width, device="npu") for _ in range(2)]
    slots = torch.tensor([12, 13, 14, 15, 4, 5, -1])
    padded = [torch.cat([tensor, torch.ones(1, 2, width)]).npu() for tensor in (key, value)]
    torch_npu.npu_scatter_pa_kv_cache(*padded, *caches, slots.npu(), cache_mode="Norm")
    assert caches[0][-1].abs().sum().item() == 0
    arguments = {
        "atten_mask": torch.ones(2048, 2048).triu(1).bool().npu(),
        "block_table": torch.tensor([[3, 1]]).npu(),
        "actual_seq_lengths": [2],
        "actual_seq_lengths_kv": [length],
        "block_size": block,
        "num_heads": heads,
        "num_key_value_heads": 2,
        "scale": 0.5,
        "input_layout": "TND",
        "sparse_mode": 3,
    }
    inputs = (query.npu(), *(cache.flatten(2) for cache in caches))
    output, _ = torch_npu.npu_fused_infer_attention_score(*inputs, **arguments)
    for token, seen in enumerate((length - 1, length)):
        for head in range(heads):
            weights = (0.5 * key[:seen, head // 2] @ query[token, head]).softmax(0)
            assert_close(output[token, head].cpu(), weights @ value[:seen, head // 2])
    out = [torch.zeros_like(output), torch.empty(1, device="npu")]
    torch_npu.npu_fused_infer_attention_score.out(*inputs, **arguments, out=out)
    assert_close(out[0].cpu(), output.cpu())


def test_routing_gives_each_token_the_weighted_sum_of_this_ranks_experts():
    tokens, logits, matrices = torch.randn(5, 4), torch.randn(5, 4), torch.randn(4, 4, 3)
    weights, experts, _ = torch_npu.npu_moe_gating_top_k(logits.npu(), 2, renorm=1)
    routing = {"expert_num": 4, "expert_tokens_num_type": 1, "expert_tokens_num_flag": True}
    rows, where, counts, _ = torch_npu.npu_moe_init_routing_v2(
        tokens.npu(), experts, active_expert_range=[2, 4], **routing
    )
    grouping = {"group_list": counts, "group_list_type": 1, "group_type": 0, "split_item": 2}
    (products,) = torch_npu.npu_grouped_matmul([rows], [matrices[2:].npu()], **grouping)
    result = torch_npu.npu_moe_token_unpermute(products, where.abs(), weights * (experts >= 2))
    for token in range(5):
        best = logits[token].topk(2)
        shares = zip(best.values.softmax(0), best.indices, strict=True)
        parts = [share * tokens[token] @ matrices[expert] for share, expert in shares if expert >= 2]
        assert_close(result[token].cpu(), sum(parts, torch.zeros(3)))


def test_lora_ops_add_each_tokens_own_adapter_to_a_slice():
    x, down, up = torch.randn(4, 6), torch.randn(2, 1, 2, 6), torch.randn(2, 1, 3, 2)
    runs = (torch.tensor([1, -1, 0]).npu(), torch.tensor([2, 1, 1]).npu())
    narrow, y = torch.zeros(4, 2, device="npu"), torch.ones(4, 5, device="npu")
    torch.ops._C_ascend.sgmv_shrink(x.npu(), down.npu(), *runs, narrow, 0.5)
    torch.ops._C_ascend.sgmv_expand(narrow, up.npu(), *runs, y, 2, 3)
    expected = torch.ones(4, 5)
    for token, adapter in ((0, 1), (1, 1), (3, 0)):
        expected[token, 2:] += 0.5 * up[adapter, 0] @ down[adapter, 0] @ x[token]
    assert_close(y.cpu(), expected)


@pytest.mark.parametrize(
    ("call", "named"),
    [
        (lambda x: torch_npu.npu_ffn(x), "torch_npu.npu_ffn has no stand-in on the virtual device"),
        (lambda x: torch.ops.npu.npu_ffn(x), "torch.ops.npu.npu_ffn has no stand-in on the virtual device"),
        (lambda x: torch_npu.npu_fused_infer_attention_score(x, x, x, input_layout="NTD"), "input_layout='NTD'"),
        (lambda x: torch_npu.npu_fused_infer_attention_score(x, x, x, pse_shift=x), "pse_shift=<a tensor>"),
        (lambda x: torch_npu.npu_fused_infer_attention_score_v2(x, x, x, sparse_mode=9), "sparse_mode=9"),
        (lambda x: torch_npu.npu_fusion_attention(x, x, x, 1, "TND", keep_prob=0.5), "keep_prob=0.5"),
        (lambda x: torch_npu.npu_scatter_pa_kv_cache(x, x, x, x, x), "cache_mode='PA_NZ'"),
        (lambda x: torch_npu.npu_moe_token_unpermute(x, x, None, True), "padded_mode=True"),
        (lambda x: torch_npu.npu_format_cast(x, 29, customize_dtype=torch.int8), "customize_dtype"),
        (lambda x: importlib.import_module("torchair").get_npu_backend(), "torchair.get_npu_backend"),
    ],
)
def test_what_is_not_implemented_is_an_error_that_names_it(call, named):
    with pytest.raises(NotImplementedError, match=named):
        call(torch.ones(2, 2, device="npu"))


def test_a_fused_op_refuses_host_tensors():
    with pytest.raises(NotImplementedError, match="CPU"):
        torch_npu.npu_swiglu(torch.ones(2))
