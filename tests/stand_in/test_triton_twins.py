"""Each twin equals its kernel, and runs only for that kernel's source, in an engine's step."""

import itertools
import json
import textwrap

import pytest
import torch
from torch_npu import substitutions
from torch_npu.triton_interpreter.twins import registry
from vllm_ascend.ops.triton import muls_add, rope, triton_utils
from vllm_ascend.ops.triton.batch_invariant import matmul
from vllm_ascend.ops.triton.linearnorm import split_qkv_rmsnorm_mrope, split_qkv_rmsnorm_rope

TOKENS = 5


def make_caller(module, function):
    """Return a function with this name, in this module, that calls what it is given."""
    namespace = {"__name__": module}
    exec(f"def {function}(work, *args): return work(*args)", namespace)
    return namespace[function]


in_step = make_caller("vllm_ascend.worker.model_runner_v1", "execute_model")


def in_warm_up(work):
    warm_up = make_caller("vllm_ascend.model_executor.warmup.kernel_warmup", "kernel_warmup")
    make_caller("vllm_ascend.worker.worker", "compile_or_warm_up_model")(warm_up, work)


@pytest.fixture
def read_twins_used(tmp_path, monkeypatch):
    triton_utils.init_device_properties_triton()
    monkeypatch.setenv("CARDLANE_JOB", str(tmp_path))
    substitutions.note.cache_clear()
    record = tmp_path / "substitutions"
    record.touch()
    return lambda: [json.loads(line)["name"] for line in record.read_text().splitlines()]


def draw(*shape, dtype=torch.bfloat16):
    return torch.randn(shape).to(dtype).npu()


def draw_angles(is_table, rope_size, dtype):
    if is_table:
        return {"cos_sin_cache": draw(9, rope_size, dtype=dtype), "positions": torch.tensor([8, 0, 3, 3, 5]).npu()}
    return {"cos": draw(TOKENS, rope_size // 2, dtype=dtype), "sin": draw(TOKENS, rope_size // 2, dtype=dtype)}


def run_kernel_and_twin(name, work, read_twins_used):
    """Return what `work` gives outside an engine and inside a step, from the same random numbers."""
    torch.manual_seed(0)
    from_kernel = work()
    assert read_twins_used() == []
    torch.manual_seed(0)
    from_twin = in_step(work)
    assert read_twins_used() == [name], "This version of the kernel has no twin"
    return from_kernel, from_twin


ROTATIONS = list(itertools.product([True, False], [True, False], [16, 32], [torch.bfloat16, torch.float32]))


@pytest.mark.parametrize(("is_neox_style", "is_table", "rope_size", "dtype"), ROTATIONS)
class TestRope:
    def test_query_and_key(self, read_twins_used, is_neox_style, is_table, rope_size, dtype):
        def work():
            heads = [draw(TOKENS, count, 32, dtype=dtype) for count in (67, 2)]
            angles = draw_angles(is_table, rope_size, dtype)
            return rope.rope_forward_triton(*heads, rope_dim=rope_size, is_neox_style=is_neox_style, **angles)

        torch.testing.assert_close(*run_kernel_and_twin("_triton_rope", work, read_twins_used), rtol=0, atol=0)

    def test_one_tensor(self, read_twins_used, is_neox_style, is_table, rope_size, dtype):
        def work():
            heads = draw(TOKENS, 3, 32, dtype=dtype)
            angles = draw_angles(is_table, rope_size, dtype)
            return rope.rope_forward_triton_siso(heads, rope_dim=rope_size, is_neox_style=is_neox_style, **angles)

        torch.testing.assert_close(*run_kernel_and_twin("_triton_rope_siso", work, read_twins_used), rtol=0, atol=0)


@pytest.mark.parametrize("has_gate_and_bias", [False, True])
@pytest.mark.parametrize("is_interleaved", [False, True])
@pytest.mark.parametrize("rope_size", [16, 32])
def test_split_qkv_rmsnorm_mrope(read_twins_used, has_gate_and_bias, is_interleaved, rope_size):
    kernel = split_qkv_rmsnorm_mrope.split_qkv_rmsnorm_mrope_kernel.fn
    if (kernel.__name__, registry.compute_digest(kernel)) not in registry.twins_by_source:
        pytest.skip("This release has another version of the kernel, which is interpreted")

    def draw_floats(*shape):
        return draw(*shape, dtype=torch.float32)

    def work():
        arguments = {"num_q_heads": 4, "num_kv_heads": 2, "head_size": 32, "eps": 0.1, "rope_dim": rope_size}
        arguments.update(mrope_section=[rope_size // 2 - 5, 3, 2], is_interleaved=is_interleaved)
        width = 256
        if has_gate_and_bias:
            arguments.update(has_gate=True, q_bias=draw_floats(32), k_bias=draw_floats(32))
            width = 384
        tensors = (draw_floats(TOKENS, width), draw_floats(32), draw_floats(32), draw_floats(3, TOKENS, rope_size))
        return split_qkv_rmsnorm_mrope.triton_split_qkv_rmsnorm_mrope(*tensors, **arguments)

    torch.testing.assert_close(*run_kernel_and_twin("split_qkv_rmsnorm_mrope_kernel", work, read_twins_used))


@pytest.mark.parametrize("has_bias", [False, True])
@pytest.mark.parametrize("rope_size", [64, 128])
def test_split_qkv_rmsnorm_rope(read_twins_used, has_bias, rope_size):
    def work():
        arguments = {"q_weight": draw(128), "k_weight": draw(128), **draw_angles(True, rope_size, torch.bfloat16)}
        if has_bias:
            arguments.update(q_bias=draw(128), k_bias=draw(128))
        return split_qkv_rmsnorm_rope.split_qkv_rmsnorm_rope_impl(
            draw(TOKENS, 1024), q_hidden_size=512, kv_hidden_size=256, head_dim=128, eps=0.1, **arguments
        )

    from_kernel, from_twin = run_kernel_and_twin("split_qkv_rmsnorm_rope_kernel", work, read_twins_used)
    # The order of a sum's terms differs, which now and then moves a value to the next bfloat16.
    torch.testing.assert_close(from_kernel, from_twin)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32])
class TestMatmul:
    @pytest.mark.parametrize("has_bias", [False, True])
    def test_product_with_bias(self, read_twins_used, dtype, has_bias):
        def work():
            operands = [draw(130, 70, dtype=dtype), draw(70, 140, dtype=dtype)]
            if has_bias:
                operands.append(draw(280, dtype=dtype)[::2])
            return matmul.matmul_persistent(*operands)

        torch.testing.assert_close(*run_kernel_and_twin("matmul_bias_persistent_kernel", work, read_twins_used))

    def test_linear(self, read_twins_used, dtype):
        def work():
            return matmul.linear_persistent(draw(9, 600, dtype=dtype)[:, ::2], draw(300, 40, dtype=dtype).T)

        torch.testing.assert_close(*run_kernel_and_twin("linear_persistent_kernel", work, read_twins_used))

    def test_a_rows_result_does_not_depend_on_the_other_rows(self, read_twins_used, dtype):
        rows = draw(40, 300, dtype=dtype)
        weight = draw(200, 300, dtype=dtype)

        def compare():
            assert torch.equal(matmul.linear_persistent(rows[:1], weight), matmul.linear_persistent(rows, weight)[:1])

        compare()
        in_step(compare)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32])
def test_muls_add(read_twins_used, dtype):
    def work():
        return muls_add.muls_add_triton(draw(90, 130, dtype=dtype), draw(90, 130, dtype=dtype), 0.3)

    torch.testing.assert_close(*run_kernel_and_twin("muls_add_kernel", work, read_twins_used), rtol=0, atol=0)


KERNEL = """
    import triton
    import triton.language as tl

    FACTOR = tl.constexpr(2)

    @triton.jit
    def scale(value):
        return value * FACTOR

    @triton.jit
    def fill(out):
        tl.store(out, scale(3))
"""


class TestChoice:
    @pytest.fixture
    def load(self, tmp_path, monkeypatch):
        """Give `KERNEL` a twin that writes 100, and return a function that loads it with an edit."""
        numbers = itertools.count()

        def load(old="", new=""):
            path = tmp_path / f"kernel_{next(numbers)}.py"
            path.write_text(textwrap.dedent(KERNEL).replace(old, new))
            namespace = {"__name__": path.stem}
            exec(compile(path.read_text(), path, "exec"), namespace)
            return namespace["fill"]

        key = ("fill", registry.compute_digest(load().fn))
        monkeypatch.setitem(registry.twins_by_source, key, lambda grid, launch: lambda: launch.out.fill_(100))
        return load

    def launch(self, kernel, caller):
        out = torch.zeros(1, device="npu")
        caller(lambda: kernel[(1,)](out))
        return out.item()

    def test_a_step_takes_the_twin_and_says_so(self, load, read_twins_used):
        assert self.launch(load("def fill(out):", "def fill(out):  # A remark."), in_step) == 100
        assert read_twins_used() == ["fill"]

    @pytest.mark.parametrize(
        ("old", "new", "result"),
        [("scale(3)", "scale(4)", 8), ("value * FACTOR", "value + FACTOR", 5), ("constexpr(2)", "constexpr(5)", 15)],
    )
    def test_an_edit_to_the_kernel_its_helper_or_its_constant_runs(self, load, read_twins_used, old, new, result):
        assert self.launch(load(old, new), in_step) == result
        assert read_twins_used() == []

    def test_a_function_outside_the_worker_is_no_step(self, load):
        assert self.launch(load(), make_caller("tests.test_ops", "execute_model")) == 6

    def test_a_captured_twin_runs_at_each_replay(self, load, read_twins_used):
        kernel = load()
        out = torch.zeros(1, device="npu")
        graph = torch.npu.NPUGraph()
        with torch.npu.graph(graph):
            in_step(lambda: kernel[(1,)](out))
        assert out.item() == 0
        graph.replay()
        assert out.item() == 100

    def test_a_workers_warm_up_is_not_interpreted_but_its_arguments_are_checked(self, load):
        kernel = load()
        assert self.launch(kernel, in_warm_up) == 0
        with pytest.raises(TypeError, match="fill got no value for out"):
            in_warm_up(kernel[(1,)])
