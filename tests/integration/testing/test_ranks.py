import multiprocessing
import os
import signal
import socket
import sys
import textwrap

import pytest

from cardlane.testing import RankError, free_port, run_data_parallel, run_ranks
from support import workers
from support.harness import use_lease
from support.workspace import REPOSITORY, eventually, is_alive


@pytest.fixture(autouse=True)
def _lease(monkeypatch):
    use_lease(monkeypatch, "4,5,6,7")


@pytest.fixture
def _blame_at_once(monkeypatch):
    """Skip the wait for a peer's death, in a test where no rank raises because of one."""
    monkeypatch.setattr("cardlane.testing.rank_group.BLAME_SECONDS", 0)


def read_pids(folder):
    pids = []
    for file in folder.iterdir():
        pids.extend(file.read_text().split())
    return pids


def pick(results, key):
    """Return one value of each rank's result."""
    return [result[key] for result in results]


def is_same_on_all(results, key):
    return len(set(pick(results, key))) == 1


def test_ranks_get_arguments_and_set_up_and_count_their_devices_from_zero():
    results = run_ranks(workers.describe, 4, args=("a",), kwargs={"b": 2}, setup=[workers.mark, workers.mark])

    assert pick(results, "index") == [0, 1, 2, 3]
    assert pick(results, "device") == ["npu:0", "npu:1", "npu:2", "npu:3"]
    assert pick(results, "LOCAL_RANK") == ["0", "1", "2", "3"]
    assert pick(results, "WORLD_SIZE") == ["4", "4", "4", "4"]
    assert is_same_on_all(results, "MASTER_ADDR")
    assert is_same_on_all(results, "MASTER_PORT")
    assert len(set(pick(results, "pid")) - {os.getpid()}) == 4

    last = results[3]
    assert last["args"] == ("a",)
    assert last["kwargs"] == {"b": 2}
    assert last["MARKS"] == "<3><3>"
    assert last["rank_at_import"] == "3"


def test_data_parallel_ranks_share_a_master():
    results = run_data_parallel(workers.describe, 2, cards_each=2)
    assert pick(results, "VLLM_DP_RANK") == ["0", "1"]
    assert pick(results, "VLLM_DP_RANK_LOCAL") == ["0", "1"]
    assert pick(results, "VLLM_DP_SIZE") == ["2", "2"]
    assert is_same_on_all(results, "VLLM_DP_MASTER_IP")
    assert is_same_on_all(results, "VLLM_DP_MASTER_PORT")


@pytest.mark.usefixtures("_blame_at_once")
@pytest.mark.parametrize(
    ("how", "message"),
    [
        ("raise", r"(?s)Rank 1 failed: ValueError: the real cause.*workers.py.*in fail"),
        ("sys.exit", "Rank 1 failed: SystemExit"),
        ("os._exit", "Rank 1 died: it exited with status 0"),
        ("segfault", r"Rank 1 died: it was killed by signal 11"),
    ],
)
def test_the_first_failure_ends_the_others_and_all_that_they_started(tmp_path, how, message):
    with pytest.raises(RankError, match=message):
        run_ranks(workers.fail, 2, args=(tmp_path, how))
    assert [is_alive(pid) for pid in read_pids(tmp_path)] == [False] * 4


def test_a_dead_rank_is_blamed_and_not_the_peer_that_noticed_first():
    with pytest.raises(RankError, match="Rank 1 died"):
        run_ranks(workers.die_and_upset_the_peer, 2, args=(multiprocessing.Pipe(),))


def test_a_timeout_names_the_late_ranks(tmp_path):
    with pytest.raises(RankError, match=r"Ranks \[0\] had not returned after 0.01 s"):
        run_ranks(workers.hang_with_a_daemon, 1, args=(tmp_path,), timeout=0.01)


def test_ranks_end_when_the_test_is_killed(space, tmp_path):
    pid_folder = tmp_path / "pids"
    pid_folder.mkdir()
    code = """
        import sys

        from cardlane.testing import run_ranks
        from support import workers

        run_ranks(workers.hang_with_a_daemon, 1, args=sys.argv[1:])
    """
    command = [sys.executable, "-c", textwrap.dedent(code)]
    python_path = os.pathsep.join([str(REPOSITORY / "tooling"), str(REPOSITORY / "tests")])
    test_process = space.start(pid_folder, command=command, PYTHONPATH=python_path, CARDLANE_CARDS="0")
    rank_pid, daemon_pid = eventually(lambda: read_pids(pid_folder))
    try:
        test_process.kill()
        eventually(lambda: not is_alive(rank_pid))
    finally:
        # In a real job, the supervisor ends a daemon.
        os.kill(int(daemon_pid), signal.SIGKILL)


def test_a_barrier_waits_for_all_ranks(tmp_path):
    assert run_ranks(workers.meet_at_a_barrier, 2, args=(tmp_path,)) == [["0", "1"], ["0", "1"]]


def test_a_barrier_that_a_rank_will_never_reach_fails():
    with pytest.raises(RankError, match=r"Ranks \[1\] wait at a barrier, but ranks \[0\] have returned"):
        run_ranks(workers.wait_alone_at_a_barrier, 2)


def test_a_rank_that_leaves_an_engine_running_still_ends():
    (engine_pid,) = run_ranks(workers.leave_an_engine, 1)
    assert not is_alive(engine_pid)


def test_a_crash_on_the_way_out_fails():
    with pytest.raises(RankError, match="returned, but then exited with status 7"):
        run_ranks(workers.crash_on_exit, 1)


def test_a_result_may_be_larger_than_a_pipe():
    (result,) = run_ranks(workers.return_bytes, 1, args=(2**22,))
    assert len(result) == 2**22


@pytest.mark.usefixtures("_blame_at_once")
def test_the_function_and_its_result_must_be_picklable():
    with pytest.raises(RankError, match="lambda"):
        run_ranks(workers.return_a_function, 1)
    with pytest.raises(TypeError, match="top level"):
        run_ranks(lambda rank: None, 1)


def test_ranks_that_ask_together_get_different_ports_of_the_lease(monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        taken = listener.getsockname()[1]
        monkeypatch.setenv("CARDLANE_PORTS", f"{taken}-{taken + 100}")
        first_ports, second_ports = run_ranks(workers.take_five_ports, 2)
        ports = first_ports + second_ports
        assert len(set(ports)) == 10
        assert all(taken < port <= taken + 100 for port in ports)

        monkeypatch.setenv("CARDLANE_PORTS", f"{taken}-{taken}")
        assert free_port() != taken
