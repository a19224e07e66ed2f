"""Our ops' signatures against those compiled into the real wheels."""

import importlib.metadata
import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
import torch
import torch_npu
from torch_npu.ops.registry import OPS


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


def test_extension_ops_have_the_schemas_of_vllm_ascends_own_build():
    package = Path(importlib.metadata.distribution("vllm-ascend").locate_file("vllm_ascend"))
    real = schemas_in(next(package.glob("vllm_ascend_C*.so")).read_bytes(), "_C_ascend")
    # Each release has only some of them.
    shared = {name: schema for name, schema in ours("_C_ascend").items() if name in real}
    assert "npu_add_rms_norm_bias" in shared
    assert shared == {name: str(torch._C.parse_schema(real[name])) for name in shared}


@pytest.mark.parametrize("op", OPS, ids=lambda op: op.schema.partition("(")[0])
def test_a_function_names_only_arguments_of_its_schema(op):
    assert {*op.implemented, *op.only, *op.without_effect} <= op.defaults.keys()
