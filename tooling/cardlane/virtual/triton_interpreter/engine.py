"""Tell from the call stack what vLLM's engine is doing when a kernel is launched."""

import enum
import sys
from types import FrameType

_WORKER_PACKAGES = ("vllm.v1.worker.", "vllm_ascend.worker.")
_STEPS = frozenset({"execute_model", "sample_tokens", "_dummy_run", "profile_run", "capture_model"})
_WARM_UP_MODULE = "vllm_ascend.model_executor.warmup.kernel_warmup"
_WARM_UP = "kernel_warmup"


class Phase(enum.Enum):
    OUTSIDE = "no engine is at work, as in an operator's test"
    WARM_UP = "a worker launches kernels only to have them compiled, and drops their results"
    STEP = "a worker runs its model or samples, on real or dummy input"


def find_phase() -> Phase:
    """Return the phase of the nearest caller that is part of an engine."""
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        name = frame.f_code.co_name
        if name in _STEPS and _is_in_worker(frame):
            return Phase.STEP
        if name == _WARM_UP and frame.f_globals.get("__name__") == _WARM_UP_MODULE and _is_in_worker(frame.f_back):
            return Phase.WARM_UP
        frame = frame.f_back
    return Phase.OUTSIDE


def _is_in_worker(frame: FrameType | None) -> bool:
    return frame is not None and str(frame.f_globals.get("__name__")).startswith(_WORKER_PACKAGES)
