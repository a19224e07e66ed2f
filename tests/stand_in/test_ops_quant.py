"""The quantising ops, against the vendor's formulas worked out in integers or float64."""

import pytest
import torch
import torch_npu
from torch.testing import assert_close

from support.quantized import int8s, pack

pytestmark = pytest.mark.usefixtures("extension", "seeded")


def unpack(words):
    nibbles = (words.cpu().unsqueeze(-1) >> torch.arange(0, 32, 4)) & 15
    return torch.where(nibbles > 7, nibbles - 16, nibbles).flatten(-2)


@pytest.mark.parametrize(("scale", "div_mode"), [(0.5, True), (2.0, False)])
def test_quantize_rounds_half_to_even_and_saturates(run_and_replay, scale, div_mode):
    x = torch.tensor([[0.25, 0.75, -0.8, 100, -100]]).npu()
    scales = torch.full([5], scale).npu()
    zero_points = torch.full([5], 2.0).npu()
    result = run_and_replay(lambda: torch_npu.npu_quantize(x, scales, zero_points, torch.qint8, -1, div_mode))
    assert_close(result, torch.tensor([[2, 4, 0, 127, -128]], dtype=torch.int8))


def test_int4_has_its_first_value_in_the_lowest_bits(run_and_replay):
    values = torch.tensor([[1, 2, 3, 7, -8, -1, 0, 5]])
    assert pack(values).tolist() == [[0x50F87321]]
    too_wide = torch.tensor([[1.0, 2, 3, 70, -80, -1, 0, 5]]).npu()
    one = torch.ones(1).npu()
    packed = run_and_replay(lambda: torch_npu.npu_quantize(too_wide, one, None, torch.quint4x2, -1, False))
    assert packed.tolist() == [[0x50F87321]]


def test_dynamic_quant_scales_each_token_and_keeps_a_row_of_zeros(run_and_replay):
    x = torch.tensor([[127.0, -50, 0.7, 0], [0, 0, 0, 0]]).npu()
    smooth = torch.tensor([2.0, 1, 4, 1]).npu()
    quantized, scales = run_and_replay(lambda: torch_npu.npu_dynamic_quant(x, smooth_scales=smooth))
    assert quantized.tolist() == [[127, -25, 1, 0], [0, 0, 0, 0]]
    assert scales.tolist() == [2, 0]


def test_dynamic_quant_to_int4(run_and_replay):
    x = torch.tensor([[-14.0, 2, 4, 6.4, 0, 0, 12, -3.2]]).npu()
    quantized, scales = run_and_replay(lambda: torch_npu.npu_dynamic_quant(x, dst_type=torch.quint4x2))
    assert unpack(quantized).tolist() == [[-7, 1, 2, 3, 0, 0, 6, -2]]
    assert scales.tolist() == [2]


def test_kronecker_quant_multiplies_from_both_sides_and_clips():
    x = torch.randn(3, 4, 8)
    left = torch.randn(4, 4)
    right = torch.randn(8, 8)
    quantized, scales = torch_npu.npu_kronecker_quant(x.npu(), left.npu(), right.npu(), 0.5, torch.int32)
    expected = x.flatten(1) @ torch.kron(left.T.contiguous(), right)
    assert_close(scales.cpu(), expected.abs().amax(1) / 14)
    assert_close(unpack(quantized).flatten(1), (expected / scales.cpu()[:, None]).round().clamp(-8, 7).long())


def test_quantising_norms(run_and_replay):
    x, residual = torch.randn(2, 3, 8)
    gamma, beta, scales, zero_points = torch.rand(4, 8) + 0.1
    normed = torch.nn.functional.rms_norm(x + residual, (8,), gamma, 0.1) + beta
    inputs = (x.npu(), residual.npu(), gamma.npu())
    options = {"beta": beta.npu(), "epsilon": 0.1}
    static = (scales.npu() / 20, zero_points.npu())

    quantized, _, total = run_and_replay(lambda: torch_npu.npu_add_rms_norm_quant(*inputs, *static, **options))
    assert_close(quantized, (normed / scales * 20 + zero_points).round().clamp(-128, 127).to(torch.int8))
    assert_close(total, x + residual)

    expected_scales = normed.abs().amax(1) / 127
    expected = [(normed / expected_scales[:, None]).round().to(torch.int8), expected_scales]
    quantized, _, total, token_scales, _ = run_and_replay(
        lambda: torch_npu.npu_add_rms_norm_dynamic_quant(*inputs, **options, output_mask=[True, False])
    )
    assert_close([quantized, token_scales], expected)
    assert_close(total, x + residual)
    total = total.npu()
    alone = run_and_replay(lambda: torch.ops._C_ascend.npu_rms_norm_dynamic_quant(total, inputs[2], **options))
    assert_close(alone, expected)


def test_an_int32_product_is_exact_beyond_what_float32_holds():
    x = torch.randint(100, 128, (2, 3001), dtype=torch.int8)
    weight = torch.randint(100, 128, (3001, 16), dtype=torch.int8)
    bias = torch.arange(16, dtype=torch.int32)
    unused_scale = torch.full([16], 3.0).npu()
    result = torch_npu.npu_quant_matmul(x.npu(), weight.npu(), unused_scale, bias=bias.npu(), output_dtype=torch.int32)
    assert_close(result.cpu(), x.int() @ weight.int() + bias)


@pytest.mark.parametrize("bias_dtype", [torch.int32, torch.float32])
@pytest.mark.parametrize("scale_dtype", [torch.float32, torch.int64])
def test_quant_matmul_adds_an_integer_bias_before_the_scales_and_a_float_after(run_and_replay, bias_dtype, scale_dtype):
    x = int8s(3, 16)
    weight = int8s(16, 4)
    scale = torch.rand(4) / 100
    token_scales = torch.rand(3)
    bias = torch.tensor([900, -700, 500, 300], dtype=bias_dtype)
    product = x.double() @ weight.double()
    if bias_dtype == torch.int32:
        expected = (product + bias) * scale * token_scales[:, None]
    else:
        expected = product * scale * token_scales[:, None] + bias
    if scale_dtype == torch.int64:
        scale = scale.view(torch.int32).long()
    inputs = (x.npu(), weight.npu(), scale.npu())
    options = {"pertoken_scale": token_scales.npu(), "bias": bias.npu(), "output_dtype": torch.float16}
    assert_close(run_and_replay(lambda: torch_npu.npu_quant_matmul(*inputs, **options)), expected.half())


@pytest.mark.parametrize("pack_weight", [pack, lambda weight: pack(weight.T.contiguous()).T], ids=["rows", "columns"])
def test_quant_matmul_of_int4(run_and_replay, pack_weight):
    x = int8s(3, 16, limit=8)
    weight = int8s(16, 24, limit=8)
    inputs = (pack(x), pack_weight(weight), torch.full([1], 0.5).npu())
    result = run_and_replay(lambda: torch_npu.npu_quant_matmul(*inputs, output_dtype=torch.float16))
    assert_close(result, (x.float() @ weight.float() / 2).half())


@pytest.mark.parametrize(("group_size", "scale_shape"), [(0, (8,)), (0, (1, 8)), (4, (3, 8))])
@pytest.mark.parametrize("store", [torch.Tensor.npu, pack], ids=["int8", "int4"])
def test_weight_quant_matmul(run_and_replay, group_size, scale_shape, store):
    x = torch.randn(2, 12)
    weight = int8s(12, 8, limit=8)
    scale, offset = torch.rand(2, *scale_shape)
    bias = torch.randn(8)
    group_of_row = torch.arange(12) // (group_size or 12)
    matrix = (weight + offset.view(-1, 8)[group_of_row]) * scale.view(-1, 8)[group_of_row]
    inputs = (x.npu(), store(weight), scale.npu(), offset.npu())
    options = {"bias": bias.npu(), "antiquant_group_size": group_size}
    assert_close(run_and_replay(lambda: torch_npu.npu_weight_quant_batchmatmul(*inputs, **options)), x @ matrix + bias)


@pytest.mark.parametrize(
    ("call", "named"),
    [
        (lambda x: torch_npu.npu_dynamic_quant(x, dst_type=torch.float8_e4m3fn), "dst_type="),
        (lambda x: torch_npu.npu_dynamic_quant(x, quant_mode="pertensor"), "quant_mode='pertensor'"),
        (lambda x: torch_npu.npu_quantize(x, x[0], None, torch.qint8, 0), "axis=0"),
        (lambda x: torch_npu.npu_quant_matmul(x, x, x[0], output_dtype=torch.float16), "x1 of torch.float32"),
        (lambda x: torch_npu.npu_quant_matmul(x, x, x[0]), "output_dtype=None"),
        (lambda x: torch_npu.npu_add_rms_norm_quant(x, x, x[0], x[0], None, scales2=x[0]), "scales2="),
        (lambda x: torch_npu.npu_add_rms_norm_dynamic_quant(x, x, x[0], output_mask=[True, True]), "output_mask="),
        (lambda x: torch_npu.npu_weight_quant_batchmatmul(x, x.char(), x), "antiquant_group_size=0"),
    ],
)
def test_what_is_not_implemented_is_an_error_that_names_it(call, named):
    with pytest.raises(NotImplementedError, match=named):
        call(torch.ones(2, 2, device="npu"))
