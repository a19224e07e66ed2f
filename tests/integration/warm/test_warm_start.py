"""Runs whose jobs start from a warm process."""

import os
import signal
import sys

import pytest

from support.warm import importers_of_torch, install_libraries
from support.workspace import eventually, finish, is_alive, read_until

pytestmark = pytest.mark.skipif(sys.version_info < (3, 11), reason="the warm start needs Python 3.11")

FRESH_STATE = """
    import torch

    def test_state_is_fresh():
        assert torch.state == []
        torch.state.append(1)
"""
STARTS_COLD = """
    import sys

    def test_torch_is_not_imported_yet():
        assert "torch" not in sys.modules
        import torch
"""


@pytest.fixture
def project(space):
    install_libraries(space)
    space.lane(cards=1, timeout=100)
    return space


def run_virtual(project):
    return project.run("--backend", "virtual", "--python", sys.executable)


def test_a_run_imports_torch_once_for_lanes_of_both_chips(project):
    project.lane("other", cards=1, chip="a3", paths=["more"])
    for name in ("tests/test_a.py", "tests/test_b.py", "more/test_c.py"):
        project.write(name, FRESH_STATE)
    outcome = run_virtual(project).expect(0, "3 passed")
    assert "left processes behind" not in outcome.text
    assert len(importers_of_torch(project)) == 1


@pytest.mark.parametrize("is_warm", [True, False])
def test_a_test_can_lead_a_process_group_and_signal_it(project, is_warm):
    project.configure("virtual", warm_start=is_warm)
    project.write(
        "tests/test_a.py",
        f"""
        import os, signal, sys

        def test_signals_its_group():
            assert ("torch" in sys.modules) == {is_warm}
            assert os.getpgrp() == os.getpid()
            os.setpgrp()
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            os.killpg(0, signal.SIGTERM)
        """,
    )
    run_virtual(project).expect(0, "1 passed")


def test_the_setting_turns_it_off(project):
    project.configure("virtual", warm_start=False)
    project.write("tests/test_a.py", STARTS_COLD)
    run_virtual(project).expect(0, "1 passed")
    assert len(importers_of_torch(project)) == 1


def test_real_cards_never_start_warm(project):
    project.host()
    project.write("tests/test_a.py", STARTS_COLD)
    project.run("--python", sys.executable).expect(0, "1 passed")
    assert len(importers_of_torch(project)) == 1


def test_a_projects_own_module_is_not_hidden_by_a_warm_one(project):
    project.write("tests/torch.py", "IS_OURS = True")
    project.write(
        "tests/test_a.py",
        """
        import torch

        def test_ours():
            assert torch.IS_OURS
        """,
    )
    run_virtual(project).expect(0, "1 passed")


def test_a_warm_process_is_kept_inside_its_lease(project):
    project.write(
        "tests/test_a.py",
        """
        import os

        def test_trespass():
            os.environ["ASCEND_RT_VISIBLE_DEVICES"] = "14,15"
        """,
    )
    run_virtual(project)
    assert "outside its lease" in project.read("out/events.jsonl")


def test_an_import_that_fails_is_a_warning_and_the_tests_still_run(project):
    project.write(project.bin / "site/transformers.py", "raise RuntimeError('broken library')")
    project.write("tests/test_a.py", FRESH_STATE)
    run_virtual(project).expect(0, "the warm start failed", "broken library", "1 passed")


def test_nothing_is_left_when_the_runner_is_killed(project):
    project.write(
        "sleeper.py",
        """
        import os, time, torch

        print("asleep", os.getpid(), flush=True)
        time.sleep(100)
        """,
    )
    project.write(
        "tests/test_a.py",
        """
        import subprocess, sys

        def test_waits():
            subprocess.run([sys.executable, "sleeper.py"], start_new_session=True)
        """,
    )
    runner = project.start("run", "--stream", "--backend", "virtual", "--python", sys.executable)
    sleeper = read_until(runner, "asleep").split()[-1]
    # The sleeper got its torch from the server too.
    [server] = importers_of_torch(project)
    os.kill(runner.pid, signal.SIGKILL)
    finish(runner)
    eventually(lambda: not is_alive(sleeper) and not is_alive(server))


def test_a_tiny_model_is_named_once_its_config_is_read(project):
    config = project.write("models/hf/models--Qwen--Qwen3-8B/snapshots/0/config.json", "{}")
    project.write("models/hf/models--Qwen--Unused/snapshots/0/config.json", "{}")
    (project.root / "config.json").symlink_to(config)
    project.write(
        "tests/test_a.py",
        """
        def test_reads():
            assert open("config.json").read() == "{}"
        """,
    )
    project.env["CARDLANE_TINY_MODELS"] = str(project.root / "models")
    run_virtual(project).expect(0, "1 passed")
    assert [event["name"] for event in project.events("substituted")] == ["Qwen/Qwen3-8B"]
