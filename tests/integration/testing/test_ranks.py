import multiprocessing
import os
import socket
import sys

import pytest

from cardlane.testing import LeaseError, RankError, engine_settings, free_port, run_data_parallel, run_ranks
from support import workers
from support.workspace import REPOSITORY, eventually, is_alive


@pytest.fixture(autouse=True)
def _a_lease(monkeypatch):
    monkeypatch.setenv("CARDLANE_CARDS", "4,5,6,7")


def pids_in(folder):
    return [pid for file in folder.iterdir() for pid in file.read_text().split()]


def test_ranks_get_arguments_and_set_up_and_count_their_devices_from_zero():
    results = run_ranks(workers.describe, 4, args=("a",), kwargs={"b": 2}, setup=[workers.mark, workers.mark])
    assert [(it["index"], it["device"], it["LOCAL_RANK"]) for it in results] == [
        (n, f"npu:{n}", str(n)) for n in range(4)
    ]
    assert (results[3]["args"], results[3]["kwargs"], results[3]["MARKS"]) == (("a",), {"b": 2}, "<3><3>")
    assert len({(it["MASTER_ADDR"], it["MASTER_PORT"], it["WORLD_SIZE"]) for it in results}) == 1
    assert results[3]["at_import"] == "3"
    assert len({it["pid"] for it in results} - {os.getpid()}) == 4


def test_data_parallel_ranks_share_a_master():
    results = run_data_parallel(workers.describe, 2, cards_each=2)
    assert [(it["VLLM_DP_RANK"], it["VLLM_DP_RANK_LOCAL"], it["VLLM_DP_SIZE"]) for it in results] == [
        ("0", "0", "2"),
        ("1", "1", "2"),
    ]
    assert len({(it["VLLM_DP_MASTER_IP"], it["VLLM_DP_MASTER_PORT"]) for it in results}) == 1


def test_asking_for_more_than_the_lease_fails_at_once(monkeypatch):
    with pytest.raises(LeaseError, match=r"Running 5 ranks needs 5 cards, but the lease holds 4 \(ids 4,5,6,7\)"):
        run_ranks(workers.describe, 5)
    with pytest.raises(LeaseError, match="needs 6 cards"):
        run_data_parallel(workers.describe, 3, cards_each=2)
    with pytest.raises(ValueError, match="at least one rank"):
        run_ranks(workers.describe, 0)
    monkeypatch.delenv("CARDLANE_CARDS")
    monkeypatch.setenv("ASCEND_RT_VISIBLE_DEVICES", "")
    with pytest.raises(LeaseError, match="this process has none"):
        run_ranks(workers.describe, 1)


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
    assert [is_alive(pid) for pid in pids_in(tmp_path)] == [False] * 4


def test_a_dead_rank_is_blamed_and_not_the_peer_that_noticed_first():
    with pytest.raises(RankError, match="Rank 1 died"):
        run_ranks(workers.die_and_upset_the_peer, 2, args=(multiprocessing.Pipe(),))


def test_a_timeout_names_the_late_ranks(tmp_path):
    with pytest.raises(RankError, match=r"Ranks \[0\] had not returned after 0.5 s"):
        run_ranks(workers.hang_with_a_daemon, 1, args=(tmp_path,), timeout=0.5)


def test_ranks_end_when_the_test_is_killed(space, tmp_path):
    (folder := tmp_path / "pids").mkdir()
    code = "from cardlane.testing import run_ranks; from support import workers; import sys\n"
    path = os.pathsep.join(str(REPOSITORY / name) for name in ("tooling", "tests"))
    command = [sys.executable, "-c", code + "run_ranks(workers.hang_with_a_daemon, 1, args=sys.argv[1:])"]
    test = space.start(folder, command=command, PYTHONPATH=path, CARDLANE_CARDS="0")
    rank, daemon = eventually(lambda: pids_in(folder))
    test.kill()
    eventually(lambda: not is_alive(rank))
    os.kill(int(daemon), 9)


def test_a_barrier_waits_for_all_and_fails_when_it_never_could(tmp_path):
    assert run_ranks(workers.meet, 2, args=(tmp_path,)) == [["0", "1"]] * 2
    with pytest.raises(RankError, match=r"Ranks \[1\] wait at a barrier, but ranks \[0\] have returned"):
        run_ranks(workers.lone_barrier, 2)


def test_a_rank_that_leaves_an_engine_running_still_ends():
    (engine,) = run_ranks(workers.leave_an_engine, 1)
    assert not is_alive(engine)


def test_a_crash_on_the_way_out_fails():
    with pytest.raises(RankError, match="returned, but then exited with status 7"):
        run_ranks(workers.crash_on_exit, 1)


def test_results_may_be_large_but_must_be_picklable():
    assert len(run_ranks(workers.large, 1)[0]) == 1 << 22
    with pytest.raises(RankError, match="lambda"):
        run_ranks(workers.unpicklable, 1)
    with pytest.raises(TypeError, match="top level"):
        run_ranks(lambda rank: None, 1)


def test_ranks_that_ask_together_get_different_ports_of_the_lease(monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        taken = listener.getsockname()[1]
        monkeypatch.setenv("CARDLANE_PORTS", f"{taken}-{taken + 100}")
        ports = [port for found in run_ranks(workers.ports, 2) for port in found]
        assert len(set(ports)) == 10
        assert all(taken < port <= taken + 100 for port in ports)
        monkeypatch.setenv("CARDLANE_PORTS", f"{taken}-{taken}")
        assert free_port() != taken


def test_engine_settings_are_laid_over_the_backends(monkeypatch):
    monkeypatch.setenv("CARDLANE_ENGINE_SETTINGS", '{"extra": {"a": 1, "b": 1}, "dtype": "half"}')
    assert engine_settings(extra={"b": 2}, seed=3) == {"extra": {"a": 1, "b": 2}, "dtype": "half", "seed": 3}


def test_the_marker_fails_before_any_fixture_and_the_port_is_the_jobs(space):
    space.host()
    space.lane()
    space.write(
        "tests/test_a.py",
        """
        import os, pytest
        from cardlane.testing import leased_cards

        @pytest.fixture(scope="module")
        def engine(): open("started", "w")

        @pytest.mark.cards(4)
        def test_too_many(engine): pass

        @pytest.mark.cards("two")
        def test_bad_marker(): pass

        @pytest.mark.cards(2)
        def test_fits(free_port):
            assert leased_cards() == (2, 3)
            assert 32 < free_port - int(os.environ["HCCL_IF_BASE_PORT"]) < 96
        """,
    )
    space.run("--", "--strict-markers", ASCEND_RT_VISIBLE_DEVICES="2,3").expect(
        1, "needs 4 cards, but the lease holds 2"
    )
    assert space.outcomes() == {"test_too_many": "error", "test_bad_marker": "error", "test_fits": "passed"}
    assert not (space.root / "started").exists()
