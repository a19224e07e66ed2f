"""Drive data-parallel engines in graph mode, offline and as a server, and record what each rank does."""

import http.client
import json
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any, TypeVar

from cardlane.suites import releases
from cardlane.suites.graph_plan import PLAN_METHOD, WORKER_EXTENSION, GraphPlan
from cardlane.suites.models import Model
from cardlane.testing import Rank, Server, Spies, Spy, run_data_parallel, vllm_server

RANKS = 2
CAPTURE_SIZES = [1, 2, 4]
SERVED_MODEL_NAME = "model"
# An engine counts as idle once its counts have stayed the same for this many readings.
IDLE_READINGS = 3
SECONDS_BETWEEN_READINGS = 0.3

Counts = TypeVar("Counts")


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
    """What one rank should do by its config, and what it did."""

    plan: GraphPlan
    start_up_calls: Counter[str]
    rounds_by_max_tokens: dict[int, Round]


def run_offline(model: Model, lengths: Sequence[int]) -> list[RankRecord]:
    """Start an `LLM` on each rank, and run one round for each of `lengths` as `max_tokens`."""
    with _make_spies() as spies:
        return run_data_parallel(_run_offline_rank, RANKS, args=(model, lengths, spies))


def run_server(model: Model, max_tokens: int) -> list[RankRecord]:
    """Start a server and send it one request, so that one rank is busy and the other is idle."""
    settings = {
        **_make_settings(model),
        "data_parallel_size": RANKS,
        "api_server_count": 1,
        "served_model_name": SERVED_MODEL_NAME,
    }
    # Development mode opens the route by which the workers are asked for their config.
    env = {"VLLM_SERVER_DEV_MODE": "1"}
    prompt = model.prompts[0]
    with _make_spies() as spies, vllm_server(model.folder, settings=settings, env=env) as server:
        start_up_calls = _count_server_calls(server, spies)
        tokens = _request_completion(server, prompt, max_tokens)
        all_calls = _count_server_calls(server, spies)
        plan = _fetch_server_plan(server)

    round_calls = [after - before for after, before in zip(all_calls, start_up_calls, strict=True)]
    busy_rank = max(range(RANKS), key=lambda rank: round_calls[rank]["steps"])
    records = []
    for rank, calls in enumerate(round_calls):
        if rank == busy_rank:
            rank_round = Round([prompt], [tokens], calls)
        else:
            rank_round = Round([], [], calls)
        records.append(RankRecord(plan, start_up_calls[rank], {max_tokens: rank_round}))
    return records


def _make_spies() -> Spies:
    return Spies(
        captures=releases.GRAPH_CAPTURE,
        replays=releases.GRAPH_REPLAY,
        steps=Spy(releases.MODEL_STEP, when=releases.runs_the_model),
        dummy_runs=releases.DUMMY_RUN,
    )


def _make_settings(model: Model) -> dict[str, Any]:
    return model.make_settings(
        enable_expert_parallel=True,
        compilation_config={"cudagraph_capture_sizes": CAPTURE_SIZES},
        worker_extension_cls=WORKER_EXTENSION,
    )


def _run_offline_rank(rank: Rank, model: Model, lengths: Sequence[int], spies: Spies) -> RankRecord:
    from vllm import LLM, SamplingParams

    # Three prompts on one rank and one on the other, so that both pad their batch up to a captured size.
    if rank.index == 0:
        prompts = model.prompts[1:]
    else:
        prompts = model.prompts[:1]

    llm = LLM(model.folder, **_make_settings(model))
    plan = _fetch_offline_plan(llm)
    start_up_calls = _count_offline_calls(rank, llm, spies)

    rounds = {}
    calls_before = start_up_calls
    for max_tokens in lengths:
        sampling = SamplingParams(temperature=0, max_tokens=max_tokens, ignore_eos=True)
        inputs = [{"prompt_token_ids": prompt} for prompt in prompts]
        outputs = llm.generate(inputs, sampling, use_tqdm=False)
        tokens = [list(output.outputs[0].token_ids) for output in outputs]
        calls_after = _count_offline_calls(rank, llm, spies)
        rounds[max_tokens] = Round(prompts, tokens, calls_after - calls_before)
        calls_before = calls_after
    llm.llm_engine.engine_core.shutdown()
    return RankRecord(plan, start_up_calls, rounds)


def _fetch_offline_plan(llm: Any) -> GraphPlan:
    answers = llm.collective_rpc(PLAN_METHOD)
    return GraphPlan(**answers[0])


def _count_offline_calls(rank: Rank, llm: Any, spies: Spies) -> Counter[str]:
    """Return this rank's calls so far. No rank sends a request while another is still counting."""
    rank.barrier()
    calls = _read_when_idle(lambda: spies.calls(rank.index), call_workers=lambda: _fetch_offline_plan(llm))
    rank.barrier()
    return calls


def _request_completion(server: Server, prompt: list[int], max_tokens: int) -> list[int]:
    answer: Any = server.client().completions.create(
        model=SERVED_MODEL_NAME,
        prompt=prompt,
        max_tokens=max_tokens,
        temperature=0,
        extra_body={"return_token_ids": True, "ignore_eos": True},
    )
    return list(answer.choices[0].token_ids)


def _fetch_server_plan(server: Server) -> GraphPlan:
    with closing(http.client.HTTPConnection("127.0.0.1", server.port)) as connection:
        body = json.dumps({"method": PLAN_METHOD})
        connection.request("POST", "/collective_rpc", body, {"Content-Type": "application/json"})
        response = connection.getresponse()
        text = response.read().decode()
    assert response.status == http.HTTPStatus.OK, f"The server's workers gave no config: {response.status} {text}"
    answers = json.loads(text)["results"]
    return GraphPlan(**answers[0])


def _count_server_calls(server: Server, spies: Spies) -> list[Counter[str]]:
    """Return each rank's calls so far."""

    def read_counts() -> list[Counter[str]]:
        return [spies.calls(rank) for rank in range(RANKS)]

    return _read_when_idle(read_counts, call_workers=lambda: _fetch_server_plan(server))


def _read_when_idle(read_counts: Callable[[], Counts], call_workers: Callable[[], object]) -> Counts:
    """Return the counts once the engine has stopped. Its dummy runs go on after the last answer.

    An engine takes calls between passes. So however slow a pass is, counts that stay the same across several calls
    mean that the engine has stopped.
    """
    counts = read_counts()
    equal_readings = 0
    while equal_readings < IDLE_READINGS:
        time.sleep(SECONDS_BETWEEN_READINGS)
        call_workers()
        new_counts = read_counts()
        if new_counts == counts:
            equal_readings += 1
        else:
            equal_readings = 0
        counts = new_counts
    return counts
