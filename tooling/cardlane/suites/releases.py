"""Everything that differs between the releases of vllm-ascend that the suites support: 0.23.0 and 0.35.0rc1.

Their model runners differ, in their modules and in whether a dummy run goes through `execute_model`. The worker
above both is the same, so steps are counted there.
"""

from typing import Any

WORKER = "vllm_ascend.worker.worker:NPUWorker"
MODEL_STEP = f"{WORKER}.execute_model"
DUMMY_RUN = f"{WORKER}.execute_dummy_batch"
GRAPH_CAPTURE = "torch_npu.npu:NPUGraph.capture_begin"
GRAPH_REPLAY = "torch_npu.npu:NPUGraph.replay"

# Before the interval became a setting, it was a literal in vLLM's engine loop.
_SYNC_INTERVAL_WITHOUT_A_SETTING = 32


def runs_the_model(worker: Any, scheduler_output: Any) -> bool:
    """Say whether a step runs the model.

    The scheduler also sends steps that only retire requests, and the engine makes a dummy run beside each.
    """
    return bool(scheduler_output.total_num_scheduled_tokens)


def read_sync_interval(config: Any) -> int:
    """Return how many passes data-parallel ranks make between asking each other whether all are done."""
    return int(getattr(config.parallel_config, "dp_sync_interval", _SYNC_INTERVAL_WITHOUT_A_SETTING))


def read_capture_sizes(config: Any) -> tuple[list[int], list[int]]:
    """Return the batch sizes that get a graph: those for mixed batches, and those for decoding alone."""
    compilation = config.compilation_config
    if hasattr(compilation, "prefill_cudagraph_capture_token_sizes"):
        mixed_sizes = list(compilation.prefill_cudagraph_capture_token_sizes or [])
        decode_sizes = list(compilation.decode_cudagraph_capture_request_sizes or [])
    else:
        mixed_sizes = list(compilation.cudagraph_capture_sizes or [])
        decode_sizes = [size for size in mixed_sizes if size <= config.scheduler_config.max_num_seqs]
    return mixed_sizes, decode_sizes
