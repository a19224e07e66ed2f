"""Capture and replay of an MoE model under data parallelism 2.

How a round's passes split into model steps and dummy runs depends on timing, so only relations are asserted, and
each expected number comes from the engine's own config.
"""

import math
from collections.abc import Sequence
from pathlib import Path

import pytest

from cardlane.suites.graph_engines import RANKS, RankRecord, Round, ask_server, run_offline
from cardlane.suites.graph_plan import GraphPlan
from cardlane.suites.models import Model, moe_model
from cardlane.suites.reference import Reference
from cardlane.testing import wait_for_free_memory

pytestmark = pytest.mark.cards(RANKS)

# One round ends before the ranks first ask each other whether they are done, and one runs past that.
LENGTHS = (4, 36)
SERVER_TOKENS = 8


@pytest.fixture(scope="module")
def model(workshop: Path) -> Model:
    return moe_model(workshop)


@pytest.fixture(scope="module")
def reference(model: Model) -> Reference:
    return Reference(model)


@pytest.fixture(scope="module")
def offline(model: Model) -> list[RankRecord]:
    """One pair of engines serves all offline tests, because starting it is most of the time."""
    return run_offline(model, LENGTHS)


def test_each_rank_captures_the_graphs_of_its_config(offline: list[RankRecord]) -> None:
    check_captures(offline)


@pytest.mark.parametrize("max_tokens", LENGTHS)
def test_ranks_replay_in_step_and_give_the_right_tokens(
    offline: list[RankRecord], reference: Reference, max_tokens: int
) -> None:
    check_round(offline, reference, max_tokens)


def test_server_answers_one_request_while_its_idle_rank_replays_in_step(model: Model, reference: Reference) -> None:
    wait_for_free_memory()
    records = ask_server(model, SERVER_TOKENS)
    check_captures(records)
    check_round(records, reference, SERVER_TOKENS)


def check_captures(records: Sequence[RankRecord]) -> None:
    for rank, record in enumerate(records):
        plan, captured = record.plan, record.start_up["captures"]
        assert plan.replays_per_decode, f"Rank {rank} doesn't decode in graph mode: its mode is {plan.mode}."
        assert captured == plan.captures, f"Rank {rank} captured {captured} graphs, and its config means {plan}."


def check_round(records: Sequence[RankRecord], reference: Reference, max_tokens: int) -> None:
    rounds, plan = [record.rounds[max_tokens] for record in records], records[0].plan
    seen = "\n" + "\n".join(f"rank {rank}: {dict(own.calls)}" for rank, own in enumerate(rounds)) + f"\n{plan}"
    check_passes(rounds, plan, max_tokens, seen)
    check_replays(rounds, plan, seen)
    hint = "Its graphs were replayed as often as they should be, so look for a replay with stale inputs or outputs."
    for rank, own in enumerate(rounds):
        for prompt, tokens in zip(own.prompts, own.tokens, strict=True):
            reference.assert_right(prompt, tokens, max_tokens, f"Rank {rank}", hint)


def check_passes(rounds: Sequence[Round], plan: GraphPlan, max_tokens: int, seen: str) -> None:
    for rank, own in enumerate(rounds):
        # Requests that arrive together share their steps; at worst each takes its own. An idle rank takes none.
        fewest, most = max_tokens * bool(own.prompts), max_tokens * len(own.prompts)
        assert fewest <= own.calls["steps"] <= most, f"Rank {rank} should make {fewest} to {most} model steps.{seen}"
    passes = {own.passes for own in rounds}
    assert len(passes) == 1, f"The ranks are out of step: their model steps and dummy runs add up differently.{seen}"
    # They stop at a check, and the last answer may come just too late for the first one after the last step.
    first_check = plan.sync_interval * math.ceil(max(own.calls["steps"] for own in rounds) / plan.sync_interval)
    stops = (first_check, first_check + plan.sync_interval)
    assert passes <= set(stops), f"Dummy runs should pad each rank's passes to one of {stops}.{seen}"


def check_replays(rounds: Sequence[Round], plan: GraphPlan, seen: str) -> None:
    # Only a pass that takes in a prompt, on either rank, may run eagerly or through the graphs for mixed batches.
    prompts = sum(len(own.prompts) for own in rounds)
    for rank, own in enumerate(rounds):
        assert not own.calls["captures"], f"Rank {rank} captured a graph after start-up.{seen}"
        assert own.calls["replays"], f"Rank {rank} never replayed a graph.{seen}"
        fewest = (own.passes - prompts) * plan.replays_per_decode
        most = own.passes * max(plan.replays_per_decode, plan.replays_per_mixed_pass)
        assert fewest <= own.calls["replays"] <= most, f"Rank {rank} should replay {fewest} to {most} times.{seen}"
    assert len({own.calls["replays"] for own in rounds}) == 1, f"The ranks did not replay equally often.{seen}"
