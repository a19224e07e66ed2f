"""The fused ops, each against a slow and obvious way to get the same numbers."""

import importlib

import pytest
import torch
import torch_npu
from torch.testing import assert_close

pytestmark = pytest.mark.usefixtures("extension", "seeded")


def test_norms():
    x = torch.randn(3, 8)
    residual = torch.randn(3, 8)
    gamma = torch.randn(8)
    beta = torch.randn(8)
    expected = torch.nn.functional.rms_norm(x + residual, (8,), gamma, 1e-3)
    normed, _, total = torch_npu.npu_add_rms_norm(x.npu(), residual.npu(), gamma.npu(), 1e-3)
    assert_close((normed.cpu(), total.cpu()), (expected, x + residual))
    biased, *_ = torch.ops._C_ascend.npu_add_rms_norm_bias(x.npu(), residual.npu(), gamma.npu(), beta.npu(), 1e-3)
    assert_close(biased.cpu(), expected + beta)


@pytest.mark.parametrize("gamma_shape", [(8,), (2, 8)])
def test_a_norm_of_a_sum_keeps_a_dynamic_size_dynamic(run_and_replay, gamma_shape):
    def normalize(x, residual, gamma):
        return torch.ops._C_ascend.npu_add_rms_norm_bias(x, residual, gamma)

    x = torch.randn(5, 2, 8).npu()
    residual = torch.randn(5, 2, 8).npu()
    gamma = torch.randn(gamma_shape).npu()
    expected = run_and_replay(lambda: normalize(x, residual, gamma))

    # torch refuses to compile if the op ties this size to the residual's constant size.
    torch._dynamo.reset()
    torch._dynamo.mark_dynamic(x, 0)
    compiled = torch.compile(normalize, backend="aot_eager", fullgraph=True)
    assert_close([result.cpu() for result in compiled(x, residual, gamma)], expected)


def test_norms_with_an_offset_and_with_a_cast(extension):
    x = torch.randn(3, 8)
    gamma = torch.randn(8)
    normed, inverse = extension.npu_gemma_rms_norm(x.npu(), gamma.npu(), 1e-3)
    assert_close(normed.cpu(), torch.nn.functional.rms_norm(x, (8,), 1 + gamma, 1e-3))
    assert_close(x * inverse.cpu(), torch.nn.functional.rms_norm(x, (8,), eps=1e-3))
    rounded, wide = extension.npu_rms_norm_cast(x.half().npu(), gamma.half().npu(), 1e-3)
    assert_close(rounded.cpu(), torch.nn.functional.rms_norm(x.half(), (8,), gamma.half(), 1e-3))
    assert torch.equal(wide.cpu(), rounded.cpu().float())


def test_activations():
    x = 4 * torch.randn(3, 8)
    assert_close(torch_npu.npu_swiglu(x.npu()).cpu(), torch.nn.functional.silu(x[:, :4]) * x[:, 4:])
    assert_close(torch_npu.npu_fast_gelu(x.npu()).cpu(), x / (1 + torch.exp(-1.702 * x)))
    for interleaved, gate, up in ((True, x[:, ::2], x[:, 1::2]), (False, x[:, :4], x[:, 4:])):
        found = torch_npu.npu_clipped_swiglu(x.T.npu(), dim=0, alpha=1, limit=2, bias=0.5, interleaved=interleaved)
        assert_close(found.cpu().T, torch.nn.functional.silu(gate.clamp(max=2)) * (up.clamp(-2, 2) + 0.5))


def rotate_as_complex(x, angles, mode):
    """Take each pair of values as a complex number, and turn it."""
    if mode == "half":
        turned = torch.complex(*x.chunk(2, -1)) * (1j * angles).exp()
        return torch.cat((turned.real, turned.imag), -1)
    return torch.view_as_real(torch.complex(x[..., ::2], x[..., 1::2]) * (1j * angles).exp()).flatten(-2)


@pytest.mark.parametrize("mode", ["half", "interleave"])
def test_rotary_embeddings(extension, mode):
    x = torch.randn(3, 2, 8)
    angles = torch.randn(3, 1, 3)
    spread = {"half": angles.tile(2), "interleave": angles.repeat_interleave(2, -1)}[mode].npu()
    expected = rotate_as_complex(x[..., 2:], angles, mode)
    assert_close(torch_npu.npu_rotary_mul(x[..., 2:].npu(), spread.cos(), spread.sin(), mode).cpu(), expected)
    in_place = x.npu()
    extension.inplace_partial_rotary_mul(in_place, spread.cos(), spread.sin(), mode, [2, 8])
    assert_close(in_place.cpu(), torch.cat((x[..., :2], expected), -1))
    extension.inplace_partial_rotary_mul(in_place, spread.cos(), spread.sin(), mode, [2, 8], True)
    assert_close(in_place.cpu(), x)


@pytest.mark.parametrize("mode", ["half", "interleave"])
@pytest.mark.parametrize("sections", [[0, 0, 0], [1, 1, 2]])
def test_mrope_turns_each_section_by_its_own_position(mode, sections):
    query = torch.randn(2, 3, 10)
    frequencies = torch.rand(4)
    table = torch.arange(6)[:, None] * frequencies
    positions = torch.tensor([5, 2])
    angles = table[positions]
    if any(sections):
        positions = torch.tensor([[5, 2], [1, 3], [0, 4]])
        angles = positions[[0, 1, 2, 2]].T * frequencies
    inputs = (positions, query.flatten(1), query[:, 0], torch.cat((table.cos(), table.sin()), -1))
    found = torch_npu.npu_mrope(*(tensor.npu() for tensor in inputs), 10, mrope_section=sections, rotary_mode=mode)
    expected = torch.cat((rotate_as_complex(query[..., :8], angles[:, None], mode), query[..., 8:]), -1)
    assert_close([tensor.cpu() for tensor in found], [expected.flatten(1), expected[:, 0]])


def test_matrix_products(extension):
    x = torch.randn(5, 2, 3)
    weight = torch.randn(2, 3, 4)
    expected = torch.einsum("thk,hkn->thn", x, weight)
    assert_close(torch_npu.npu_transpose_batchmatmul(x.npu(), weight.npu(), perm_x1=(1, 0, 2)).cpu(), expected)
    turned = (x.transpose(0, 1).npu(), weight.mT.npu())
    assert_close(torch_npu.npu_transpose_batchmatmul(*turned, perm_x2=(0, 2, 1), perm_y=(1, 0, 2)).cpu(), expected)
    out = torch.empty(5, 2, 4).npu()
    extension.batch_matmul_transpose(x.npu(), weight.npu(), out)
    assert_close(out.cpu(), expected)
    total = torch.ones(5, 4).npu()
    torch_npu._npu_matmul_add_fp32(x[:, 0].T.npu(), weight[0].npu(), total)
    assert_close(total.cpu(), 1 + expected[:, 0])


@pytest.mark.parametrize(
    ("shift", "ids", "positions", "rejected", "masked", "new_rows"),
    [
        (False, [10, 11, 90, 7, 0, 20, 91, 7], [4, 5, 6, 7, 0, 8, 9, 10], [4], [3, 7], [2, 3, 6, 7]),
        (True, [11, 90, 7, 0, 91, 7], [4, 5, 6, 0, 8, 9], [3], [2, 5], [1, 2, 4, 5]),
    ],
)
def test_eagle_inputs_get_room_for_drafts(extension, shift, ids, positions, rejected, masked, new_rows):
    values = ([10, 11, 12, 20], [4, 5, 6, 8], [90, 91], [0, 3, 4], [1, 3])
    inputs = [torch.tensor(value, dtype=torch.int32).npu() for value in values]
    found = [tensor.cpu() for tensor in extension.npu_copy_and_expand_eagle_inputs(*inputs, 0, 7, 2, shift, len(ids))]
    marked = [mask.nonzero().flatten().tolist() for mask in found[2:4]]
    assert [found[0].tolist(), found[1].tolist(), *marked] == [ids, positions, rejected, masked]
    assert found[4].tolist() == new_rows
    if shift:
        assert found[5].tolist() == [0, 1, 2, 4]


def test_eagle_inputs_of_requests_that_end_past_their_tokens(extension):
    values = ([10, 11, 20, 21], [0, 1, 5, 6], [90, 91], [0, 2, 4], [2, 4])
    inputs = [torch.tensor(value, dtype=torch.int32).npu() for value in values]
    ids, _, _, is_masked, *_ = extension.npu_copy_and_expand_eagle_inputs(*inputs, 0, 7, 2, True, 7)
    assert ids.tolist() == [11, 20, 90, 21, 21, 91, 7]
    assert is_masked.tolist() == [0, 0, 0, 0, 0, 0, 1]


def test_ngram_drafts_repeat_what_followed_the_first_match(extension):
    values = (
        [[1, 2, 3, 1, 0, 0], [1, 2, 1, 0, 0, 0], [4, 5, 0, 0, 0, 0]],
        [4, 3, 2],
        [[2, -1], [2, 1], [6, 99]],
        [0, 1, 0],
    )
    inputs = [torch.tensor(value, dtype=torch.int32).npu() for value in values]
    _, next_tokens, drafts, counts = extension.npu_ngram_spec_decode(*inputs, 10, 2, 3, 4)
    assert inputs[0].tolist() == [[1, 2, 3, 1, 2, 0], [1, 2, 1, 0, 0, 0], [4, 5, 6, 0, 0, 0]]
    assert next_tokens.tolist() == [2, 1, 6]
    assert drafts.tolist() == [[3, 1, 2, -1], [-1] * 4, [-1] * 4]
    assert counts.tolist() == [3, 0, 0]


def test_printing_happens_at_each_replay(extension, capsys):
    tensor = torch.tensor([7]).npu()
    graph = torch.npu.NPUGraph()
    with torch.npu.graph(graph):
        extension.device_print("text")
        extension.device_print_tensor(tensor)
    assert capsys.readouterr().out == ""
    graph.replay()
    assert capsys.readouterr().out == "text\ntensor([7])\n"


def test_top_k_and_top_p_keep_the_best_tokens():
    logits = torch.tensor([[0.1, 0.5, 0.3, 0.1]] * 3).log().npu()
    kept = torch_npu.npu_top_k_top_p(logits, p=torch.tensor([1.0, 0.6, 0.0]).npu(), k=torch.tensor([1, 4, 4]).npu())
    assert kept.isfinite().tolist() == [
        [False, True, False, False],
        [False, True, True, False],
        [False, True, False, False],
    ]


def test_paged_attention_reads_what_was_written_to_the_cache():
    heads = 4
    width = 8
    block = 4
    length = 6
    query = torch.randn(2, heads, width)
    key = torch.randn(length, 2, width)
    value = torch.randn(length, 2, width)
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
    tokens = torch.randn(5, 4)
    logits = torch.randn(5, 4)
    matrices = torch.randn(4, 4, 3)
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
    x = torch.randn(4, 6)
    down = torch.randn(2, 1, 2, 6)
    up = torch.randn(2, 1, 3, 2)
    runs = (torch.tensor([1, -1, 0]).npu(), torch.tensor([2, 1, 1]).npu())
    narrow = torch.zeros(4, 2, device="npu")
    y = torch.ones(4, 5, device="npu")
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
