"""The vendor's fused ops, written in plain torch, with one module for each topic.

`registry` turns a function under `@fused` into an op of the device, and `execution`, one level up, runs or captures
its calls. Every module in this folder is imported, so a new topic needs no entry here.
"""

import importlib
import pkgutil
from types import ModuleType

import torch

from .layout import npu_format_cast
from .registry import OPS


def install(torch_npu: ModuleType) -> None:
    """Register every op, and give `torch_npu` those that the real one has as attributes."""
    for module in pkgutil.iter_modules(__path__):
        importlib.import_module(f"{__name__}.{module.name}")
    for op in OPS:
        op.register()
        if op.namespace != "_C_ascend":
            setattr(torch_npu, op.name, getattr(getattr(torch.ops, op.namespace), op.name))
    vars(torch_npu)["npu_format_cast"] = npu_format_cast
