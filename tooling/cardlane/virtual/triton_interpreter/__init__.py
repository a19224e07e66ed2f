"""Run vLLM's and vllm-ascend's own Triton kernels with Triton's interpreter, in place of triton-ascend's compiler.

A launch goes this way:

- `launch` binds the arguments, and hands the work to `capture` like any other work on the device. It asks `engine`
  whether the launch can be left out, and `twins` whether plain torch can do it. Under `torch.compile`, `tracing` turns
  the launch into an op, and `writes` finds the arguments that it may change.
- `syntax` makes Python read the kernel's source as the compiler does.
- `language` makes `triton.language` callable. Triton's own rules of types and shapes decide each operation, and
  `builder` computes it with numpy. `operators`, `shortcuts` and `reductions` are quicker ways to the same results.
- `values` and `narrow_floats` say how a value is kept. `memory` and `block_pointers` read and write it.

`vendor`, `extension` and `libdevice` add what triton-ascend has and Triton lacks.
"""

import importlib.util
import os


def install() -> None:
    """Make `triton.jit` run kernels on the virtual device, if Triton is installed."""
    # vllm-ascend also runs without Triton, and its own CI removes it for some tests.
    if importlib.util.find_spec("triton") is None:
        return
    # `triton.jit` reads this, so it comes before any import of Triton.
    os.environ["TRITON_INTERPRET"] = "1"
    from . import language, launch, vendor

    language.install()
    vendor.install()
    launch.install()
