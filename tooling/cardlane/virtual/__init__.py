"""A stand-in for torch_npu, libhccl, vllm-ascend's compiled extension and Triton's compiler, over host memory.

The virtual backend puts this package on the target's path under the name `torch_npu`, and torch loads it through the
same entry point as the real one. That is why its imports are all relative, and why it imports nothing else of
cardlane's. The runner's side of the device is `cardlane.backends.virtual`.

- `storage`, `execution` and `dispatch` give torch its `npu` tensors, and run torch's own ops on them.
- `npu` is `torch.npu`. Its graphs are built on `capture`.
- `devices`, `chips` and `usage` say which devices there are, what they pose as, and how much memory is in use.
- `accelerator` adds what torch expects of a C++ backend, and `compiler` stands in for npugraph_ex.
- `ops` has the vendor's fused ops, and `triton_interpreter` runs Triton kernels.
- `process_group`, `mesh` and `libhccl` carry collectives between processes.
- `idling` lets a waiting rank sleep, and `substitutions` tells the runner what was replaced.
- `placeholders` has the vendor's other modules.
"""

# ruff: noqa: E402

import sys
import warnings
from typing import Any


def _autoload() -> None:
    """Do nothing, because importing the package does the work.

    torch calls this at the end of its own import. That is in the next line if `import torch_npu` comes first.
    """


import torch
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

from . import accelerator, dispatch, idling, libhccl, npu, ops, placeholders, process_group, triton_interpreter
from .ops.registry import make_refusal

# A release of torch_npu has the version of the torch that it is built for.
__version__ = torch.__version__.partition("+")[0] + "+virtual"

# The real ones are dtypes that torch lacks. vllm-ascend only compares against them, unless a model is quantised.
float4_e2m1fn_x2 = object()
float8_e8m0fnu = object()
hifloat8 = object()

torch.version.cann = "virtual"
_setup_privateuseone_for_python_backend("npu", npu)
with warnings.catch_warnings():
    warnings.filterwarnings("ignore", message="(?s).*Overriding a previously registered kernel")
    dispatch.install()
    accelerator.install()
    process_group.install()
idling.install()
libhccl.install()
placeholders.install()
triton_interpreter.install()
ops.install(sys.modules[__name__])


def __getattr__(name: str) -> Any:
    if name.startswith(("npu_", "_npu_")):
        return make_refusal(f"torch_npu.{name}")
    raise AttributeError(f"torch_npu.{name} has no stand-in on the virtual device")
