"""vLLM's and vllm-ascend's own Triton kernels, run by Triton's interpreter in place of triton-ascend's compiler."""

import importlib
import importlib.util
import os
import sys
from types import SimpleNamespace
from typing import Any

from . import capture, devices
from .placeholders import Placeholder


def install() -> None:
    # vllm-ascend also runs without Triton, and its own CI removes it for some tests.
    if importlib.util.find_spec("triton") is None:
        return
    os.environ["TRITON_INTERPRET"] = "1"
    # Before some releases of vllm-ascend shadow it.
    importlib.import_module("triton.experimental.gluon.nvidia.hopper")
    triton, interpreter = sys.modules["triton"], importlib.import_module("triton.runtime.interpreter")
    _pose_as_triton_ascend(triton, interpreter)
    _launch_on_device(interpreter.GridExecutor)
    _mend_interpreter(interpreter, triton.language)
    _patch_language_once_per_launch(interpreter)


def _pose_as_triton_ascend(triton: Any, interpreter: Any) -> None:
    driver = SimpleNamespace(
        is_active=lambda: True,
        # Kernels size their grids by these, and the interpreter runs a grid's programs one by one.
        utils=SimpleNamespace(get_device_properties=lambda device: {"num_aicore": 1, "num_vectorcore": 2}),
        get_current_device=devices.current_device,
        get_current_target=lambda: SimpleNamespace(backend="npu", arch="virtual", warp_size=0),
        get_benchmarker=lambda: None,
    )
    triton.backends.backends.clear()
    triton.backends.backends["ascend"] = SimpleNamespace(driver=driver, compiler=None)
    triton.runtime.driver.set_active(driver)

    parent = triton.language.extra
    for name in ("cann", "extension"):
        module = sys.modules[f"{parent.__name__}.{name}"] = Placeholder(f"{parent.__name__}.{name}")
        module.__path__ = []
        setattr(parent, name, module)
        parent = module

    def arange_of_any_size(self: Any, start: int, end: int, *, ret_ty: Any = None) -> Any:
        block = ret_ty or triton.language.block_type(triton.language.int32, [end - start])
        return self.tensor(self.builder.create_make_range(block.to_ir(self.builder), start, end), block)

    # triton-ascend allows block sizes that aren't powers of two.
    interpreter.TritonSemantic.arange = arange_of_any_size
    triton._utils.is_power_of_two = lambda size: True


def _launch_on_device(executor: Any) -> None:
    # The bytes are the host's already, so nothing is copied in or out.
    executor._init_args_hst = lambda self, args, kwargs: (args, kwargs)
    executor._restore_args_dev = lambda self, *args: None
    run = executor.__call__
    executor.__call__ = lambda self, *args, **kwargs: capture.launch(lambda: run(self, *args, **kwargs))


def _mend_interpreter(interpreter: Any, language: Any) -> None:
    binary_op, patch_tensor = interpreter.InterpreterBuilder.binary_op, interpreter._patch_lang_tensor

    def binary_op_tagging_booleans(self: Any, left: Any, right: Any, op: Any) -> Any:
        """A comparison keeps its operands' dtype as its tag, which a later splat believes."""
        result = binary_op(self, left, right, op)
        return interpreter.TensorHandle(result.data, language.int1) if result.data.dtype == bool else result

    def patch_tensor_with_index(tensor: Any, scope: Any) -> None:
        """numpy 2.4 refuses `int()` of an array of one element."""
        patch_tensor(tensor, scope)
        scope.set_attr(tensor, "__index__", lambda self: int(self.handle.data.item()))

    interpreter.InterpreterBuilder.binary_op = binary_op_tagging_booleans
    interpreter._patch_lang_tensor = patch_tensor_with_index


def _patch_language_once_per_launch(interpreter: Any) -> None:
    """The interpreter walks all of `triton.language` at each launch, and again at each call of a helper within it."""
    members_by_owner: dict[int, list[tuple[str, Any]]] = {}
    patch_builtins = interpreter._patch_builtin

    def patch_known_builtins(owner: Any, builder: Any, scope: Any) -> None:
        if id(owner) not in members_by_owner:
            first = len(scope._changes)
            patch_builtins(owner, builder, scope)
            members_by_owner[id(owner)] = [(name, getattr(owner, name)) for _, name, _ in scope._changes[first:]]
            return
        for name, member in members_by_owner[id(owner)]:
            if getattr(owner, name) is not member:
                scope.set_attr(owner, name, member)

    interpreter._patch_builtin = patch_known_builtins
