"""The ops that communicate, between two real processes, against a dense layer that one process works out alone."""

import pytest
import torch
import torch.distributed as dist
import torch_npu
from torch.testing import assert_close
from torch_npu.ops.extension import list_own_schemas, register_declared

from cardlane.testing import run_ranks
from support.quantized import int8s, pack

EXPERTS = 6
WIDTH = 16
# Quantised to int8, a value is off by up to 1/254 of the largest in its row.
QUANTISED = {"rtol": 0, "atol": 0.06}


class Layer:
    """Every rank draws the same weights, and tokens of its own."""

    def __init__(self, rank, token_count=4):
        torch.manual_seed(0)
        self.first = int8s(EXPERTS, WIDTH, 2 * WIDTH, limit=8)
        self.second = int8s(EXPERTS, WIDTH, WIDTH, limit=8)
        self.first_scale = (torch.rand(EXPERTS, 2 * WIDTH) + 1) / 32
        self.second_scale = (torch.rand(EXPERTS, WIDTH) + 1) / 32
        self.first_floats = self.first * self.first_scale[:, None]
        self.second_floats = self.second * self.second_scale[:, None]
        self.rank = rank
        self.ours = slice(3 * rank, 3 * rank + 3)
        self.name = dist.group.WORLD._get_backend(torch.device("npu")).get_hccl_comm_name(rank)
        self.group = (self.name, 2, rank, EXPERTS)
        torch.manual_seed(1 + rank)
        self.x = torch.empty(token_count, WIDTH, device="npu")
        self.experts = torch.empty(token_count, 2, dtype=torch.int32, device="npu")
        self.weights = torch.rand(token_count, 2).npu()
        self.draw_tokens()

    def draw_tokens(self):
        self.x.copy_(torch.randn(self.x.shape))
        self.experts.copy_(torch.rand(len(self.x), EXPERTS).topk(2).indices)

    def work_out(self, apply_expert, mask=True):
        weights = self.weights.cpu() * mask
        result = torch.zeros(self.x.shape)
        for token, experts in enumerate(self.experts.tolist()):
            for choice, expert in enumerate(experts):
                result[token] += weights[token, choice] * apply_expert(self.x[token].cpu(), expert)
        return result

    def multiply(self, x, expert):
        return x @ self.second_floats[expert]

    def feed_forward(self, x, expert):
        gate, up = (x @ self.first_floats[expert]).chunk(2)
        return (gate * gate.sigmoid() * up) @ self.second_floats[expert]

    def build_pass(self, version="_v2", quant_mode=0, count_type=1, **shared):
        dispatch = getattr(torch_npu, f"npu_moe_distribute_dispatch{version}")
        combine = getattr(torch_npu, f"npu_moe_distribute_combine{version}")
        matrices = self.second_floats[self.ours].npu()

        def run():
            rows, scales, assist, counts, received, *_ = dispatch(
                self.x, self.experts, *self.group, quant_mode=quant_mode, expert_token_nums_type=count_type, **shared
            )
            if quant_mode:
                rows = rows * scales[:, None]
            (rows,) = torch_npu.npu_grouped_matmul(
                [rows], [matrices], group_list=counts, group_list_type=count_type, group_type=0, split_item=2
            )
            return combine(rows, self.experts, assist, received, self.weights, *self.group, **shared)

        return run


def check_dispatch_and_combine(rank):
    layer = Layer(rank)
    for version in ("", "_v2"):
        assert_close(layer.build_pass(version)().cpu(), layer.work_out(layer.multiply))
    assert_close(layer.build_pass(quant_mode=2, count_type=0)().cpu(), layer.work_out(layer.multiply), **QUANTISED)
    by_choice = torch.rand(4, 2) < 0.5
    assert_close(layer.build_pass(x_active_mask=by_choice.npu())().cpu(), layer.work_out(layer.multiply, by_choice))
    uneven = Layer(rank, token_count=1 + 4 * rank)
    assert_close(uneven.build_pass(global_bs=12)().cpu(), uneven.work_out(uneven.multiply))


def check_a_replay_routes_anew(rank):
    layer = Layer(rank)
    mask = torch.ones(4, dtype=torch.bool, device="npu")
    run = layer.build_pass(x_active_mask=mask)
    graph = torch.npu.NPUGraph()
    with torch.npu.graph(graph):
        result = run()
    for active_tokens in (4, 3 * rank, 0):
        layer.draw_tokens()
        mask.copy_(torch.arange(4) < active_tokens)
        graph.replay()
        assert_close(result.cpu(), layer.work_out(layer.multiply, mask.cpu()[:, None]))


def check_the_fused_layer(rank):
    layer = Layer(rank)
    nothing = [torch.tensor([])]
    first = layer.first[layer.ours]
    second = layer.second[layer.ours]
    floats = [[layer.first_floats[layer.ours].npu()], [layer.second_floats[layer.ours].npu()]]
    scales = [scale[layer.ours].view(torch.int32).long().npu() for scale in (layer.first_scale, layer.second_scale)]
    biases = [list(8 * matrices[0].sum(1)) for matrices in floats]
    out = torch.empty_like(layer.x)
    counts = torch.empty(3, dtype=torch.int32, device="npu")

    def run(weights, scales, biases, room=100, mask=None):
        inputs = (layer.x, *weights, layer.experts, *scales, *biases, layer.weights)
        torch.ops._C_ascend.dispatch_ffn_combine(*inputs, layer.name, room, out, counts, mask)

    graph = torch.npu.NPUGraph()
    with torch.npu.graph(graph):
        run(floats, [nothing, nothing], [nothing, nothing])
    graph.replay()
    assert_close(out.cpu(), layer.work_out(layer.feed_forward))
    all_choices = torch.nn.functional.one_hot(layer.experts.long().cpu(), EXPERTS).sum((0, 1)).npu()
    dist.all_reduce(all_choices)
    assert counts.tolist() == all_choices[layer.ours].tolist()

    mask = torch.tensor([True, False, True, True])
    run([[first.npu()], [second.npu()]], [[scale.flatten()] for scale in scales], [nothing, nothing], mask=mask.npu())
    assert_close(out.cpu(), layer.work_out(layer.feed_forward, mask[:, None]), **QUANTISED)
    run([list(pack(first)), list(pack(second))], [list(scale) for scale in scales], biases)
    assert_close(out.cpu(), layer.work_out(layer.feed_forward), **QUANTISED)

    layer.experts.copy_(torch.tensor([0, 1]))
    run(floats, [nothing, nothing], [nothing, nothing], room=8)
    assert_close(out.cpu(), layer.work_out(layer.feed_forward, torch.tensor([True, False])))


def check_matmul_and_reduce_scatter(rank):
    layer = Layer(rank)
    x = layer.first[:2, :4, :WIDTH]
    products = x.float() @ layer.second_floats[:2]
    own_rows = slice(2 * rank, 2 * rank + 2)
    result = torch_npu.npu_mm_reduce_scatter_base(x[rank].float().npu(), layer.second_floats[rank].npu(), layer.name, 2)
    assert_close(result.cpu(), products.sum(0)[own_rows])
    scales = {"x1_scale": torch.full([4, 1], 2.0).npu(), "x2_scale": layer.second_scale[rank, None].npu()}
    inputs = (x[rank].npu(), layer.second[rank].npu(), layer.name, 2)
    result = torch_npu.npu_mm_reduce_scatter_base(*inputs, **scales, output_dtype=torch.float32)
    assert_close(result.cpu(), 2 * products.sum(0)[own_rows])


def check_mistakes_are_errors(rank):
    with pytest.raises(RuntimeError, match=r"global_bs .* on rank"):
        Layer(rank, token_count=1 + rank).build_pass()()
    layer = Layer(rank)
    dispatch = torch_npu.npu_moe_distribute_dispatch_v2
    with pytest.raises(RuntimeError, match="global_bs=4 is not"):
        layer.build_pass(global_bs=4)()
    with pytest.raises(RuntimeError, match="active tokens must come before"):
        layer.build_pass(x_active_mask=torch.tensor([True, False, True, True]).npu())()
    with pytest.raises(RuntimeError, match="for 6 experts"):
        dispatch(layer.x, layer.experts + EXPERTS, *layer.group)
    with pytest.raises(RuntimeError, match="ep_rank_id="):
        dispatch(layer.x, layer.experts, layer.name, 2, 1 - rank, EXPERTS)
    with pytest.raises(RuntimeError, match="No HCCL group"):
        dispatch(layer.x, layer.experts, "unknown", 2, rank, EXPERTS)
    mask = torch.tensor([True, True, False, False]).npu()
    rows, _, assist, _, received, *_ = dispatch(layer.x, layer.experts, *layer.group, x_active_mask=mask)
    with pytest.raises(RuntimeError, match="x_active_mask of its dispatch"):
        torch_npu.npu_moe_distribute_combine_v2(rows, layer.experts, assist, received, layer.weights, *layer.group)


def run_checks(rank):
    register_declared(list_own_schemas(), "_C_ascend")
    torch.npu.set_device(rank.index)
    dist.init_process_group("hccl")
    check_dispatch_and_combine(rank.index)
    check_a_replay_routes_anew(rank.index)
    check_the_fused_layer(rank.index)
    check_matmul_and_reduce_scatter(rank.index)
    check_mistakes_are_errors(rank.index)
    dist.barrier()


@pytest.mark.cards(2)
def test_ops_that_communicate():
    """All checks share two processes, whose start takes longer than the checks do."""
    run_ranks(run_checks, 2, timeout=120)
