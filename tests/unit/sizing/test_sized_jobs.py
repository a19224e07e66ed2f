"""The jobs that a lane gets from what its tests and its variants' files declare."""

import subprocess
import sys

import pytest

from cardlane.errors import UsageError
from support.workspace import REPOSITORY

FILE = "tests/test_a.py"
MIXED = """
    import pytest
    def test_one(): ...
    @pytest.mark.cards(2)
    def test_two(): ...
    @pytest.mark.cards(4)
    def test_four(): ...
"""
SCRIPT = """
    import sys, torch
    def main():
        if torch.npu.device_count() < 3:
            sys.exit("too few")
    if __name__ == "__main__":
        main()
"""
CONFIGS = {
    "cases in turn": (
        8,
        """
        _base: &base ["--tensor-parallel-size", "2"]
        test_cases:
          - server_cmd: *base
          - server_cmd: *base
            server_cmd_extra: ["--data-parallel-size=4"]
        """,
    ),
    "cases by name": (4, "cases: {a: {cmd: vllm serve m -tp 2}, b: {cmd: vllm serve m -tp 4}}"),
    "servers at once": (3, "test_cases: [{server_cmds: [[--port, '1'], [-tp, '2']], proxy: [--port, '2']}]"),
    "named servers": (6, "prefill: {cmd: vllm serve m -tp 2}\ndecode: {cmd: vllm serve m -tp 4}"),
    "keys": (4, '{"model": "m", "tensor_parallel_size": 2, "pipeline-parallel-size": 2}'),
    "variable": (4, "envs: {TP: '4'}\nserver_cmd: [--tensor-parallel-size, $TP]"),
    "device ids": (4, "envs: {ASCEND_RT_VISIBLE_DEVICES: '2,3'}\nserver_cmd: [-tp, '2']"),
    "stated total": (8, "n_gpus_per_node: 8\nrollout: {tensor_parallel_size: 2}"),
    "no size": (5, "learning_rate: 0.1"),
    "unknown size": (5, "a: vllm serve m -tp 2\nb: vllm serve m -tp $TP"),
    "several hosts": (5, "num_nodes: 2\nserver_cmd: vllm serve m -tp 16"),
}


def describe(jobs):
    def names(nodes):
        return [node.partition("::")[2] for node in nodes]

    return [(job.lane.cards, names(job.only), names(job.without)) for job in jobs]


def test_one_job_takes_all_that_the_others_leave(space, plan):
    space.lane(cards="auto")
    jobs = plan({FILE: MIXED})
    assert describe(jobs) == [(1, [], ["test_two", "test_four"]), (2, ["test_two"], []), (4, ["test_four"], [])]
    assert jobs[0].known_tests == (f"{FILE}::test_one",)


def test_a_file_of_one_size_stays_whole(space, plan):
    space.lane(cards="auto")
    files = {FILE: "import pytest\n@pytest.mark.cards(2)\ndef test_a(): ...", "tests/test_b.py": "def test_b(): ..."}
    assert describe(plan(files)) == [(2, [], []), (1, [], [])]


def test_the_job_for_the_rest_is_large_enough_for_renamed_tests(space, plan):
    space.lane(cards="auto")
    source = """
        import pytest
        from parameterized import parameterized
        def test_one(): ...
        @parameterized.expand([1, 2])
        @pytest.mark.cards(2)
        def test_two(n): ...
    """
    assert describe(plan({FILE: source})) == [(1, ["test_one"], []), (2, [], ["test_one"])]


def test_what_the_lane_leaves_out_gets_no_job(space, plan):
    space.lane(cards="auto", exclude=[f"{FILE}::test_two"], skip={f"{FILE}::test_four": "broken"})
    assert describe(plan({FILE: MIXED})) == [(1, [], ["test_two"])]


def test_a_variants_own_size_wins(space, plan):
    space.lane(cards="auto", variants=[{"name": "fixed", "cards": 3}])
    assert describe(plan({FILE: MIXED})) == [(3, [], [])]


def test_a_variants_file_is_the_least_that_a_test_gets(space, plan):
    space.lane(cards="auto", variants={"files": "*.yaml", "env": {"CONFIG": "{name}"}})
    jobs = plan({FILE: MIXED, "a.yaml": "tensor_parallel_size: 2"})
    assert describe(jobs) == [(2, [], ["test_four"]), (4, ["test_four"], [])]


@pytest.mark.parametrize(
    ("command", "paths", "sizes"),
    [
        (["torchrun", "-m", "pytest", "{file}"], ["tests"], [1, 2, 4]),
        (["pytest", FILE], [], [1, 2, 4]),
        (["pytest", "tests"], [], [4]),
        (["python", "{file}"], ["run.py"], [3]),
        (["make", "test"], [], [1]),
    ],
)
def test_a_command_is_split_only_where_it_can_be(space, plan, command, paths, sizes):
    space.lane(cards="auto", command=command, paths=paths)
    assert [job.lane.cards for job in plan({FILE: MIXED, "run.py": SCRIPT})] == sizes


def test_a_file_in_another_repository_is_read(space, plan):
    space.lane(cards="auto", paths=["vendor/tests"])
    files = {"vendor/.git": "", "vendor/tests/sizes.py": "SIZE = 4", "vendor/tests/test_a.py": MIXED}
    files["vendor/tests/test_a.py"] = MIXED.replace("cards(4)", "cards(SIZE)").replace(
        "import pytest", "import pytest; from sizes import SIZE"
    )
    assert [job.lane.cards for job in plan(files)] == [1, 2, 4]


@pytest.mark.parametrize("topic", CONFIGS)
def test_a_variant_is_sized_from_its_file(space, plan, topic):
    cards, text = CONFIGS[topic]
    space.lane(cards=5, variants={"files": "*.yaml", "env": {"CONFIG": "{name}"}})
    assert [job.lane.cards for job in plan({FILE: MIXED, "a.yaml": text})] == [cards]


def test_a_broken_file_keeps_the_lanes_size_with_a_warning(space, plan, capfd):
    space.lane(cards="auto", variants={"files": "*.yaml", "env": {"CONFIG": "{name}"}})
    assert describe(plan({FILE: "def test_a(:", "a.yaml": "a: ["})) == [(1, [], [])]
    warnings = capfd.readouterr().err
    assert "a.yaml:2" in warnings
    assert f"{FILE}:1" in warnings


def test_an_absurd_size_is_refused(space, plan):
    space.lane(cards="auto")
    with pytest.raises(UsageError, match="asks for 4000 cards"):
        plan({FILE: MIXED.replace("cards(4)", "cards(4000)")})


def test_a_plain_lane_imports_no_reader():
    code = "import sys, cardlane.sizing as it; it.size_jobs(None, []); print('cardlane.checks' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=REPOSITORY / "tooling").strip() == b"False"
