"""What graphs an engine should have, by its worker's live config."""

from dataclasses import asdict, dataclass
from typing import Any

from cardlane.suites import releases

WORKER_EXTENSION = f"{__name__}.WorkerExtension"
PLAN_METHOD = "cardlane_graph_plan"


@dataclass(frozen=True)
class GraphPlan:
    mode: str
    captures: int
    # A pass through a full graph replays once. A piecewise one is cut at each layer's attention.
    replays_per_decode: int
    replays_per_mixed_pass: int
    sync_interval: int


class WorkerExtension:
    """vLLM mixes this into its worker. Only there is the config final, since the attention backend may change it."""

    vllm_config: Any

    def cardlane_graph_plan(self) -> dict[str, Any]:
        config = self.vllm_config
        mode = config.compilation_config.cudagraph_mode
        graphs = {"NONE": 0, "FULL": 1, "PIECEWISE": config.model_config.hf_text_config.num_hidden_layers + 1}
        per_mixed, per_decode = graphs[mode.mixed_mode().name], graphs[mode.decode_mode().name]
        mixed_sizes, decode_sizes = releases.capture_sizes(config)
        captures = per_mixed * len(mixed_sizes) + (per_decode * len(decode_sizes) if mode.separate_routine() else 0)
        return asdict(GraphPlan(mode.name, captures, per_decode, per_mixed, releases.sync_interval(config)))
