"""Real runs that wait for cards and share a host. The rules of leasing are tested in tests/unit/leases."""

import os
import signal
import sys
import tempfile
from pathlib import Path

import pytest

from cardlane.devices.locks import LockFolder
from cardlane.paths import module_command
from support.in_process import InProcessCardlane
from support.tables import Chip, chips, info_table
from support.workspace import HOLDING, REPOSITORY, WITNESS, eventually, finish, read_until

# It starts as root and then becomes the user, because this Python and this checkout may lie where users can't read.
LEASE_AS_USER = """
    import os
    import sys
    import time
    from pathlib import Path

    from cardlane.config import AscendSettings
    from cardlane.devices.cards import Card
    from cardlane.devices.locks import CardLocks
    from cardlane.leases.manager import LeaseManager
    from cardlane.scheduling.needs import Host, Need

    uid, count = map(int, sys.argv[1:])
    os.setgroups([])
    os.setgid(uid)
    os.setuid(uid)
    os.umask(0o077)

    cards = [Card(number, number, 0, "910B3", "a2", "OK", 0, 1) for number in range(4)]
    manager = LeaseManager(AscendSettings(), CardLocks(os.environ), {}, Path())
    while True:
        manager.begin_round(Host(cards, cards))
        lease = manager.try_lease(Need(count), "a test")
        if lease:
            break
        manager.queue_for(Need(count), "a test")
        print("waiting:", manager.obstacles(Need(count)), flush=True)
        time.sleep(0.05)
    print("holding", *(card.id for card in lease.cards), flush=True)
    time.sleep(600)
"""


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


def test_runs_at_once_share_no_card_and_no_port(space, capfd):
    cardlane = InProcessCardlane(space, capfd)
    first = space.start("run", "slow", "--stream")
    second = space.start("run", "slow", "--stream")
    read_until(first, "holding")
    read_until(second, "holding")
    assert sorted(space.leased_ids()) == ["0,1", "2,3"]
    assert len({job["HCCL_IF_BASE_PORT"] for job in space.seen()}) == 2
    space.run("main", "--wait", 0).expect(3, f"pid {first.pid}, for slow/test_a.py in lane slow")
    cardlane("devices").expect(0, f"pid {second.pid}")

    space.write("go", "")
    finish(first).expect(0)
    finish(second).expect(0)
    assert "leased" not in cardlane("devices").stdout


def test_an_exclusive_file_keeps_every_card_and_its_users_port(space):
    space.lane("alone", paths=["slow"], exclusive=["**/test_a.py"])
    process = space.start("run", "alone", "--stream", MASTER_PORT="29509")
    read_until(process, "holding")
    assert space.leased_ids() == ["0,1"]
    locks = LockFolder(Path(space.env["CARDLANE_LOCK_DIR"]))
    for name in ("host", "card-0000-03-00.0-chip0", "port-29509"):
        assert locks.note(name)["pid"] == process.pid
    space.write("go", "")
    finish(process).expect(0)


def test_a_suspended_run_keeps_no_card_past_its_job(space):
    space.write("tests/test_a.py", HOLDING)
    process = space.start("run", "main", "--stream")
    read_until(process, "holding")
    process.send_signal(signal.SIGSTOP)
    space.write("go", "")
    space.cardlane("exec", "--cards", 4, "--wait", 60, "--", "true").expect(0)
    process.send_signal(signal.SIGCONT)
    finish(process).expect(0)


def test_a_long_run_lets_a_waiting_one_in_between_its_jobs(space):
    for name in "bc":
        space.write(f"slow/test_{name}.py", HOLDING)
    space.lane("big", cards=4)
    stream = space.start("run", "slow")
    eventually(lambda: len(space.seen()) == 2)
    big = space.start("run", "big")
    assert "leased by" in read_until(big, "Waiting")
    space.write("go", "")
    finish(big).expect(0)
    finish(stream).expect(0)
    assert space.leased_ids()[2] == "0,1,2,3"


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


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as two users")
def test_two_users_share_the_leases(space):
    script = space.write("lease_as_user.py", LEASE_AS_USER)
    with tempfile.TemporaryDirectory(dir="/tmp") as shared:
        os.chmod(shared, 0o1777)
        env = {"CARDLANE_LOCK_DIR": f"{shared}/leases", "PYTHONPATH": str(REPOSITORY / "tooling")}

        def start_as_user(uid, cards):
            return space.start(uid, cards, command=[sys.executable, script], **env)

        first = start_as_user(61001, 2)
        assert read_until(first, "holding") == "holding 0 1\n"
        second = start_as_user(61002, 4)
        assert "leased by uid 61001" in read_until(second, "waiting")
        third = start_as_user(61001, 1)
        assert "card 2: kept for uid 61002" in read_until(third, "waiting")
        first.kill()
        assert read_until(second, "holding") == "holding 0 1 2 3\n"
        second.kill()
        assert read_until(third, "holding").startswith("holding")
