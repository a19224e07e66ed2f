"""npugraph_ex, as vllm-ascend sets it up: trace the graph to ATen, apply the registered patterns, and run it op by op.

torch's compiler is imported late, because it takes seconds and many processes never compile.
"""

import functools
import importlib
from collections.abc import Callable, Mapping
from typing import Any

# The options that vllm-ascend passes, with the values that describe what happens here.
IMPLEMENTED_OPTIONS = {"force_eager": True, "inplace_pass": False, "clone_input": False, "clone_output": False}


class CompilerConfig:
    """A config with no fields, because each option has only one value here."""


def process_options(config: CompilerConfig, arguments: Mapping[str, Any]) -> None:
    """Refuse every option that asks for more than this compiler does."""
    for name, value in (arguments.get("options") or {}).items():
        if name not in IMPLEMENTED_OPTIONS or IMPLEMENTED_OPTIONS[name] != value:
            raise NotImplementedError(f"npugraph_ex with {name}={value!r:.80} has no stand-in on the virtual device")


@functools.cache
def _patterns() -> Any:
    from torch._inductor.pattern_matcher import PatternMatcherPass

    return PatternMatcherPass()


def register_replacement(
    search_fn: Callable[..., Any],
    replace_fn: Callable[..., Any],
    example_inputs: Any,
    extra_check: Callable[[Any], bool] = lambda match: True,
) -> None:
    """Add a fusion pattern, which applies to every graph that is compiled later."""
    from torch._inductor import pattern_matcher

    pattern_matcher.register_replacement(
        search_fn, replace_fn, example_inputs, pattern_matcher.fwd_only, _patterns(), extra_check=extra_check
    )


def optimize_fx(gm: Any, example_inputs: Any = None, config: CompilerConfig | None = None) -> Any:
    """Apply the fusion patterns to a graph, in place."""
    _patterns().apply(gm)
    gm.graph.eliminate_dead_code()
    gm.recompile()
    return gm


class CompiledGraph:
    """A graph that runs op by op."""

    # torch passes the arguments as one list.
    _boxed_call = True

    def __init__(self, graph: Any) -> None:
        self._graph = graph

    def __call__(self, arguments: list[Any]) -> Any:
        return self._graph.forward(*arguments)

    def get_code(self) -> None:
        """Return no code, which tells vllm-ascend that there is nothing to put into its cache."""


class FxCompiler:
    """It has the real one's method names, because vllm-ascend wraps one of them."""

    def __init__(self, config: CompilerConfig | None) -> None:
        self.config = config

    def __call__(self, graph: Any, example_inputs: Any) -> Any:
        # By its public place, because tests replace it there to look at the optimised graph.
        module = importlib.import_module("npugraph_ex.npu_fx_compiler")
        module._optimize_fx(graph, example_inputs, self.config)
        return self._get_compiled_gm(graph, example_inputs)

    def _get_compiled_gm(self, graph: Any, example_inputs: Any) -> CompiledGraph:
        return CompiledGraph(graph)


def get_npu_backend(*, compiler_config: CompilerConfig | None = None) -> Any:
    """Return a backend for `torch.compile`."""
    from torch._dynamo.backends.common import aot_autograd

    return aot_autograd(fw_compiler=FxCompiler(compiler_config), keep_inference_input_mutations=True)


def backend(graph: Any, example_inputs: Any, **arguments: Any) -> Any:
    """Compile for `torch.compile(backend="npugraph_ex")`, which finds this function through an entry point."""
    config = CompilerConfig()
    process_options(config, arguments)
    return get_npu_backend(compiler_config=config)(graph, example_inputs)
