"""Kernels mean what they mean to triton-ascend's compiler, and launches follow its rules."""

import os
import subprocess
import sys
import textwrap

import pytest
import torch
import triton
import triton.language as tl
from triton.language.extra.cann import extension
from triton.runtime.errors import InterpreterError

exponential = tl.exp
TEN = tl.constexpr(10)


def run(kernel, size, *args, dtype=torch.int64, grid=(1,), **kwargs):
    """Launch a kernel whose first argument is its output. The second launch takes the quick ways, and must agree."""
    results = []
    for _ in range(2):
        out = torch.full((size,), -1, dtype=dtype, device="npu")
        kernel[grid](out, *args, **kwargs)
        results.append(out.tolist())
    assert results[0] == results[1]
    return results[0]


class TestSyntax:
    def test_and_or_and_not_work_on_each_element(self):
        @triton.jit
        def kernel(out):
            at = tl.arange(0, 6)
            tl.store(out + at, (at > 1 and at < 4) or not at)

        assert run(kernel, 6) == [1, 0, 1, 1, 0, 0]

    def test_a_constant_decides_before_the_other_operand_is_read(self):
        @triton.jit
        def kernel(out, absent):
            if absent is None or tl.load(absent):
                tl.store(out, 5)

        assert run(kernel, 1, None) == [5]

    def test_min_and_max_work_on_each_element(self):
        @triton.jit
        def kernel(out):
            at = tl.arange(0, min(5, 9))
            tl.store(out + at, max(min(at, 3), 1))

        assert run(kernel, 5) == [1, 1, 2, 3, 3]

    def test_a_loops_variable_is_a_tensor_whose_division_rounds_toward_zero(self):
        @triton.jit
        def kernel(out):
            for number in range(-3, 1):
                tl.store(out + 3 + number, number.to(tl.int64) // 2)

        assert run(kernel, 4) == [-1, -1, 0, 0]

    def test_a_constant_on_the_left_of_a_tensor_gives_a_tensor(self):
        @triton.jit
        def kernel(out):
            at = tl.arange(0, 3)
            tl.store(out + at, (TEN - at).to(tl.int64) * (TEN > at * 5).to(tl.int64))  # noqa: SIM300

        assert run(kernel, 3) == [10, 9, 0]

    def test_a_function_of_the_language_works_under_another_name(self):
        @triton.jit
        def kernel(out):
            tl.store(out, exponential(0.0))

        assert run(kernel, 1) == [1]


class TestMemory:
    def test_a_masked_element_is_neither_read_nor_written(self):
        @triton.jit
        def kernel(out, source):
            at = tl.arange(0, 4)
            far_away = (at // 2).to(tl.int64) * 2**40
            tl.store(out + at, tl.load(source + at + far_away, mask=at < 2, other=7, care_padding=False), mask=at != 2)

        assert run(kernel, 4, torch.tensor([4.0, 5.0], dtype=torch.bfloat16, device="npu")) == [4, 5, -1, 7]

    def test_block_pointers_stop_at_the_boundary(self):
        @triton.jit
        def kernel(out, source):
            block = tl.make_block_ptr(source, (2, 3), (3, 1), (0, 0), (2, 2), (1, 0))
            values = tl.load(tl.advance(block, (0, 2)), boundary_check=(1,), padding_option="zero")
            target = tl.make_block_ptr(out, (1, 2), (2, 1), (0, 0), (2, 2), (1, 0))
            tl.store(target, tl.trans(values) + 1, boundary_check=(0,))

        source = torch.arange(6, dtype=torch.bfloat16, device="npu")
        assert run(kernel, 4, source, dtype=torch.bfloat16) == [3, 6, -1, -1]

    @pytest.mark.parametrize(("offset", "expected"), [(-1, [0, 1]), (2, [3, 0]), (4, [0, 0]), (-3, [0, 0])])
    def test_a_block_pointer_may_start_before_or_after_its_tensor(self, offset, expected):
        @triton.jit
        def kernel(out, source, offset):
            block = tl.make_block_ptr(source, (3,), (1,), (offset,), (2,), (0,))
            tl.store(out + tl.arange(0, 2), tl.load(block, boundary_check=(0,)))

        assert run(kernel, 2, torch.arange(-3, 9, device="npu")[4:], offset) == expected

    def test_an_address_in_a_tensor_can_be_followed(self):
        @triton.jit
        def kernel(out, addresses):
            tl.store(out, tl.load(tl.load(addresses).to(tl.pointer_type(tl.int32)) + 1))

        target = torch.tensor([8, 9], dtype=torch.int32, device="npu")
        assert run(kernel, 1, torch.tensor([target.data_ptr()], device="npu")) == [9]


class TestAscendExtension:
    def test_slices_and_elements(self):
        @triton.jit
        def kernel(out):
            at = tl.arange(0, 6)
            block = at.reshape(2, 3)
            corners = extension.extract_slice(block, offsets=(0, 0), sizes=(2, 2), strides=(1, 2))
            changed = extension.insert_slice(block, corners * 10, (0, 1), (2, 2), (1, 1))
            tl.store(out + at, changed.reshape(6))
            tl.store(out + 6, extension.get_element(block, (1, tl.program_id(0) + 1)))

        assert run(kernel, 7) == [0, 0, 20, 3, 30, 50, 4]

    def test_sort_within_a_scope(self):
        @triton.jit
        def kernel(out):
            at = tl.arange(0, 6)
            with extension.scope(core_mode="vector"):
                rows = extension.sort((at * 5 % 7).reshape(2, 3), dim=1, descending=True)
            tl.store(out + at, rows.reshape(6))

        assert run(kernel, 6) == [5, 3, 0, 6, 4, 1]

    def test_a_slice_may_be_read_past_the_end(self):
        @triton.jit
        def kernel(out):
            tl.store(out + tl.arange(0, 3), extension.extract_slice(tl.arange(0, 4), (2,), (3,), (1,)))

        assert run(kernel, 3) == [2, 3, 0]

    def test_a_cast_can_saturate(self):
        @triton.jit
        def kernel(out):
            at = tl.arange(0, 3)
            tl.store(out + at, (at * 200.5 - 190).cast(tl.int8, overflow_mode="saturate"))

        assert run(kernel, 3) == [-128, 10, 127]

    def test_writing_a_slice_past_the_end_is_an_error(self):
        @triton.jit
        def kernel(out):
            extension.insert_slice(tl.arange(0, 4), tl.arange(0, 2), (3,), (2,), (1,))

        with pytest.raises(InterpreterError, match="Elements 3 to 4 are not all in an axis of length 4"):
            run(kernel, 1)

    def test_a_missing_operation_is_named(self):
        @triton.jit
        def kernel(out):
            extension.sync_block_all("all", 0)

        with pytest.raises(InterpreterError, match="sync_block_all has no stand-in on the virtual device"):
            run(kernel, 1)


@triton.jit
def _number_programs(out, step: tl.constexpr = 1):
    place = tl.program_id(0) * tl.num_programs(1) + tl.program_id(1)
    tl.store(out + place, place * step)


class TestLaunch:
    def test_every_program_runs_and_options_for_the_compiler_are_accepted(self):
        assert run(_number_programs, 6, grid=(2, 3), multibuffer=True, num_warps=4) == [0, 1, 2, 3, 4, 5]

    def test_an_unknown_keyword_is_an_error(self):
        with pytest.raises(KeyError, match="stepp is neither a parameter of _number_programs nor an option"):
            run(_number_programs, 1, stepp=2)

    def test_a_float_argument_is_float32(self):
        @triton.jit
        def kernel(out, scale):
            tl.store(out, tl.cast(1.0, tl.bfloat16) * scale)

        assert run(kernel, 1, 1 + 2**-20, dtype=torch.float32) == [1 + 2**-20]

    def test_autotune_takes_the_first_configuration(self):
        tuned = triton.autotune([triton.Config({"step": 3}), triton.Config({"step": 5})], key=[])(_number_programs)
        assert run(tuned, 3, grid=lambda meta: (meta["step"],)) == [0, 3, 6]


@pytest.mark.parametrize("backend", ["eager", "aot_eager"])
def test_torch_compile_traces_a_launch_for_any_size(backend):
    @triton.autotune([triton.Config({"block": 4}), triton.Config({"block": 8})], key=["size"])
    @triton.heuristics({"has_bias": lambda arguments: arguments["bias"] is not None})
    @triton.jit
    def kernel(source, out, bias, size, factor, dtype: tl.constexpr, has_bias: tl.constexpr, block: tl.constexpr):
        at = tl.program_id(0) * block + tl.arange(0, block)
        target = out + at
        if not has_bias:
            tl.store(target, (tl.load(source + at, mask=at < size) * factor).to(dtype), mask=at < size)

    @torch.compile(backend=backend, fullgraph=True, dynamic=True)
    def model(source):
        out = torch.empty_like(source)
        size = source.shape[0]
        kernel[lambda meta: (triton.cdiv(size, meta["block"]),)](source, out, None, size, 1.5, tl.int32)
        return out + 1

    for size in (3, 9):
        source = torch.arange(size, dtype=torch.float32)
        assert torch.equal(model(source.npu()).cpu(), (source * 1.5).floor() + 1)


def test_triton_may_be_imported_before_torch_and_its_gluon_shadowed(tmp_path):
    """`import vllm_ascend` does both."""
    script = tmp_path / "early.py"
    script.write_text(
        textwrap.dedent("""
            import sys, types
            for name in ("triton.experimental.gluon", "triton.experimental.gluon.language"):
                sys.modules[name] = types.ModuleType(name)
            import triton
            import triton.language as tl
            import torch

            @triton.jit
            def kernel(out):
                tl.store(out, tl.arange(0, 4).sum() + tl.max(tl.zeros((2,), tl.int32) + 1))

            out = torch.zeros(1, device="npu")
            kernel[(1,)](out)
            print(out.item())
        """)
    )
    variables = {name: value for name, value in os.environ.items() if name != "TRITON_INTERPRET"}
    done = subprocess.run([sys.executable, script], env=variables, capture_output=True, text=True)
    assert done.stdout.split() == ["7.0"], done.stderr
