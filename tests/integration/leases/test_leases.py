"""Waiting for cards, and sharing a host with other runs."""

import fcntl
import json
import os
import shutil
import signal
import socket
import stat
import sys
import tempfile
import time
from pathlib import Path

import pytest

from cardlane.paths import module_command
from support.tables import Chip, chips, info_table
from support.workspace import HOLDING, REPOSITORY, WITNESS, eventually, finish, read_until


@pytest.fixture(autouse=True)
def _a_lane(space):
    space.host()
    space.write("tests/test_a.py", WITNESS)
    space.write("slow/test_a.py", HOLDING)
    space.lane()
    space.lane("slow", paths=["slow"])


def test_busy_cards_are_waited_for(space):
    space.host(info_table("a2", [Chip(0, pids=[41]), Chip(1, used=30000), Chip(2)]))
    process = space.start("run", "main")
    assert "card 0: in use by pid 41; card 1: 30000 MB in use" in read_until(process, "Waiting")
    space.host(info_table("a2", [Chip(0, pids=[41]), Chip(1), Chip(2)]))
    finish(process).expect(0)
    assert space.leased_ids() == ["1,2"]


def test_the_wait_is_bounded_and_what_fits_runs_first(space):
    space.host(info_table("a2", [Chip(0, pids=[41]), Chip(1)]))
    space.lane("small", cards=1)
    space.run("main", "small", "--wait", 0.2).expect(3, "No cards came free in 0.2 s", "pid 41", "1 passed, 1 error")


def test_runs_at_once_share_no_card_and_no_port(space):
    runs = [space.start("run", "slow") for _ in range(2)]
    for process in runs:
        read_until(process, "holding")
    assert sorted(space.leased_ids()) == ["0,1", "2,3"]
    assert len({job["HCCL_IF_BASE_PORT"] for job in space.seen()}) == 2
    space.run("main", "--wait", 0).expect(3, f"pid {runs[0].pid}, for slow/test_a.py in lane slow")
    space.cardlane("devices").expect(0, f"pid {runs[1].pid}")
    space.write("go", "")
    assert [finish(process).status for process in runs] == [0, 0]
    assert "leased" not in space.cardlane("devices").stdout


def test_a_suspended_run_keeps_no_card_past_its_job(space):
    space.write("tests/test_a.py", HOLDING)
    read_until(process := space.start("run"), "holding")
    process.send_signal(signal.SIGSTOP)
    space.write("go", "")
    space.cardlane("exec", "--cards", 4, "--wait", 60, "--", "true").expect(0)
    process.send_signal(signal.SIGCONT)
    finish(process).expect(0)


def test_a_lock_follows_the_hardware_into_a_container(space):
    read_until(space.start("run", "slow", ASCEND_RT_VISIBLE_DEVICES="2,3"), "holding")
    space.host(info_table("a2", chips([2, 3])))
    space.run("main", "--wait", 0).expect(3, "card 0: leased by")


def test_an_exclusive_file_runs_alone_on_the_first_ids(space):
    space.lane("alone", paths=["slow"], exclusive=["**/test_a.py"])
    space.host(info_table("a2", [*chips(range(3)), Chip(3, pids=[8])]))
    process = space.start("run", "alone")
    read_until(process, "Waiting")
    space.host()
    read_until(process, "holding")
    assert space.leased_ids() == ["0,1"]
    space.run("main", "--wait", 0).expect(3, "card 3: leased by")


def test_a_block_with_a_listener_is_passed_over(space):
    space.run("main").expect(0)
    usual = int(space.seen()[0]["HCCL_IF_BASE_PORT"])
    with socket.create_server(("127.0.0.1", usual + 5)):
        space.run("main").expect(0)
    assert abs(int(space.seen()[1]["HCCL_IF_BASE_PORT"]) - usual) > 32


def test_the_lock_folder_is_open_to_all_users_whatever_the_umask(space):
    before = os.umask(0o077)
    try:
        space.run("main").expect(0)
    finally:
        os.umask(before)
    folder = Path(space.env["CARDLANE_LOCK_DIR"])
    modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in (folder, *folder.iterdir())}
    files = ("host.lock", "card-0000-00-00.0-chip0.lock", "card-0000-01-00.0-chip0.lock")
    assert modes == {"locks": 0o1777, **dict.fromkeys(files, 0o666)}


@pytest.mark.parametrize("link", [os.symlink, os.link])
def test_a_lock_follows_no_link(space, link):
    victim, folder = space.write("victim", "mine"), Path(space.env["CARDLANE_LOCK_DIR"])
    folder.mkdir()
    link(victim, folder / "card-0000-00-00.0-chip0.lock")
    space.run("main").expect(3, "lease folder", "CARDLANE_LOCK_DIR")
    assert victim.read_text() == "mine"


def hold(space, cards, until):
    return space.start(
        "exec", "--cards", cards, "--", "sh", "-c", f"echo holding; until [ -e {until} ]; do sleep .05; done"
    )


def test_small_requests_do_not_starve_a_large_one(space):
    space.lane("big", cards=4)
    read_until(hold(space, 1, "go"), "holding")
    big = space.start("run", "big")
    assert "leased by" in read_until(big, "Waiting")
    space.run("main", "--wait", 0).expect(3, f"pid {big.pid}, for tests/test_a.py in lane big, which has waited longer")
    small = space.start("run", "main")
    read_until(small, "Waiting")
    space.write("go", "")
    assert [finish(process).status for process in (big, small)] == [0, 0]
    assert space.leased_ids() == ["0,1,2,3", "0,1"]


def test_a_long_run_lets_a_waiting_one_in_between_its_jobs(space):
    for name in "bcd":
        space.write(f"slow/test_{name}.py", HOLDING)
    space.lane("big", cards=4)
    stream = space.start("run", "slow")
    eventually(lambda: len(space.seen()) == 2)
    big = space.start("run", "big")
    read_until(big, "Waiting")
    space.write("go", "")
    assert [finish(process).status for process in (big, stream)] == [0, 0]
    assert space.leased_ids()[2] == "0,1,2,3"


def test_no_card_is_kept_for_a_request_that_a_stranger_blocks(space):
    space.host(info_table("a2", [Chip(0, pids=[41]), *chips([1, 2, 3])]))
    space.lane("big", cards=4)
    read_until(space.start("run", "big"), "Waiting")
    space.run("main", "--wait", 0).expect(0)


def test_no_card_is_kept_for_a_run_that_has_gone_silent(space):
    space.run("main").expect(0)
    with open(Path(space.env["CARDLANE_LOCK_DIR"], "wait-0.lock"), "w") as ticket:
        fcntl.flock(ticket, fcntl.LOCK_EX)
        for seen, status in ((time.time(), 3), (time.time() - 3600, 0)):
            ticket.seek(0)
            print(json.dumps({"since": 1.0, "seen": seen, "wants": ["host"]}).ljust(200), file=ticket, flush=True)
            space.run("main", "--wait", 0).expect(status)


def test_an_exclusive_file_also_waits_for_jobs_on_cards_that_it_cannot_see(space):
    space.lane("alone", exclusive=["tests"])
    read_until(space.start("run", "slow", ASCEND_RT_VISIBLE_DEVICES="2,3"), "holding")
    space.run("alone", "--wait", 0, ASCEND_RT_VISIBLE_DEVICES="0,1").expect(3, "the whole host: other jobs are running")


def test_jobs_take_turns_at_a_port_that_the_user_set(space):
    holder = space.start("run", "slow", VLLM_DP_MASTER_PORT="29500")
    read_until(holder, "holding")
    space.run("main", "--wait", 0, MASTER_PORT="29509").expect(3, "port 29509: leased by", f"pid {holder.pid}")
    space.run("main", "--wait", 0, MASTER_PORT="29510").expect(0)


def test_a_run_inside_a_lease_divides_it(space):
    space.host(info_table("a2", [Chip(0, pids=[9]), *chips([1, 2, 3])]))
    space.write("slow/test_b.py", HOLDING)
    space.lane("ones", cards=1, paths=["slow"])
    inner = [*module_command(sys.executable, "cardlane"), "run", "ones", "--wait", 0]
    process = space.start("exec", "--cards", 2, "--", "env", "-u", "ASCEND_RT_VISIBLE_DEVICES", *inner)
    eventually(lambda: len(space.seen()) == 2)
    space.write("go", "")
    finish(process).expect(0)
    assert sorted(space.leased_ids()) == ["2", "3"]
    for name in ("HCCL_IF_BASE_PORT", "MASTER_PORT", "TORCH_EXTENSIONS_DIR"):
        assert len({job[name] for job in space.seen()}) == 2


def test_a_container_that_does_not_share_the_leases_says_so(space):
    with tempfile.TemporaryDirectory(dir="/dev/shm") as private:
        space.run("main", container="podman", CARDLANE_LOCK_DIR=private).expect(0, "hasn't mounted the lease folder")


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as two users")
def test_two_users_share_the_leases(space):
    """They start as root, because this Python and this checkout may lie where they can't read."""
    code = """if True:
        import os, sys, pathlib
        from cardlane.config import AscendSettings
        from cardlane.devices.cards import Card
        from cardlane.devices.locks import CardLocks
        from cardlane.leases.manager import Lessor
        from cardlane.scheduling.needs import Host, Need
        import pwd, time
        uid, count = map(int, sys.argv[1:])
        os.setgroups([]); os.setgid(uid); os.setuid(uid); os.umask(0o077)
        cards = [Card(at, at, 0, "910B3", "a2", "OK", 0, 1) for at in range(4)]
        lessor, need = Lessor(AscendSettings(), CardLocks(os.environ), {}, pathlib.Path()), Need(count)
        while lessor.look_at(Host(cards, cards)) or not (lease := lessor.try_lease(need, "a test")):
            lessor.queue_for(need, "a test")
            print("waiting:", lessor.obstacles(need), flush=True)
            time.sleep(0.2)
        print("holding", *(card.id for card in lease.cards), flush=True)
        time.sleep(600)
    """
    shared = Path(tempfile.mkdtemp(dir="/tmp"))
    shared.chmod(0o1777)
    env = {"CARDLANE_LOCK_DIR": str(shared / "leases"), "PYTHONPATH": str(REPOSITORY / "tooling")}

    def as_user(uid, cards):
        return space.start(uid, cards, command=[sys.executable, "-c", code], **env)

    try:
        first = as_user(61001, 2)
        assert read_until(first, "holding") == "holding 0 1\n"
        second = as_user(61002, 4)
        assert "leased by uid 61001" in read_until(second, "waiting")
        third = as_user(61001, 1)
        assert "card 2: kept for uid 61002" in read_until(third, "waiting")
        first.kill()
        assert read_until(second, "holding") == "holding 0 1 2 3\n"
        second.kill()
        assert read_until(third, "holding").startswith("holding")
    finally:
        shutil.rmtree(shared)
