"""Capture and replay of an MoE model under data parallelism 2.

How a round's passes split into model steps and dummy runs depends on timing, so only relations are asserted, and
each expected number comes from the engine's own config.
"""

import math
from collections.abc import Sequence
from pathlib import Path

import pytest

from cardlane.suites import chips
from cardlane.suites.graph_engines import RANKS, RankRecord, Round, run_offline, run_server
from cardlane.suites.graph_plan import GraphPlan
from cardlane.suites.models import Model, prepare_moe_model
from cardlane.suites.reference import Reference
from cardlane.testing import wait_for_free_memory

pytestmark = [pytest.mark.cards(RANKS), chips.needs_data_and_expert_parallelism]

# One round ends before the ranks first ask each other whether they are done, and one runs past that.
LENGTHS = (4, 36)
SERVER_TOKENS = 8
WRONG_TOKENS_HINT = (
    "The rank replayed its graphs as often as it should, so look for a replay with stale inputs or outputs."
)


@pytest.fixture(scope="module")
def model(work_folder: Path) -> Model:
    return prepare_moe_model(work_folder)


@pytest.fixture(scope="module")
def reference(model: Model) -> Reference:
    return Reference(model)


@pytest.fixture(scope="module")
def offline(model: Model) -> list[RankRecord]:
    """Run one pair of engines for all offline tests, because starting the engines takes most of the time."""
    return run_offline(model, LENGTHS)


def test_each_rank_captures_the_graphs_of_its_config(offline: list[RankRecord]) -> None:
    check_captures(offline)


@pytest.mark.parametrize("max_tokens", LENGTHS)
def test_ranks_replay_in_step_and_give_the_right_tokens(
    offline: list[RankRecord], reference: Reference, max_tokens: int
) -> None:
    check_round(offline, reference, max_tokens)


def test_server_answers_one_request_while_its_idle_rank_replays_in_step(model: Model, reference: Reference) -> None:
    wait_for_free_memory(model.memory_share)
    records = run_server(model, SERVER_TOKENS)
    check_captures(records)
    check_round(records, reference, SERVER_TOKENS)


def check_captures(records: Sequence[RankRecord]) -> None:
    for rank, record in enumerate(records):
        plan = record.plan
        captures = record.start_up_calls["captures"]
        assert plan.replays_per_decode, f"Rank {rank} doesn't decode in graph mode: its mode is {plan.mode}."
        assert captures == plan.captures, f"Rank {rank} captured {captures} graphs, but its config asks for {plan}."


def check_round(records: Sequence[RankRecord], reference: Reference, max_tokens: int) -> None:
    rounds = [record.rounds_by_max_tokens[max_tokens] for record in records]
    plan = records[0].plan
    check_steps(rounds, plan, max_tokens)
    check_passes(rounds, plan)
    check_replays(rounds, plan)
    for rank, rank_round in enumerate(rounds):
        for prompt, tokens in zip(rank_round.prompts, rank_round.tokens, strict=True):
            reference.assert_right(prompt, tokens, max_tokens, f"Rank {rank}", WRONG_TOKENS_HINT)


def check_steps(rounds: Sequence[Round], plan: GraphPlan, max_tokens: int) -> None:
    counts = format_counts(rounds, plan)
    for rank, rank_round in enumerate(rounds):
        # Requests that arrive together share their steps; at worst each takes its own. An idle rank takes none.
        most = max_tokens * len(rank_round.prompts)
        fewest = min(max_tokens, most)
        steps = rank_round.calls["steps"]
        assert fewest <= steps <= most, f"Rank {rank} should make {fewest} to {most} model steps.{counts}"


def check_passes(rounds: Sequence[Round], plan: GraphPlan) -> None:
    counts = format_counts(rounds, plan)
    passes = {rank_round.passes for rank_round in rounds}
    assert len(passes) == 1, f"The sum of model steps and dummy runs differs between the ranks.{counts}"

    # The ranks stop when they next ask each other whether they are done. The last answer may come just too late for
    # the first such question after the last step.
    most_steps = max(rank_round.calls["steps"] for rank_round in rounds)
    first_stop = plan.sync_interval * math.ceil(most_steps / plan.sync_interval)
    stops = (first_stop, first_stop + plan.sync_interval)
    assert passes <= set(stops), f"Dummy runs should pad each rank's passes to one of {stops}.{counts}"


def check_replays(rounds: Sequence[Round], plan: GraphPlan) -> None:
    counts = format_counts(rounds, plan)
    # Only a pass that takes in a prompt, on either rank, may run eagerly or through the graphs for mixed batches.
    prompt_count = sum(len(rank_round.prompts) for rank_round in rounds)
    for rank, rank_round in enumerate(rounds):
        replays = rank_round.calls["replays"]
        assert not rank_round.calls["captures"], f"Rank {rank} captured a graph after start-up.{counts}"
        assert replays, f"Rank {rank} never replayed a graph.{counts}"
        fewest = (rank_round.passes - prompt_count) * plan.replays_per_decode
        most = rank_round.passes * max(plan.replays_per_decode, plan.replays_per_mixed_pass)
        assert fewest <= replays <= most, f"Rank {rank} should replay {fewest} to {most} times.{counts}"
    replay_counts = {rank_round.calls["replays"] for rank_round in rounds}
    assert len(replay_counts) == 1, f"The ranks did not replay equally often.{counts}"


def format_counts(rounds: Sequence[Round], plan: GraphPlan) -> str:
    """Return the lines that follow a failure's message: each rank's calls, and the plan."""
    lines = [f"rank {rank}: {dict(rank_round.calls)}" for rank, rank_round in enumerate(rounds)]
    lines.append(str(plan))
    return "\n" + "\n".join(lines)
