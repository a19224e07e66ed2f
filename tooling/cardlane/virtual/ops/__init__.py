"""The vendor's fused ops, written in plain torch, with one module for each topic.

`registry` turns a function under `@fused` into an op of the device, and `execution`, one level up, runs or captures
its calls. Every module in this folder is imported, so a new topic needs no entry here. `extension` registers the
ops of vllm-ascend's compiled extension later, when that is imported.
"""

import importlib
import pkgutil
from types import ModuleType
from typing import Any

import torch

from .layout import npu_format_cast
from .registry import EXTENSION, OPS, make_refusal, register


class _VendorNamespace(torch._ops._OpNamespace):  # type: ignore[misc]
    """A namespace of `torch.ops` in which a missing op exists, as on a card, and is an error only when it is called."""

    def __getattr__(self, name: str) -> Any:
        try:
            return super().__getattr__(name)
        except AttributeError:
            if name.startswith(("npu_", "_npu_")):
                return make_refusal(f"torch.ops.{self.name}.{name}")
            raise AttributeError(f"torch.ops.{self.name}.{name} has no stand-in on the virtual device") from None


def install(torch_npu: ModuleType) -> None:
    """Register the vendor's ops, and make them attributes of `torch_npu`."""
    for module in pkgutil.iter_modules(__path__):
        importlib.import_module(f"{__name__}.{module.name}")
    for op in OPS:
        if op.namespace != EXTENSION:
            register(op.schema, op)
            namespace = getattr(torch.ops, op.namespace)
            namespace.__class__ = _VendorNamespace
            setattr(torch_npu, op.name, getattr(namespace, op.name))
    vars(torch_npu)["npu_format_cast"] = npu_format_cast
