import itertools
import json
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cardlane.config import Lane
from cardlane.devices.cards import Card
from cardlane.devices.placement import place
from cardlane.errors import UsageError
from cardlane.lanes import Job
from cardlane.lanes.durations import estimates, read_durations
from cardlane.lanes.shards import cut
from cardlane.lanes.tests_from import read_list
from cardlane.scheduling.needs import Host, Need, choose_cards
from cardlane.scheduling.plan import Slot, Task, schedule

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=60)
needs = st.builds(
    lambda cards, ports, alone: Need(cards, None, ports, alone, alone),
    st.sampled_from([1, 1, 2, 3, 4, 8]),
    st.sampled_from([frozenset(), frozenset(), frozenset([1]), frozenset([1, 2])]),
    st.sampled_from([False] * 5 + [True]),
)


def host_of(count, family="unknown"):
    each = 2 if family == "a3" else 1
    cards = [Card(at, at // each, at % each, "", family, "OK", 0, 0, phy_id=at) for at in range(count)]
    return Host(cards, cards)


def tasks_of(pairs):
    return [
        Task(key, Need(need) if isinstance(need, int) else need, seconds) for key, (need, seconds) in enumerate(pairs)
    ]


@seeded
@given(
    st.lists(st.tuples(needs, st.integers(1, 100)), max_size=12),
    st.sampled_from([(4, "a2"), (8, "910a"), (8, "a3"), (16, "a2")]),
    st.sampled_from([None, 4]),
)
def test_every_task_that_fits_runs_once_within_the_rules_and_shares_nothing(pairs, machine, limit):
    tasks, host = tasks_of(pairs), host_of(*machine)
    slots = schedule(tasks, host, limit, effort=500)
    assert slots == schedule(tasks, host, limit, effort=500)
    fitting = [
        task.key for task in tasks if choose_cards(task.need, host.visible, host) and task.need.cards <= (limit or 99)
    ]
    assert sorted(slot.task.key for slot in slots) == fitting
    for slot in slots:
        need = slot.task.need
        assert len(slot.cards) == need.cards
        assert slot.cards == (
            tuple(host.cards[: need.cards]) if need.alone else place(need.cards, slot.cards, host.cards)
        )
        assert sum(len(other.cards) for other in slots if other.start <= slot.start < other.end) <= (limit or 99)
    for one, other in itertools.combinations(slots, 2):
        if one.start < other.end and other.start < one.end:
            assert not set(one.cards) & set(other.cards)
            assert not one.task.need.ports & other.task.need.ports
            assert not one.task.need.alone
            assert not other.task.need.alone


def test_it_finds_the_packing_that_longest_first_misses():
    assert (
        max(slot.end for slot in schedule(tasks_of((1, seconds) for seconds in (3, 3, 2, 2, 2)), host_of(2), None)) == 6
    )


def test_a_large_mixed_workload_comes_close_to_the_bound():
    chance = random.Random(4)
    tasks = tasks_of((chance.choice([1, 1, 1, 2, 4, 8]), chance.lognormvariate(5.5, 1)) for _ in range(150))
    bound = sum(task.need.cards * task.seconds for task in tasks) / 8
    assert max(slot.end for slot in schedule(tasks, host_of(8, "a3"), None)) <= 1.01 * bound


def test_running_jobs_keep_their_cards_until_their_end():
    host = host_of(4)
    running = [Slot(Task(9, Need(2), 30), tuple(host.cards[:2]), -10)]
    slots = schedule(tasks_of([(4, 5), (2, 20)]), host, None, running)
    assert [(slot.task.key, slot.start, slot.cards[0].id) for slot in slots] == [(1, 0, 2), (0, 20, 0)]


@seeded
@given(st.dictionaries(st.integers(0, 30), st.floats(0, 1e4)), st.integers(0, 30), st.integers(1, 7), st.randoms())
def test_shards_are_even_and_do_not_depend_on_the_order_of_files(durations, count, parts, chance):
    jobs = [Job(Lane(f"lane{at % 2}", 1 + at % 2), f"test_{at}.py") for at in range(count)]
    durations = {f"test_{at}.py": seconds for at, seconds in durations.items()}
    shards, split = cut(jobs, durations, parts)
    shuffled = chance.sample(jobs, len(jobs))
    assert cut(shuffled, durations, parts) == ([shards[jobs.index(job)] for job in shuffled], split)
    weights = [seconds * job.lane.cards for job, seconds in zip(jobs, estimates(jobs, durations, {}), strict=True)]
    loads = [sum(w for w, shard in zip(weights, shards, strict=True) if shard == part + 1) for part in range(parts)]
    assert sum(loads) == pytest.approx(sum(weights))
    assert max(loads) - min(loads) <= max(weights, default=0) + 1e-6


def test_estimates():
    lane, other = Lane("a", 1), Lane("b", 1, timeout=5)
    durations = {"w.py": 50, "w.py::t": 1, "n.py::t[1]": 2, "n.py::t[2]": 3, "n.py::tt": 10}
    jobs = [Job(lane, "w.py"), Job(lane, "n.py", only=("n.py::t",)), Job(lane, "n.py", without=("n.py::t",))]
    jobs += [Job(lane, "new.py"), Job(other, "new.py")]
    assert estimates(jobs, durations, {}) == [50, 5, 10, 10, 5]
    assert estimates(jobs[:1], durations, {jobs[0].key: 7}) == [7]


@seeded
@given(
    st.dictionaries(st.from_regex(r"t/[a-z测]{1,3}\.py(::t\[[ -~]{0,4}\])?", fullmatch=True), st.integers(0, 999)),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    st.sampled_from([dict, list]),
    st.sampled_from(["t/", "./t/", "t\\"]),
)
def test_durations_read_the_same_however_they_were_saved(tmp_path_factory, durations, encoding, form, folder):
    root = tmp_path_factory.mktemp("root")
    written = form((folder + key[2:], seconds) for key, seconds in durations.items())
    (root / ".test_durations").write_text(json.dumps(written, indent=1, ensure_ascii=False), encoding, newline="\r\n")
    assert read_durations(root) == durations


@pytest.mark.parametrize(
    "text", ["{", "3", "[1]", '{"a": "1"}', '{"a": -1}', '{"a": NaN}', '{"a": true}', "[" * 10**5], ids=range(8)
)
def test_bad_durations_name_their_file(tmp_path, text):
    (tmp_path / ".test_durations").write_text(text)
    with pytest.raises(UsageError, match=r"\.test_durations"):
        read_durations(tmp_path)


@seeded
@given(st.from_regex(r"(::t(\[[ -Z]{0,6}\])?)?", fullmatch=True), st.sampled_from(["", " ", "\t# note [1]", " #"]))
def test_a_lists_comments_leave_node_ids_whole(tmp_path_factory, node, after):
    root = tmp_path_factory.mktemp("root")
    (root / "a b#.py").touch()
    (root / "list").write_text(f"# top\n  {root}/a b#.py{node}{after}\n")
    assert read_list(root / "list", root) == (f"a b#.py{node}",)
