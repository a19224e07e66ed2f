"""A Triton kernel that is launched inside `torch.compile`."""

import pytest
import torch
import triton
import triton.language as tl
from torch.testing import assert_close


@triton.heuristics({"HAS_BIAS": lambda arguments: arguments["bias"] is not None})
@triton.jit
def scale_rows(source, target, bias, stride, factor, HAS_BIAS: tl.constexpr, WIDTH: tl.constexpr):
    columns = tl.arange(0, WIDTH)
    row = tl.load(source + tl.program_id(0) * stride + columns) * factor
    if HAS_BIAS:
        row += tl.load(bias + columns)
    tl.store(target + tl.program_id(0) * WIDTH + columns, row)


def scale_left_half(x, bias):
    target = x.new_empty(x.shape[0], 4)
    scale_rows[lambda _: (x.shape[0],)]((x + 1)[:, :4], target, bias, x.stride(0), 0.5, WIDTH=4)
    return target - 1


@pytest.mark.parametrize("has_bias", [False, True])
def test_one_graph_launches_the_kernel_for_any_number_of_rows(run_and_replay, has_bias):
    compiled = torch.compile(scale_left_half, backend="aot_eager", fullgraph=True)
    bias = torch.arange(4.0) * has_bias
    given = {False: None, True: torch.nn.Parameter(bias.npu())}[has_bias]
    x = torch.randn(5, 8).npu()
    torch._dynamo.mark_dynamic(x, 0)
    with torch.inference_mode():
        assert_close(compiled(x, given).cpu(), (x.cpu()[:, :4] + 1) / 2 + bias - 1)
        fewer = x[:3].clone()
        assert_close(run_and_replay(lambda: compiled(fewer, given)), (x.cpu()[:3, :4] + 1) / 2 + bias - 1)
