"""The real torchrun as a lane's command, on the virtual device."""

import os
import sys

from cardlane.backends.virtual.environment import build_virtual_python
from cardlane.config import Project
from cardlane.paths import cache_folder, module_command
from support.workspace import REPOSITORY

TORCHRUN = ["torchrun", "--nproc-per-node={cards}", "--master-port={port}"]

COLLECTIVE = """
    import os, torch, torch.distributed as dist

    RANK = int(os.environ["RANK"])
    torch.npu.set_device(RANK)
    dist.init_process_group("hccl")

    def add_up(value):
        tensor = torch.tensor([value], device="npu")
        dist.all_reduce(tensor)
        return tensor.item()
"""
SCRIPT = """
    from collective import add_up

    assert add_up(1) == 2
"""
TESTS = """
    from collective import RANK, add_up

    def test_second_rank_fails():
        assert add_up(1) + RANK == 2

    def test_both_ranks_pass():
        assert add_up(2) == 4
"""
ONE_RANK_HANGS = """
    import time
    from collective import RANK, add_up

    def test_second_rank_hangs():
        time.sleep(RANK * 600)

    def test_both_ranks_pass():
        assert add_up(2) == 4
"""


def run_on_virtual(space):
    # Built here, because the run itself has no network.
    python = build_virtual_python(Project(space.root))
    space.env |= {"CARDLANE_CACHE_DIR": str(cache_folder()), "PATH": os.environ["PATH"]}
    command = [str(REPOSITORY / ".ci/loopback-only"), *module_command(sys.executable, "cardlane")]
    return space.run("--backend", "virtual", "--python", python, command=command, timeout=600)


def test_torchrun_runs_a_script_and_pytest_at_once(space):
    space.write("tests/collective.py", COLLECTIVE)
    space.write("tests/check.py", SCRIPT)
    space.write("tests/test_ranks.py", TESTS)
    space.lane("script", paths=["tests/check.py"], command=[*TORCHRUN, "{file}"])
    space.lane("pytest", paths=["tests"], command=[*TORCHRUN, "-m", "pytest", "{file}"])
    run_on_virtual(space).expect(1)
    assert {event["test"]: event["outcome"] for event in space.events("test-finished")} == {
        "tests/check.py": "passed",
        "tests/test_ranks.py::test_second_rank_fails": "failed",
        "tests/test_ranks.py::test_both_ranks_pass": "passed",
    }


def test_a_rank_that_hangs_fails_one_test_and_the_rest_runs(space):
    space.write("tests/collective.py", COLLECTIVE)
    space.write("tests/test_ranks.py", ONE_RANK_HANGS)
    space.lane(command=[*TORCHRUN, "-m", "pytest", "{file}"], test_timeout=10)
    run_on_virtual(space).expect(1)
    assert space.outcomes() == {"test_second_rank_hangs": "failure", "test_both_ranks_pass": "passed"}
    stacks = space.read("out/logs/tests.test_ranks@main.log").partition("Stacks at the timeout")[2]
    assert "in test_second_rank_hangs" in stacks
    assert "in add_up" in stacks
