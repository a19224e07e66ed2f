"""The stored durations, the shards that are cut by them, and files that list tests."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cardlane.config import Lane
from cardlane.errors import UsageError
from cardlane.lanes import Job
from cardlane.lanes.durations import estimates, read_durations
from cardlane.lanes.shards import split_into_shards
from cardlane.lanes.tests_from import read_list

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=60)
printable = st.characters(min_codepoint=ord(" "), max_codepoint=ord("~"))
files = st.builds("t/{}.py".format, st.text("abz测", min_size=1, max_size=3))
node_ids = st.builds("{}::t[{}]".format, files, st.text(printable, max_size=4))


@seeded
@given(st.dictionaries(st.integers(0, 30), st.floats(0, 1e4)), st.integers(0, 30), st.integers(1, 7), st.randoms())
def test_shards_are_even_and_do_not_depend_on_the_order_of_files(durations, count, parts, generator):
    lanes = [Lane("one", 1), Lane("two", 2)]
    jobs = [Job(lanes[number % 2], f"test_{number}.py") for number in range(count)]
    durations = {f"test_{number}.py": seconds for number, seconds in durations.items()}
    shards, split = split_into_shards(jobs, durations, parts)
    shuffled = generator.sample(jobs, len(jobs))
    assert split_into_shards(shuffled, durations, parts) == ([shards[jobs.index(job)] for job in shuffled], split)
    weights = [seconds * job.lane.cards for job, seconds in zip(jobs, estimates(jobs, durations, {}), strict=True)]
    loads = dict.fromkeys(range(1, parts + 1), 0)
    for weight, shard in zip(weights, shards, strict=True):
        loads[shard] += weight
    assert max(loads.values()) - min(loads.values()) <= max(weights, default=0) + 1e-6


def test_estimates():
    lane = Lane("a", 1)
    other = Lane("b", 1, timeout=5)
    durations = {"w.py": 50, "w.py::t": 1, "n.py::t[1]": 2, "n.py::t[2]": 3, "n.py::tt": 10}
    jobs = [Job(lane, "w.py"), Job(lane, "n.py", only=("n.py::t",)), Job(lane, "n.py", without=("n.py::t",))]
    jobs += [Job(lane, "new.py"), Job(other, "new.py")]
    assert estimates(jobs, durations, {}) == [50, 5, 10, 10, 5]
    assert estimates(jobs[:1], durations, {jobs[0].key: 7}) == [7]


@seeded
@given(
    st.dictionaries(files | node_ids, st.integers(0, 999)),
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
