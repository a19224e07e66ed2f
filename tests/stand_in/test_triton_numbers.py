"""Kernels compute what torch computes, above all in the float types that numpy lacks."""

import itertools
import operator

import pytest
import torch
import triton
import triton.language as tl
from torch_npu.triton_interpreter import operators, values
from triton.language.extra.cann import libdevice

SIZE = 64
HALVES = [torch.bfloat16, torch.float16]


def draw(dtype, *shape, seed=0):
    generator = torch.Generator().manual_seed(seed)
    return (torch.randn(shape or (SIZE,), generator=generator) * 4).to(dtype)


@triton.jit
def _apply(function: tl.constexpr, x, y, out, size: tl.constexpr):
    at = tl.arange(0, size)
    result = function(tl.load(x + at), tl.load(y + at))
    tl.store(out + at, result)


def apply(function, x, y=None, result_type=torch.float32):
    """Run a function of two blocks in a kernel. It stores float32, so that a missing rounding shows."""
    if y is None:
        y = x
    out = torch.empty(len(x), dtype=result_type, device="npu")
    _apply[(1,)](function, x.npu(), y.npu(), out, len(x))
    return out.cpu()


def assert_same(actual, expected):
    torch.testing.assert_close(actual, expected.to(actual.dtype).expand_as(actual), rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize("dtype", HALVES)
class TestHalfPrecision:
    @pytest.mark.parametrize("name", ["add", "sub", "mul", "lt", "le", "gt", "ge", "eq", "ne"])
    def test_operators(self, dtype, name):
        function = getattr(operator, name)
        x = draw(dtype)
        y = draw(dtype, seed=1)
        y[:3] = x[:3]
        # The first launch goes through Triton's checks, and the second takes the quick way.
        for _ in range(2):
            assert_same(apply(function, x, y), function(x, y))

    def test_division_gives_float32(self, dtype):
        x = draw(dtype)
        y = draw(dtype, seed=1)
        assert_same(apply(operator.truediv, x, y), x.float() / y.float())

    def test_a_constant_is_rounded_to_the_blocks_type(self, dtype):
        x = draw(dtype)
        constant = torch.tensor(0.3, dtype=dtype)
        for _ in range(2):
            assert_same(apply(lambda x, y: 1 - x * 0.3, x), 1 - x * constant)
        assert_same(apply(lambda x, y: tl.full((SIZE,), 0.3, x.dtype), x), constant)

    def test_signs_and_choices(self, dtype):
        x = draw(dtype)
        y = draw(dtype, seed=1)
        for _ in range(2):
            assert_same(apply(lambda x, y: -tl.abs(x), x), -x.abs())
            assert_same(apply(tl.maximum, x, y), torch.maximum(x, y))
            assert_same(apply(lambda x, y: tl.where(x < y, x, -2.5), x, y), torch.where(x < y, x, -2.5))
            assert_same(apply(lambda x, y: tl.clamp(x, -1.0, 2.0), x), x.clamp(-1, 2))
            assert_same(apply(lambda x, y: tl.fma(x, y, x), x, y), (x.double() * y + x).to(dtype))

    @pytest.mark.parametrize("name", ["exp", "exp2", "log", "log2", "sqrt", "rsqrt", "sin", "cos", "erf", "floor"])
    def test_math_functions(self, dtype, name):
        x = draw(dtype).abs() / 2
        result = apply(lambda x, y: getattr(tl, name)(x), x)
        assert_same(result, result.to(dtype))
        torch.testing.assert_close(result.to(dtype), getattr(torch, name)(x.float()).to(dtype))

    def test_reductions(self, dtype):
        x = draw(dtype)
        assert_same(apply(lambda x, y: tl.sum(x), x), x.sum())
        assert_same(apply(lambda x, y: x.max(0), x), x.max())
        assert_same(apply(lambda x, y: tl.min(x), x), x.min())
        assert_same(apply(lambda x, y: tl.argmax(x, 0), x), x.argmax())
        assert_same(apply(lambda x, y: tl.argmin(x, -1, tie_break_left=False), x), x.argmin())
        assert_same(apply(lambda x, y: tl.reduce(x, 0, _larger), x), x.max())

    def test_scans(self, dtype):
        x = draw(dtype)
        torch.testing.assert_close(apply(lambda x, y: tl.cumsum(x), x).to(dtype), x.float().cumsum(0).to(dtype))
        backwards = x.float().flip(0).cumsum(0).flip(0)
        torch.testing.assert_close(apply(lambda x, y: tl.cumsum(x, reverse=True), x).to(dtype), backwards.to(dtype))
        assert_same(apply(lambda x, y: tl.associative_scan(x, 0, _larger), x), x.cummax(0).values)
        assert_same(apply(lambda x, y: tl.sort(x), x), x.sort().values)

    def test_dot(self, dtype):
        x = draw(dtype)
        y = draw(dtype, seed=1)
        result = apply(lambda x, y: tl.dot(x.reshape(8, 8), y.reshape(8, 8).T).reshape(SIZE), x, y)
        torch.testing.assert_close(result.view(8, 8), x.view(8, 8).float() @ y.view(8, 8).float().T)

    def test_bitcasts(self, dtype):
        x = draw(dtype)
        assert_same(apply(lambda x, y: x.to(tl.int16, bitcast=True), x), x.view(torch.int16))
        assert_same(apply(lambda x, y: x.to(y.dtype, bitcast=True), x.view(torch.int16), x), x)

    def test_rounding_toward_zero(self, dtype):
        x = draw(torch.float32)
        result = apply(lambda x, y: x.to(y.dtype, fp_downcast_rounding="rtz"), x, x.to(dtype))
        next_out = torch.nextafter(result.to(dtype), (x * torch.inf).to(dtype))
        assert (result.abs() <= x.abs()).all()
        assert (next_out.abs() > x.abs()).all()


@triton.jit
def _larger(a, b):
    return tl.where(a > b, a, b)


@triton.jit
def _add_atomically(total, addends, places, before):
    at = tl.arange(0, 8)
    tl.store(before + at, tl.atomic_add(total + tl.load(places + at), tl.load(addends + at), mask=at < 7), mask=at < 7)


def test_atomic_additions_in_bfloat16_round_one_by_one():
    addends = draw(torch.bfloat16, 8)
    places = torch.tensor([0, 1, 0, 0, 1, 2, 0, 2])
    expected = draw(torch.bfloat16, 3, seed=1)
    total = expected.npu()
    before = torch.zeros(8, device="npu")
    _add_atomically[(1,)](total, addends.npu(), places.npu(), before)
    for at in range(7):
        assert before[at].item() == expected[places[at]].item()
        expected[places[at]] += addends[at]
    assert_same(total.cpu(), expected)


class TestCasts:
    def test_every_bfloat16_its_ties_and_their_neighbours_round_as_in_torch(self):
        upper_halves = torch.arange(-(2**15), 2**15, dtype=torch.int32) << 16
        lower_halves = torch.tensor([0, 0x7FFF, 0x8000, 0x8001, 0xFFFF], dtype=torch.int32)
        x = (upper_halves[:, None] | lower_halves).flatten().view(torch.float32)
        assert_same(apply(lambda x, y: x.to(tl.bfloat16), x), x.bfloat16())
        assert_same(apply(lambda x, y: x, x, result_type=torch.bfloat16), x.bfloat16())

    @pytest.mark.parametrize("other", [torch.float16, torch.float64, torch.int8, torch.int64, torch.bool])
    def test_bfloat16_to_and_from_other_types(self, other):
        narrow = draw(torch.bfloat16)
        wide = (draw(torch.float64) * 7).to(other)
        for _ in range(2):
            assert_same(apply(lambda x, y: x.to(y.dtype), narrow, wide), narrow.to(other))
            assert_same(apply(lambda x, y: y.to(x.dtype), narrow, wide), wide.bfloat16())

    @pytest.mark.parametrize("dtype", [torch.float8_e4m3fn, torch.float8_e5m2])
    def test_float8(self, dtype):
        x = draw(torch.float32)
        assert_same(apply(lambda x, y: x, x, result_type=dtype).float(), x.to(dtype).float())
        assert_same(apply(lambda x, y: x, x.to(dtype)), x.to(dtype).float())


@pytest.mark.parametrize("name", ["tanh", "log1p", "expm1", "atan", "isnan", "isinf", "trunc", "reciprocal"])
def test_libdevice(name):
    x = draw(torch.float32)
    x[:2] = torch.tensor([torch.nan, torch.inf])
    result = apply(lambda x, y: getattr(libdevice, name)(x), x)
    torch.testing.assert_close(result, getattr(torch, name)(x).float(), equal_nan=True)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_quick_operators_agree_with_tritons_own_on_types_values_and_errors():
    def make(dtype, sizes):
        form = values.get_form(dtype, sizes)
        numbers = torch.tensor([3.3, -7.0, 1.0, 120.6]).numpy()[: form.numel.value].reshape(sizes or 1)
        if dtype.is_int():
            numbers = numbers.astype("int64")
        return values.wrap(values.convert(numbers, form), form)

    def describe(method, left, right):
        try:
            result = method(left, right)
        except Exception:
            return "an error"
        return result.form, result.handle.data.dtype, result.handle.data.shape, result.handle.data.tobytes()

    types = [tl.int1, tl.int8, tl.int32, tl.uint32, tl.int64, tl.bfloat16, tl.float16, tl.float32]
    lefts = [make(dtype, (4, 1)) for dtype in types]
    rights = [*(make(dtype, (3,)) for dtype in types), make(tl.int32, ()), 2, -3, 300, 2**31, 0.3, True]
    for name, checked in operators.checked_operators.items():
        for left, right in itertools.product(lefts, rights):
            describe(getattr(tl.tensor, name), left, right)
            quick = describe(getattr(tl.tensor, name), left, right)
            assert quick == describe(checked, left, right), f"{name} of {left} and {right}"
