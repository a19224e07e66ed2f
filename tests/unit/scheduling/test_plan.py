"""The search for a schedule."""

import itertools
import math
import random

from hypothesis import given, settings
from hypothesis import strategies as st

from cardlane.devices.cards import Card
from cardlane.devices.placement import place
from cardlane.scheduling.needs import Host, Need, choose_cards
from cardlane.scheduling.plan import Slot, Task, schedule

needs = st.builds(
    lambda cards, ports, exclusive: Need(cards, None, ports, alone=exclusive, first_ids=exclusive),
    st.sampled_from([1, 1, 2, 3, 4, 8]),
    st.sampled_from([frozenset(), frozenset(), frozenset([1]), frozenset([1, 2])]),
    st.sampled_from([False] * 5 + [True]),
)


def host_of(count, family="unknown"):
    cards_per_npu = 1
    if family == "a3":
        cards_per_npu = 2
    cards = []
    for number in range(count):
        npu_id, chip_id = divmod(number, cards_per_npu)
        cards.append(Card(number, npu_id, chip_id, "", family, "OK", 0, 0, phy_id=number))
    return Host(cards, cards)


def tasks_of(needs_and_seconds):
    return [Task(key, need, seconds) for key, (need, seconds) in enumerate(needs_and_seconds)]


def length_of(slots):
    return max(slot.end for slot in slots)


@settings(derandomize=True, database=None, deadline=None, max_examples=60)
@given(
    st.lists(st.tuples(needs, st.integers(1, 100)), max_size=12),
    st.sampled_from([(4, "a2"), (8, "910a"), (8, "a3"), (16, "a2")]),
    st.sampled_from([None, 4]),
)
def test_every_task_that_fits_runs_once_within_the_rules_and_shares_nothing(pairs, machine, max_cards):
    tasks = tasks_of(pairs)
    host = host_of(*machine)
    limit = max_cards or math.inf
    slots = schedule(tasks, host, max_cards, effort=500)
    assert slots == schedule(tasks, host, max_cards, effort=500)

    fitting = [task.key for task in tasks if choose_cards(task.need, host.visible, host) and task.need.cards <= limit]
    assert sorted(slot.task.key for slot in slots) == fitting
    for slot in slots:
        need = slot.task.need
        assert len(slot.cards) == need.cards
        if need.alone:
            assert slot.cards == tuple(host.cards[: need.cards])
        else:
            assert slot.cards == place(need.cards, slot.cards, host.cards)
        running = [other for other in slots if other.start <= slot.start < other.end]
        assert sum(len(other.cards) for other in running) <= limit

    for one, other in itertools.combinations(slots, 2):
        if one.start < other.end and other.start < one.end:
            assert not set(one.cards) & set(other.cards)
            assert not one.task.need.ports & other.task.need.ports
            assert not one.task.need.alone
            assert not other.task.need.alone


def test_it_finds_the_packing_that_longest_first_misses():
    tasks = tasks_of((Need(1), seconds) for seconds in (3, 3, 2, 2, 2))
    assert length_of(schedule(tasks, host_of(2), None)) == 6


def test_a_large_mixed_workload_comes_close_to_the_bound():
    generator = random.Random(4)
    widths = [1, 1, 1, 2, 4, 8]
    tasks = tasks_of((Need(generator.choice(widths)), generator.lognormvariate(5.5, 1)) for _ in range(150))
    bound = sum(task.need.cards * task.seconds for task in tasks) / 8
    assert length_of(schedule(tasks, host_of(8, "a3"), None)) <= 1.01 * bound


def test_running_jobs_keep_their_cards_until_their_end():
    host = host_of(4)
    running = [Slot(Task(9, Need(2), 30), tuple(host.cards[:2]), -10)]
    slots = schedule(tasks_of([(Need(4), 5), (Need(2), 20)]), host, None, running)
    assert [(slot.task.key, slot.start, slot.cards[0].id) for slot in slots] == [(1, 0, 2), (0, 20, 0)]
