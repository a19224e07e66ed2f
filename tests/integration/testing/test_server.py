import os
import sys

import pytest

from cardlane.testing import LeaseError, ServerError, vllm_server
from support.workspace import REPOSITORY, is_alive


@pytest.fixture(autouse=True)
def pids(space, monkeypatch):
    space.program("vllm", f'#!/bin/sh\nexec "{sys.executable}" "{REPOSITORY}/tests/support/fake_vllm.py" "$@"')
    monkeypatch.setattr("sysconfig.get_path", lambda name: str(space.bin))
    monkeypatch.setenv("PIDS", str(file := space.root / "pids"))
    monkeypatch.setenv("CARDLANE_CARDS", "0,1")
    yield file
    if file.exists():
        assert [pid for pid in file.read_text().split() if is_alive(pid)] == []


def test_it_is_ready_on_loopback_and_gives_a_client(monkeypatch):
    settings = {
        "data_parallel_size": 2,
        "enforce_eager": True,
        "async": False,
        "config": {"a": [1]},
        "names": ["x", "y"],
        "unset": None,
    }
    with vllm_server("fine", ["--seed=1"], settings=settings, env={"NOTE": "hello"}) as server:
        monkeypatch.setenv("http_proxy", "http://127.0.0.1:1")
        with server.client() as client:
            (model,) = client.models.list()
    flags = [
        "--data-parallel-size=2",
        "--enforce-eager",
        "--no-async",
        '--config={"a": [1]}',
        "--names",
        "x",
        "y",
        "--seed=1",
    ]
    assert (model.flags, model.note) == ([*flags, "--host=127.0.0.1", f"--port={server.port}"], "hello")
    assert "loading \ufffd" in server.log


def test_one_that_dies_fails_at_once_with_its_log():
    with (
        pytest.raises(ServerError, match=r"(?s)exited with status 1 before it was ready.*no such model"),
        vllm_server("dies"),
    ):
        pass


def test_one_that_is_never_ready_times_out():
    with pytest.raises(ServerError, match="not ready after 1 s"), vllm_server("never-ready", timeout=1):
        pass


def test_a_death_during_the_test_is_the_failure():
    with (
        pytest.raises(ServerError, match=r"(?s)status 5 during the test.*engine dead"),
        vllm_server("dies-later") as server,
    ):
        server.client().models.list()


def test_the_tests_own_failure_stays_its_own():
    with pytest.raises(KeyError), vllm_server("fine"):
        raise KeyError


@pytest.mark.parametrize(
    ("args", "error", "message"),
    [
        (["-tp", 2, "--data_parallel_size=2"], LeaseError, "tp 2 x dp 2 needs 4 cards, but the lease holds 2"),
        (["-dp", "8", "--data-parallel-size-local", "3"], LeaseError, "dp 3 needs 3 cards"),
        ("--port 8000", ValueError, "chooses the host and the port"),
    ],
)
def test_mistakes_fail_before_it_starts(pids, args, error, message):
    with pytest.raises(error, match=message), vllm_server("fine", args):
        pass
    assert not pids.exists()


def test_a_missing_command_is_named(space, monkeypatch):
    os.remove(space.bin / "vllm")
    monkeypatch.setenv("PATH", str(space.bin))
    with pytest.raises(ServerError, match="no `vllm` command"), vllm_server("fine"):
        pass
