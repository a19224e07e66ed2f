"""Drive data-parallel engines in graph mode, offline and as a server, and note what each rank does."""

import http.client
import json
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any

from cardlane.suites import releases
from cardlane.suites.graph_plan import PLAN_METHOD, WORKER_EXTENSION, GraphPlan
from cardlane.suites.models import Model
from cardlane.testing import Rank, Server, Spies, Spy, run_data_parallel, vllm_server

RANKS = 2
CAPTURE_SIZES = [1, 2, 4]
QUIET_READINGS = 3
QUIET_SECONDS = 0.3


@dataclass(frozen=True)
class Round:
    """One rank's part in one round of requests."""

    prompts: list[list[int]]
    tokens: list[list[int]]
    calls: Counter[str]

    @property
    def passes(self) -> int:
        return self.calls["steps"] + self.calls["dummy_runs"]


@dataclass(frozen=True)
class RankRecord:
    plan: GraphPlan
    start_up: Counter[str]
    rounds: dict[int, Round]  # By max_tokens.


def run_offline(model: Model, lengths: Sequence[int]) -> list[RankRecord]:
    with _spies() as spies:
        return run_data_parallel(_offline_rank, RANKS, args=(model, lengths, spies))


def ask_server(model: Model, max_tokens: int) -> list[RankRecord]:
    """One request, so that one rank is busy and the other idle."""
    settings = {**_settings(model), "data_parallel_size": RANKS, "api_server_count": 1, "served_model_name": "model"}
    # Development mode opens the route by which the workers are asked for their config.
    with _spies() as spies, vllm_server(model.folder, settings=settings, env={"VLLM_SERVER_DEV_MODE": "1"}) as server:

        def settled_calls() -> list[Counter[str]]:
            return _when_idle(lambda: _plan_of(server), lambda: [spies.calls(rank) for rank in range(RANKS)])

        start_up = settled_calls()
        prompt, extras = model.prompts[0], {"return_token_ids": True, "ignore_eos": True}
        answer: Any = server.client().completions.create(
            model="model", prompt=prompt, max_tokens=max_tokens, temperature=0, extra_body=extras
        )
        calls = [after - before for after, before in zip(settled_calls(), start_up, strict=True)]
        busy = max(range(RANKS), key=lambda rank: calls[rank]["steps"])
        rounds = [Round([], [], counts) for counts in calls]
        rounds[busy] = Round([prompt], [answer.choices[0].token_ids], calls[busy])
        return [RankRecord(_plan_of(server), start_up[rank], {max_tokens: rounds[rank]}) for rank in range(RANKS)]


def _spies() -> Spies:
    return Spies(
        captures=releases.GRAPH_CAPTURE,
        replays=releases.GRAPH_REPLAY,
        steps=Spy(releases.MODEL_STEP, when=releases.runs_the_model),
        dummy_runs=releases.DUMMY_RUN,
    )


def _settings(model: Model) -> dict[str, Any]:
    return model.settings(
        enable_expert_parallel=True,
        compilation_config={"cudagraph_capture_sizes": CAPTURE_SIZES},
        worker_extension_cls=WORKER_EXTENSION,
    )


def _offline_rank(rank: Rank, model: Model, lengths: Sequence[int], spies: Spies) -> RankRecord:
    from vllm import LLM, SamplingParams

    llm = LLM(model.folder, **_settings(model))

    def plan() -> GraphPlan:
        return GraphPlan(**llm.collective_rpc(PLAN_METHOD)[0])

    def settled_calls() -> Counter[str]:
        rank.barrier()
        (calls,) = _when_idle(plan, lambda: [spies.calls(rank.index)])
        rank.barrier()
        return calls

    # Three prompts on one rank and one on the other, so that both pad their batch up to a captured size.
    prompts = model.prompts[1:] if rank.index == 0 else model.prompts[:1]
    record = RankRecord(plan(), before := settled_calls(), {})
    for max_tokens in lengths:
        sampling = SamplingParams(temperature=0, max_tokens=max_tokens, ignore_eos=True)
        outputs = llm.generate([{"prompt_token_ids": prompt} for prompt in prompts], sampling, use_tqdm=False)
        after = settled_calls()
        record.rounds[max_tokens] = Round(
            prompts, [list(output.outputs[0].token_ids) for output in outputs], after - before
        )
        before = after
    llm.llm_engine.engine_core.shutdown()
    return record


def _when_idle(ask_workers: Callable[[], object], read: Callable[[], list[Counter[str]]]) -> list[Counter[str]]:
    """Dummy runs go on after the last answer.

    An engine takes calls between passes. So however slow a pass is, counts that stay the same across several calls
    mean that it has stopped.
    """
    latest, repeats = read(), 0
    while repeats < QUIET_READINGS:
        time.sleep(QUIET_SECONDS)
        ask_workers()
        previous, latest = latest, read()
        repeats = repeats + 1 if latest == previous else 0
    return latest


def _plan_of(server: Server) -> GraphPlan:
    with closing(http.client.HTTPConnection("127.0.0.1", server.port)) as connection:
        body = json.dumps({"method": PLAN_METHOD})
        connection.request("POST", "/collective_rpc", body, {"Content-Type": "application/json"})
        response = connection.getresponse()
        text = response.read().decode()
    assert response.status == http.HTTPStatus.OK, f"The server's workers gave no config: {response.status} {text}"
    return GraphPlan(**json.loads(text)["results"][0])
