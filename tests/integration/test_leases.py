"""Waiting for cards, and sharing a host with other runs."""

import os
import socket
import stat
from pathlib import Path

import pytest

from support.tables import Chip, chips, info_table
from support.workspace import WITNESS, finish, read_until

HOLDING = (
    WITNESS
    + """
def test_holds():
    import time
    print("holding")
    while not os.path.exists("go"): time.sleep(0.02)
"""
)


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
    assert modes == {"locks": 0o1777, "card-0000-00-00.0-chip0.lock": 0o666, "card-0000-01-00.0-chip0.lock": 0o666}


@pytest.mark.parametrize("link", [os.symlink, os.link])
def test_a_lock_follows_no_link(space, link):
    victim, folder = space.write("victim", "mine"), Path(space.env["CARDLANE_LOCK_DIR"])
    folder.mkdir()
    link(victim, folder / "card-0000-00-00.0-chip0.lock")
    space.run("main").expect(3, "lease folder", "CARDLANE_LOCK_DIR")
    assert victim.read_text() == "mine"
