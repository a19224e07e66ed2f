"""Modules that only have to import. Calling anything in one is an error that names it."""

import importlib
import importlib.metadata
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, NoReturn

import torch

from .process_group import ProcessGroupHCCL

VENDOR_PACKAGES = ("torch_npu", "torchair", "npugraph_ex", "acl", "fla_npu")
# It links against CANN. `ops.extension` registers its ops instead.
COMPILED_EXTENSION = "vllm_ascend.vllm_ascend_C"
# A build writes it, to name its chip. A checkout has none, or one for another chip than the stand-in's.
BUILD_INFO = "vllm_ascend._build_info"


def refusal(name: str) -> Callable[..., NoReturn]:
    def refuse(*args: Any, **kwargs: Any) -> NoReturn:
        raise NotImplementedError(f"{name} has no stand-in on the virtual device")

    return refuse


class Placeholder(ModuleType):
    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return refusal(f"{self.__name__}.{name}")


class _Finder:
    def __init__(self, claims: Callable[[str], bool]) -> None:
        self.claims = claims

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        return ModuleSpec(name, self, is_package=True) if self.claims(name) else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return Placeholder(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        if module.__name__ == BUILD_INFO:
            vars(module)["__device_type__"] = "A2"


def install() -> None:
    sys.meta_path.insert(0, _Finder(lambda name: name in (COMPILED_EXTENSION, BUILD_INFO)))
    sys.meta_path.append(_Finder(lambda name: name.partition(".")[0] in VENDOR_PACKAGES))
    _provide("torch_npu.profiler")
    _provide("torch_npu.op_plugin.atb._atb_ops", _register_atb_extensions=lambda: None)
    # A graph's steps keep their tensors alive here, so a strong reference serves for a weak one.
    _provide("torch_npu._C", _weak_ref_tensor=lambda tensor: tensor)
    _provide("torch_npu._C._distributed_c10d", ProcessGroupHCCL=ProcessGroupHCCL)
    # vllm-ascend registers its fusion patterns even where the backend that would use them is off.
    _provide("npugraph_ex", register_replacement=lambda **pattern: None)
    _let_torchvision_import()


def _provide(module: str, **members: object) -> None:
    vars(importlib.import_module(module)).update(members)


def _let_torchvision_import() -> None:
    """PyPI's torchvision is a CUDA build. Beside a CPU torch its library doesn't load, and its Python needs two ops."""
    installed = next(iter(importlib.metadata.distributions(name="torchvision")), None)
    if installed and torch.__version__.endswith("+cpu") and not installed.version.endswith("+cpu"):
        for name in ("nms", "qnms"):
            torch.library.define(f"torchvision::{name}", "(Tensor dets, Tensor scores, float iou_threshold) -> Tensor")
