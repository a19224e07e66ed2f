"""What graphs an engine should have, by its worker's live config."""

from dataclasses import asdict, dataclass
from typing import Any

from cardlane.suites import releases

WORKER_EXTENSION = f"{__name__}.WorkerExtension"
PLAN_METHOD = "cardlane_graph_plan"


@dataclass(frozen=True)
class GraphPlan:
    """How many graphs one worker should capture and replay."""

    mode: str
    captures: int
    # A pass through a full graph replays once. A piecewise graph is cut at each layer's attention.
    replays_per_decode: int
    replays_per_mixed_pass: int
    sync_interval: int


class WorkerExtension:
    """A mixin for vLLM's worker. The config is final only there, since the attention backend may change it."""

    vllm_config: Any

    def cardlane_graph_plan(self) -> dict[str, Any]:
        """Return the fields of a `GraphPlan`, as a dict that vLLM can send to another process."""
        config = self.vllm_config
        mode = config.compilation_config.cudagraph_mode
        layers = config.model_config.hf_text_config.num_hidden_layers
        graphs_by_mode = {"NONE": 0, "FULL": 1, "PIECEWISE": layers + 1}
        graphs_per_mixed_pass = graphs_by_mode[mode.mixed_mode().name]
        graphs_per_decode = graphs_by_mode[mode.decode_mode().name]

        mixed_sizes, decode_sizes = releases.read_capture_sizes(config)
        captures = graphs_per_mixed_pass * len(mixed_sizes)
        if mode.separate_routine():
            captures += graphs_per_decode * len(decode_sizes)

        plan = GraphPlan(
            mode=mode.name,
            captures=captures,
            replays_per_decode=graphs_per_decode,
            replays_per_mixed_pass=graphs_per_mixed_pass,
            sync_interval=releases.read_sync_interval(config),
        )
        return asdict(plan)
