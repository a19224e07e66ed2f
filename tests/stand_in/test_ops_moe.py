"""One rank's MoE ops, against loops over tokens."""

import pytest
import torch
import torch_npu
from torch.testing import assert_close

from support.quantized import int8s, pack

pytestmark = pytest.mark.usefixtures("extension", "seeded")

COUNTS = [2, 0, 3]
EXPERT_OF_ROW = [0, 0, 2, 2, 2]
ONE_OUTPUT = {"group_type": 0, "split_item": 2}


def multiply_rows(x, matrices):
    return torch.stack([x[row].float() @ matrices[expert].float() for row, expert in enumerate(EXPERT_OF_ROW)])


def assert_quantizes(results, expected):
    quantized, scales = results[:2]
    expected_scales = expected.abs().amax(1) / 127
    assert_close(scales, expected_scales)
    assert_close(quantized.float(), expected / expected_scales[:, None], rtol=0, atol=0.501)


@pytest.mark.parametrize(("group_select_mode", "chosen"), [(0, [0, 1]), (1, [3, 2])])
def test_gating_chooses_in_the_best_group_and_the_bias_sways_only_the_choice(run_and_replay, group_select_mode, chosen):
    scores = torch.tensor([[0.9, 0.1, 0.6, 0.4]])
    logits = scores.logit().npu()
    bias = torch.tensor([0, 0, 0, 0.3]).npu()
    options = {"k_group": 1, "group_count": 2, "group_select_mode": group_select_mode, "renorm": 0, "norm_type": 1}
    options |= {"out_flag": True, "routed_scaling_factor": 2.5, "eps": 1e-20}
    expected = [2.5 * scores[:, chosen] / scores[:, chosen].sum(), torch.tensor([chosen]).int(), scores]
    assert_close(run_and_replay(lambda: torch_npu.npu_moe_gating_top_k(logits, 2, bias=bias, **options)), expected)
    own = run_and_replay(lambda: torch.ops._C_ascend.moe_gating_top_k(logits, 2, bias_opt=bias, **options))
    assert_close(own, expected)


def test_softmax_gating_prefers_the_first_of_equal_experts(run_and_replay):
    logits = torch.tensor([[0.2, 0.6, 0.2], [0.5, 0.1, 0.4]]).log().npu()
    weights, experts, places = run_and_replay(lambda: torch_npu.npu_moe_gating_top_k_softmax(logits, None, 2))
    assert_close(weights, torch.tensor([[0.6, 0.2], [0.5, 0.4]]))
    assert experts.tolist() == [[1, 0], [0, 2]]
    assert places.tolist() == [[0, 2], [1, 3]]


@pytest.mark.parametrize(("count_type", "counts"), [(0, [1, 3]), (1, [1, 2])])
@pytest.mark.parametrize("op", ["npu.npu_moe_init_routing_v2", "_C_ascend.npu_moe_init_routing_custom"])
def test_routing_sorts_and_quantises_this_ranks_rows(run_and_replay, op, count_type, counts):
    namespace, name = op.split(".")
    route = getattr(getattr(torch.ops, namespace), name)
    x = torch.randn(3, 4)
    inputs = (x.npu(), torch.tensor([[2, 0], [3, 1], [0, 2]]).int().npu())
    options = {"expert_num": 4, "active_expert_range": [1, 3], "quant_mode": 1, "expert_tokens_num_flag": True}
    rows, places, sizes, scales = run_and_replay(lambda: route(*inputs, **options, expert_tokens_num_type=count_type))
    assert places.tolist() == [1, -1, -1, 0, -1, 2]
    assert sizes.tolist() == counts
    assert_quantizes((rows[:3], scales[:3]), x[[1, 0, 2]])


def test_unpermute_undoes_permute(run_and_replay):
    x = torch.randn(3, 4)
    weights = torch.rand(3, 2)
    inputs = (x.npu(), torch.tensor([[2, 0], [3, 1], [0, 2]]).npu())
    rows, places = run_and_replay(lambda: torch_npu.npu_moe_token_permute(*inputs))
    assert_close(rows, x[[0, 2, 1, 0, 2, 1]])
    back = (rows.npu(), places.npu(), weights.npu())
    assert_close(run_and_replay(lambda: torch_npu.npu_moe_token_unpermute(*back)), x * weights.sum(1, keepdim=True))


def test_a_rank_may_get_no_rows():
    rows = torch.empty(0, 4, device="npu")
    experts = torch.empty(0, dtype=torch.int32, device="npu")
    assert torch_npu.npu_moe_token_permute(rows, experts)[0].shape == (0, 4)
    *_, counts, _ = torch_npu.npu_moe_init_routing_v2(rows, experts[:, None], expert_num=2, expert_tokens_num_flag=True)
    assert counts.tolist() == [0, 0]
    (product,) = torch_npu.npu_grouped_matmul([rows], [torch.ones(2, 4, 3).npu()], group_list=counts, **ONE_OUTPUT)
    assert product.shape == (0, 3)


@pytest.mark.parametrize("split", [lambda stack: [stack.npu()], lambda stack: list(stack.npu())], ids=["stack", "list"])
def test_grouped_matmul_in_floats_as_w8a8_and_as_w4a16(run_and_replay, split):
    def multiply(x, weight, **options):
        inputs = ([x.npu()], split(weight))
        options |= {"group_list": torch.tensor(COUNTS).npu(), "group_list_type": 1, **ONE_OUTPUT}
        return run_and_replay(lambda: torch_npu.npu_grouped_matmul(*inputs, **options))[0]

    x = torch.randn(5, 4)
    weight = int8s(3, 4, 8, limit=8)
    bias, scale = torch.rand(2, 3, 8)
    assert_close(multiply(x, weight.float(), bias=split(bias)), multiply_rows(x, weight) + bias[EXPERT_OF_ROW])

    group_scales, offsets = torch.rand(2, 3, 2, 8)
    matrices = (weight + offsets.repeat_interleave(2, 1)) * group_scales.repeat_interleave(2, 1)
    result = multiply(x, pack(weight), antiquant_scale=split(group_scales), antiquant_offset=split(offsets))
    assert_close(result, multiply_rows(x, matrices))

    x = int8s(5, 4)
    token_scales = torch.rand(5)
    assert_close(multiply(x, weight, output_dtype=torch.int32), multiply_rows(x, weight).int())
    result = multiply(x, weight, scale=split(scale), per_token_scale=[token_scales.npu()], output_dtype=torch.float16)
    assert_close(result, (multiply_rows(x, weight) * scale[EXPERT_OF_ROW] * token_scales[:, None]).half())


@pytest.mark.parametrize("limit", [0.0, 0.5])
def test_the_fused_swiglu_ops_agree_with_their_parts(run_and_replay, limit):
    ops = torch.ops._C_ascend
    x = int8s(5, 4)
    weight = int8s(3, 4, 16, limit=8)
    scale = torch.rand(3, 16) / 100
    token_scales = torch.rand(5)
    gate, up = (multiply_rows(x, weight) * scale[EXPERT_OF_ROW] * token_scales[:, None]).chunk(2, 1)
    if limit:
        gate = gate.clamp(max=limit)
        up = up.clamp(-limit, limit)
    expected = gate * gate.sigmoid() * up

    counts = torch.tensor(COUNTS).npu()
    stacked = (x.npu(), weight.npu(), scale.npu(), token_scales.npu(), counts.cumsum(0))
    listed = (stacked[0], list(stacked[1]), list(stacked[2]), *stacked[3:])
    int4 = (stacked[0], pack(weight), *stacked[2:])
    int4_listed = (listed[0], list(int4[1]), *listed[2:4], counts)
    bias = (8 * weight.sum(1) * scale).npu()
    for call in (
        lambda: ops.grouped_matmul_swiglu_quant_weight_nz(*stacked, swiglu_limit=limit),
        lambda: ops.grouped_matmul_swiglu_quant_weight_nz_tensor_list(*listed, swiglu_limit=limit),
        lambda: ops.grouped_matmul_swiglu_quant(*int4, bias=bias, swiglu_limit=limit),
        lambda: ops.grouped_matmul_swiglu_quant_v2(
            *int4_listed, weight_assist_matrix=list(bias), group_list_type=1, swiglu_limit=limit
        ),
    ):
        assert_quantizes(run_and_replay(call), expected)

    product = multiply_rows(x, weight).int().npu()
    options = {"weight_scale": stacked[2], "activation_scale": stacked[3], "group_index": counts, "quant_mode": 1}
    options |= {"swiglu_mode": 1, "clamp_limit": limit, "glu_alpha": 1.7, "glu_bias": 1.0}
    results = run_and_replay(lambda: ops.npu_dequant_swiglu_quant(product, **options))
    assert_quantizes(results, gate * (1.7 * gate).sigmoid() * (up + 1))


@pytest.mark.parametrize(
    ("group_list", "complaint"), [([3, 2, 5], "don't fit"), ([2, 2, 6], "don't fit 5 rows"), ([2, 5], "2 groups")]
)
def test_a_group_list_that_does_not_fit_is_an_error(group_list, complaint):
    inputs = ([torch.ones(5, 4).npu()], [torch.ones(3, 4, 2).npu()])
    with pytest.raises(RuntimeError, match=complaint):
        torch_npu.npu_grouped_matmul(*inputs, group_list=torch.tensor(group_list).npu(), **ONE_OUTPUT)


@pytest.mark.parametrize(
    ("call", "named"),
    [
        (lambda x: torch_npu.npu_moe_gating_top_k(x, 1, norm_type=2), "norm_type=2"),
        (lambda x: torch_npu.npu_moe_gating_top_k_softmax(x, x[0].bool()), "finished="),
        (lambda x: torch_npu.npu_moe_init_routing_v2(x, x, expert_tokens_num_flag=True, active_num=1), "active_num=1"),
        (lambda x: torch_npu.npu_moe_init_routing_v2(x, x, expert_tokens_num_flag=True, x_dtype=1), "x_dtype="),
        (lambda x: torch_npu.npu_grouped_matmul([x], [x], act_type=1, **ONE_OUTPUT), "act_type=1"),
        (lambda x: torch.ops._C_ascend.npu_dequant_swiglu_quant(x), "quant_mode=0"),
        (lambda x: torch_npu.npu_moe_distribute_dispatch_v2(x, x, "", 2, 0, 2, tp_world_size=2), "tp_world_size=2"),
    ],
)
def test_what_is_not_implemented_is_an_error_that_names_it(call, named):
    with pytest.raises(NotImplementedError, match=named):
        call(torch.ones(2, 2, device="npu"))


def test_histc_counts_integer_expert_ids():
    counts = torch.histc(torch.tensor([[2, 0], [2, 3]], dtype=torch.int32).npu(), bins=4, min=0, max=4)
    assert_close(counts.cpu(), torch.tensor([1, 0, 2, 1], dtype=torch.int32))


def test_rows_that_were_sent_can_be_freed_and_then_not_read():
    rows = torch.ones(256, 256, device="npu")
    allocated = torch.npu.memory_allocated()
    rows.untyped_storage().resize_(0)
    assert torch.npu.memory_allocated() <= allocated - rows.numel() * 4
    with pytest.raises(RuntimeError, match="not resizable"):
        rows.sum()
