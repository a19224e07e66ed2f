"""The vendor's other modules. They import, and a call of anything without a stand-in is an error that names it."""

import importlib
import importlib.metadata
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any

import torch

from . import compiler
from .chips import current_chip
from .npu import memory
from .ops import extension
from .ops.registry import make_refusal
from .process_group import ProcessGroupHCCL

VENDOR_PACKAGES = ("torch_npu", "torchair", "npugraph_ex", "acl", "fla_npu")
# It links against CANN. `ops.extension` registers its ops instead.
COMPILED_EXTENSION = "vllm_ascend.vllm_ascend_C"
# A build writes it, to name its chip. A checkout has none, or one for another chip than the stand-in's.
BUILD_INFO = "vllm_ascend._build_info"

# What does have a stand-in in these modules.
MEMBERS: dict[str, dict[str, object]] = {
    COMPILED_EXTENSION: {
        "init_module": memory.init_module,
        "python_create_and_map": memory.python_create_and_map,
        "python_unmap_and_release": memory.python_unmap_and_release,
    },
    "acl.rt": {"memcpy": memory.memcpy},
    "npugraph_ex": {
        "CompilerConfig": compiler.CompilerConfig,
        "get_npu_backend": compiler.get_npu_backend,
        "register_replacement": compiler.register_replacement,
    },
    "npugraph_ex.configs.compiler_config": {"_process_kwargs_options": compiler.process_options},
    "npugraph_ex.npu_fx_compiler": {"_NpuFxCompiler": compiler.FxCompiler, "_optimize_fx": compiler.optimize_fx},
    # A graph's steps keep their tensors alive here, so a strong reference serves for a weak one.
    "torch_npu._C": {"_weak_ref_tensor": lambda tensor: tensor},
    "torch_npu._C._distributed_c10d": {"ProcessGroupHCCL": ProcessGroupHCCL},
    "torch_npu.op_plugin.atb._atb_ops": {"_register_atb_extensions": lambda: None},
    "torch_npu.profiler": {},
}


class Placeholder(ModuleType):
    """A module that has every name. A name without a stand-in is a function that raises."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return make_refusal(f"{self.__name__}.{name}")


class _Finder:
    """An import finder and loader that gives a `Placeholder` for each module whose name it claims."""

    def __init__(self, claims: Callable[[str], bool]) -> None:
        self.claims = claims

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if not self.claims(name):
            return None
        return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return Placeholder(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        vars(module).update(MEMBERS.get(module.__name__, {}))
        if module.__name__ == COMPILED_EXTENSION:
            extension.load(Path(sys.modules["vllm_ascend"].__path__[0]))
        if module.__name__ == BUILD_INFO:
            vars(module)["__device_type__"] = current_chip().device_type


def install() -> None:
    # These two replace real files. The vendor's packages come last, so that this package's own modules are found.
    sys.meta_path.insert(0, _Finder(lambda name: name in (COMPILED_EXTENSION, BUILD_INFO)))
    sys.meta_path.append(_Finder(lambda name: name.partition(".")[0] in VENDOR_PACKAGES))
    for name in MEMBERS:
        if name != COMPILED_EXTENSION:
            importlib.import_module(name)
    _let_torchvision_import()


def _let_torchvision_import() -> None:
    """Define the two ops that torchvision's Python code needs, where its library can't load.

    PyPI's torchvision is a CUDA build, and its library doesn't load beside a CPU build of torch.
    """
    installed = next(iter(importlib.metadata.distributions(name="torchvision")), None)
    if installed and torch.__version__.endswith("+cpu") and not installed.version.endswith("+cpu"):
        for name in ("nms", "qnms"):
            torch.library.define(f"torchvision::{name}", "(Tensor dets, Tensor scores, float iou_threshold) -> Tensor")
