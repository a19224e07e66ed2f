"""Fused ops in plain torch. To add one, write a function under `@fused` in one of these modules."""

from types import ModuleType

import torch

from . import attention, elementwise, extension, lora, moe  # noqa: F401 (importing them registers their ops)
from .registry import OPS


def install(torch_npu: ModuleType) -> None:
    for op in OPS:
        op.register()
        if op.namespace != "_C_ascend":
            setattr(torch_npu, op.name, getattr(getattr(torch.ops, op.namespace), op.name))
    vars(torch_npu)["npu_format_cast"] = elementwise.npu_format_cast
