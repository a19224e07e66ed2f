import sys
import time
import types

import pytest

from cardlane.testing import LeaseError, ServerError, vllm_server
from support.harness import use_lease
from support.workspace import REPOSITORY, is_alive

FAKE_VLLM = REPOSITORY / "tests/support/fake_vllm.py"


@pytest.fixture(autouse=True)
def _short_waits(monkeypatch):
    monkeypatch.setattr("cardlane.testing.server.POLL_SECONDS", 0.01)
    # One of the fake server's engines ignores SIGTERM.
    monkeypatch.setattr("cardlane.testing.server.ENGINE_GRACE_SECONDS", 0)


@pytest.fixture(autouse=True)
def pid_file(space, monkeypatch):
    """Install a fake `vllm`, which lists its processes in this file. None of them may outlive the test."""
    use_lease(monkeypatch, "0,1")
    space.program(
        "vllm",
        f"""\
        #!/bin/sh
        exec "{sys.executable}" -S "{FAKE_VLLM}" "$@"
        """,
    )
    monkeypatch.setattr("sysconfig.get_path", lambda name: str(space.bin))
    monkeypatch.setenv("FAKE_VLLM_FOLDER", str(space.root))
    file = space.root / "pids"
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
    assert model.flags == [
        "--data-parallel-size=2",
        "--enforce-eager",
        "--no-async",
        '--config={"a": [1]}',
        "--names",
        "x",
        "y",
        "--seed=1",
        "--host=127.0.0.1",
        f"--port={server.port}",
    ]
    assert model.note == "hello"
    assert "loading \ufffd" in server.log


def test_a_server_that_dies_fails_at_once_with_its_log(monkeypatch):
    # Its engines keep the pipe open, so all of this time passes.
    monkeypatch.setattr("cardlane.testing.server.LAST_OUTPUT_SECONDS", 0.2)
    message = r"(?s)exited with status 1 before it was ready.*no such model"
    with pytest.raises(ServerError, match=message), vllm_server("dies"):
        pass


def test_a_server_that_is_never_ready_times_out(space, monkeypatch):
    def read_clock():
        """Stand still until the server has answered a health check, and then jump past the timeout."""
        if (space.root / "answered").exists():
            return 61
        return 0

    monkeypatch.setattr("cardlane.testing.server.time", types.SimpleNamespace(monotonic=read_clock, sleep=time.sleep))
    with pytest.raises(ServerError, match="not ready after 60 s"), vllm_server("never-ready", timeout=60):
        pass


def test_a_death_during_the_test_is_the_failure(monkeypatch):
    monkeypatch.setattr("cardlane.testing.server.LAST_OUTPUT_SECONDS", 0.2)
    message = r"(?s)status 5 during the test.*engine dead"
    with pytest.raises(ServerError, match=message), vllm_server("dies-later") as server:
        server.client().models.list()


def test_the_tests_own_failure_stays_its_own():
    with pytest.raises(KeyError), vllm_server("fine"):
        raise KeyError


@pytest.mark.parametrize(
    ("args", "error", "message"),
    [
        (["-tp", 2, "--data_parallel_size=2"], LeaseError, "tp 2 x dp 2 needs 4 cards, but the lease has 2"),
        (["-dp", "8", "--data-parallel-size-local", "3"], LeaseError, "dp 3 needs 3 cards"),
        ("--port 8000", ValueError, "chooses the host and the port"),
    ],
)
def test_mistakes_fail_before_it_starts(pid_file, args, error, message):
    with pytest.raises(error, match=message), vllm_server("fine", args):
        pass
    assert not pid_file.exists()


def test_a_missing_command_is_named(space, monkeypatch):
    (space.bin / "vllm").unlink()
    monkeypatch.setenv("PATH", str(space.bin))
    with pytest.raises(ServerError, match="no `vllm` command"), vllm_server("fine"):
        pass
