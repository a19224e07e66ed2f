"""Our ops' schemas against those in the real wheels, and how an op follows the schema of another release."""

import importlib.metadata
import os
import re
import subprocess
import sys
import textwrap
import zipfile
from pathlib import Path

import pytest
import torch
import torch_npu
from torch_npu.ops import extension
from torch_npu.ops.registry import OPS, Kernel


@pytest.fixture(scope="module")
def real_wheel(request):
    """Downloaded, never installed. pytest's cache keeps it, so it can be fetched before the network is cut off."""
    folder = request.config.cache.mkdir("torch_npu")
    version = torch_npu.__version__.partition("+")[0]
    if not any(folder.glob(f"torch_npu-{version}-*.whl")):
        # Only its text is read, so one Python's build serves all.
        any_python = ["--python-version=3.11", "--only-binary=:all:"]
        download = ["download", "--quiet", "--no-deps", *any_python, "--dest", folder, f"torch-npu=={version}"]
        # The virtual backend turns name lookups off for its jobs, and pip needs them.
        env = {name: value for name, value in os.environ.items() if name != "RES_OPTIONS"}
        subprocess.run([sys.executable, "-m", "pip", *download], env=env, check=True)
    with zipfile.ZipFile(next(folder.glob(f"torch_npu-{version}-*.whl"))) as wheel:
        yield wheel


def schemas_in(library, namespace):
    found = re.findall(rb"(?<=\0)[a-z_][\w.]+\([ -~]*\) ?-> ?[ -~]+", library)
    return {text.decode().partition("(")[0]: f"{namespace}::{text.decode()}" for text in found}


def ours(namespace):
    ops = [op for op in OPS if op.namespace == namespace]
    assert ops
    return {op.schema.partition("::")[2].partition("(")[0]: str(op.parsed) for op in ops}


def test_fused_ops_have_the_real_wheels_schemas(real_wheel):
    real = schemas_in(real_wheel.read("torch_npu/lib/libtorch_npu.so"), "npu")
    assert ours("npu") == {name: str(torch._C.parse_schema(real[name])) for name in ours("npu")}


def test_atb_ops_are_in_the_real_wheel(real_wheel):
    # Their schemas are compiled into instructions, in pieces, so only the names can be read.
    listed = real_wheel.read("torch_npu/op_plugin/atb/_atb_ops.py").decode()
    assert [name for name in ours("atb") if not re.search(rf"['\"]{name}['\"]", listed)] == []


def test_importing_the_extension_registers_exactly_what_its_build_declares():
    package = Path(importlib.metadata.distribution("vllm-ascend").locate_file("vllm_ascend"))
    real = schemas_in(next(package.glob("vllm_ascend_C*.so")).read_bytes(), "_C_ascend")
    # In a new process, because other tests register our own schemas in this namespace.
    program = """
        import torch

        assert not hasattr(torch.ops._C_ascend, "npu_add_rms_norm_bias")
        import vllm_ascend.vllm_ascend_C

        print(*torch._C._jit_get_all_schemas(), sep="\\n")
        """
    printed = subprocess.check_output([sys.executable, "-c", textwrap.dedent(program)], text=True)
    registered = {line for line in printed.splitlines() if line.startswith("_C_ascend::")}
    assert registered == {str(torch._C.parse_schema(schema)) for schema in real.values()}

    shared = [op for op in OPS if op.namespace == "_C_ascend" and op.name in real]
    assert "npu_add_rms_norm_bias" in [op.name for op in shared]
    mismatches = {op.name: Kernel(op, torch._C.parse_schema(real[op.name])).mismatch for op in shared}
    assert mismatches == dict.fromkeys(mismatches)


def test_a_checkouts_schemas_are_those_that_a_build_for_the_chip_would_compile(tmp_path):
    (tmp_path / "csrc").mkdir()
    (tmp_path / "csrc/torch_binding.cpp").write_text(
        r"""
        PYBIND11_MODULE(m) { m.def("plain_function", &function); }
        #ifdef ASCEND_PLATFORM_310P
        TORCH_LIBRARY_EXPAND(CONCAT(_C, _ascend), ops) { ops.def("other_chip() -> ()"); }
        #else
        TORCH_LIBRARY_EXPAND(CONCAT(_C, _ascend), ops) {
            ops.def(
                "in_pieces(Tensor x, "  // The "first" piece.
                /* ops.def("in_a_comment() -> ()"); */
                "str mode=\"a//b\") -> ()");
        #  if defined(VLLM_ENABLE_ATB_AND_DIRECT_KERNELS) && !(defined(OTHER) || 0)
            ops.def("first_branch() -> ()");
        #  elif 1
            ops.def("second_branch() -> ()");
        #  endif
        #  ifndef VLLM_ENABLE_ATB_AND_DIRECT_KERNELS
            ops.def("without_kernels() -> ()");
        #  endif
        }
        #endif
        """
    )
    package = tmp_path / "vllm_ascend"
    package.mkdir()
    (package / "vllm_ascend_C.so").write_bytes(b"\0built(Tensor x) -> ()\0call(this) -> that\0")
    assert extension.read_schemas(package) == ['in_pieces(Tensor x, str mode="a//b") -> ()', "first_branch() -> ()"]
    (tmp_path / "csrc/torch_binding.cpp").unlink()
    assert extension.read_schemas(package) == ["built(Tensor x) -> ()"]
    (package / "vllm_ascend_C.so").unlink()
    assert extension.read_schemas(package) == extension.list_own_schemas()


@pytest.fixture(scope="module")
def other_release():
    schemas = [
        "bgmv_expand(Tensor x, Tensor weight, Tensor indices, Tensor! y, int slice_offset, int slice_size) -> ()",
        "sgmv_expand(Tensor! x, Tensor! weight, Tensor! lora_indices, Tensor! seq_len, Tensor! y, int slice_offset, "
        "int slice_size) -> Tensor",
        "npu_add_rms_norm_bias(Tensor x1, Tensor x2, Tensor gamma, int mode=0) -> (Tensor x, Tensor y)",
        "npu_gemma_rms_norm(Tensor x, Tensor weight) -> (Tensor y, Tensor rstd)",
        "npu_rms_norm_cast(Tensor x, Tensor gamma) -> (Tensor y, Tensor y_fp32, Tensor more)",
        "a_new_op(Tensor x) -> Tensor",
    ]
    extension.register_declared(schemas, "other_release")
    return torch.ops.other_release


def test_results_are_fitted_to_the_releases_schema(other_release):
    x = torch.ones(1, 2).npu()
    weight = torch.ones(1, 2, 2).npu()
    y = torch.zeros(1, 2).npu()
    first = torch.tensor([0]).npu()
    assert other_release.bgmv_expand(x, weight, first, y, 0, 2) is None
    assert other_release.sgmv_expand(x, weight, first, first + 1, y, 0, 2).tolist() == y.tolist() == [[4, 4]]
    total, normed = other_release.npu_add_rms_norm_bias(x, x, x[0])
    torch.testing.assert_close((total.cpu(), normed.cpu()), (2 * x.cpu(), x.cpu()))


@pytest.mark.parametrize(
    ("call", "named"),
    [
        (lambda ops, x: ops.npu_add_rms_norm_bias(x, x, x, 1), "npu_add_rms_norm_bias with mode=1"),
        (lambda ops, x: ops.npu_gemma_rms_norm(x, x), "lacks the argument gamma"),
        (lambda ops, x: ops.npu_rms_norm_cast(x, x), "npu_rms_norm_cast with the results"),
        (lambda ops, x: ops.a_new_op(x), "a_new_op"),
    ],
)
def test_what_a_release_adds_is_refused_by_name(other_release, call, named):
    with pytest.raises(NotImplementedError, match=f"{named}.* has no stand-in on the virtual device"):
        call(other_release, torch.ones(2).npu())


def test_an_op_that_the_release_lacks_does_not_exist(other_release):
    assert not hasattr(other_release, "bgmv_shrink")


@pytest.mark.parametrize("op", OPS, ids=lambda op: op.schema.partition("(")[0])
def test_a_function_names_only_arguments_of_its_schema(op):
    assert {*op.implemented, *op.only, *op.without_effect, *op.on_host} <= op.defaults.keys()
