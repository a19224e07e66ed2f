"""Several runs on one host. A `flock` belongs to an open file, so runs in one process exclude each other too."""

import fcntl
import json
import os
import socket
import stat
import time

import pytest

from cardlane.config import AscendSettings
from cardlane.devices.info_table import read_info_table
from cardlane.devices.locks import CardLocks
from cardlane.errors import HostError
from cardlane.leases.manager import LeaseManager
from cardlane.leases.ports import claim_ports, ports_set_in
from cardlane.scheduling.needs import Host, Need
from support.tables import Chip, chips, info_table

ALONE = Need(2, alone=True, first_ids=True)
THIS_PROCESS = f"pid {os.getpid()}"


def make_host(listed=None, visible=None):
    """Return an A2 host. By default it has four idle cards, and all are visible."""
    cards = read_info_table(info_table("a2", listed or chips(range(4))))
    return Host(cards, [card for card in cards if visible is None or card.id in visible])


class Run:
    """Plays the rounds of one run, as the runner does."""

    def __init__(self, lock_folder, name):
        locks = CardLocks({"CARDLANE_LOCK_DIR": str(lock_folder)})
        self.manager = LeaseManager(AscendSettings(), locks, {}, lock_folder.parent)
        self.name = name
        self.leases = []
        self.obstacles = None

    def ask(self, need, host=None):
        """Return the ids of the cards that were leased. If there are none, wait in the queue and return None."""
        self.manager.begin_round(host or make_host())
        lease = self.manager.try_lease(need, self.name)
        if lease is None:
            self.manager.queue_for(need, self.name)
            self.obstacles = self.manager.obstacles(need)
            return None
        self.leases.append(lease)
        return [card.id for card in lease.cards]

    def end(self):
        self.manager.leave_queue()
        for lease in self.leases:
            lease.release.close()


@pytest.fixture
def lock_folder(tmp_path):
    return tmp_path / "locks"


@pytest.fixture
def new_run(lock_folder):
    runs = []

    def start(name="a job"):
        runs.append(Run(lock_folder, name))
        return runs[-1]

    yield start
    for run in runs:
        run.end()


class TestCards:
    def test_a_lock_follows_the_hardware_into_a_container(self, new_run):
        assert new_run().ask(Need(2), make_host(visible=[2, 3])) == [2, 3]
        in_container = new_run()
        assert in_container.ask(Need(2), make_host(chips([2, 3]))) is None
        assert in_container.obstacles.startswith("card 0: leased by")

    def test_a_card_that_was_taken_after_the_look_is_passed_over(self, new_run):
        slow = new_run()
        slow.manager.begin_round(make_host())
        assert new_run().ask(Need(1)) == [0]
        lease = slow.manager.try_lease(Need(2), "a job")
        with lease.release:
            assert [card.id for card in lease.cards] == [2, 3]
        assert slow.manager.obstacles(Need(4)) == "card 0: leased by another run"

    def test_an_exclusive_job_runs_alone_on_the_first_ids(self, new_run):
        exclusive = new_run()
        assert exclusive.ask(ALONE, make_host([*chips(range(3)), Chip(3, pids=[8])])) is None
        assert exclusive.ask(ALONE) == [0, 1]
        other = new_run()
        assert other.ask(Need(1), make_host(visible=[3])) is None
        assert other.obstacles.startswith("card 3: leased by")

    def test_an_exclusive_job_also_waits_for_jobs_on_cards_that_it_cannot_see(self, new_run):
        assert new_run().ask(Need(2), make_host(visible=[2, 3])) == [2, 3]
        exclusive = new_run()
        assert exclusive.ask(ALONE, make_host(visible=[0, 1])) is None
        assert exclusive.obstacles == "the whole host: other jobs are running"

    @pytest.mark.parametrize(
        ("pids", "expected"),
        [
            ([7, 8], "card 0: in use by pid 7; card 1: in use by pid 8"),
            ([7, 7], "card 0: in use by pid 7 (the same for card 1)"),
            ([7] * 16, "card 0: in use by pid 7 (the same for cards 1-15)"),
            ([7, 7, 7, 8, 7], "card 0: in use by pid 7 (the same for cards 1-2,4); card 3: in use by pid 8"),
        ],
    )
    def test_a_reason_that_cards_share_is_given_once(self, new_run, pids, expected):
        run = new_run()
        run.ask(Need(1), make_host([Chip(npu, pids=[pid]) for npu, pid in enumerate(pids)]))
        assert run.obstacles == expected


class TestQueue:
    def test_small_requests_do_not_starve_a_large_one(self, new_run):
        first = new_run()
        large = new_run("the large job")
        small = new_run()
        assert first.ask(Need(1)) == [0]
        assert large.ask(Need(4)) is None
        assert "leased by" in large.obstacles
        assert small.ask(Need(2)) is None
        assert f"{THIS_PROCESS}, for the large job, which has waited longer" in small.obstacles

        first.end()
        assert small.ask(Need(2)) is None
        assert large.ask(Need(4)) == [0, 1, 2, 3]
        large.end()
        assert small.ask(Need(2)) == [0, 1]

    def test_no_card_is_kept_for_a_request_that_a_stranger_blocks(self, new_run):
        host = make_host([Chip(0, pids=[41]), *chips([1, 2, 3])])
        assert new_run().ask(Need(4), host) is None
        assert new_run().ask(Need(2), host) == [2, 3]

    def test_cards_are_kept_while_the_memory_of_an_ended_job_is_freed(self, new_run):
        first = new_run()
        large = new_run()
        assert first.ask(Need(1)) == [0]
        assert large.ask(Need(4)) is None
        first.end()
        draining = make_host([Chip(0, used=30000), *chips([1, 2, 3])])
        assert large.ask(Need(4), draining) is None
        assert new_run().ask(Need(2), draining) is None

    def test_the_host_is_kept_for_an_exclusive_job(self, new_run):
        assert new_run().ask(Need(1)) == [0]
        assert new_run().ask(ALONE, make_host(visible=[0, 1])) is None
        later = new_run()
        assert later.ask(Need(2)) is None
        assert later.obstacles.startswith("the whole host: kept for")

    @pytest.mark.parametrize(("silent_seconds", "ids"), [(0, None), (3600, [0, 1])])
    def test_no_card_is_kept_for_a_run_that_has_gone_silent(self, new_run, lock_folder, silent_seconds, ids):
        lock_folder.mkdir()
        note = {"since": 1.0, "seen": time.time() - silent_seconds, "wants": ["host"]}
        (lock_folder / "wait-0.lock").write_text(json.dumps(note))
        with open(lock_folder / "wait-0.lock") as ticket:
            fcntl.flock(ticket, fcntl.LOCK_EX)
            assert new_run().ask(Need(2)) == ids


class TestPorts:
    def test_a_block_with_a_listener_is_passed_over(self):
        usual = claim_ports(frozenset())
        with usual.claim:
            listener = socket.create_server(("127.0.0.1", usual.first + 5))
        with listener:
            other = claim_ports(frozenset())
        other.claim.close()
        assert abs(other.first - usual.first) > 32

    def test_jobs_take_turns_at_a_port_that_the_user_set(self, new_run):
        def need_with(**env):
            return Need(2, ports=ports_set_in(env))

        assert new_run().ask(need_with(VLLM_DP_MASTER_PORT="29500")) == [0, 1]
        second = new_run()
        assert second.ask(need_with(MASTER_PORT="29509")) is None
        assert second.obstacles.startswith("port 29509: leased by")
        assert THIS_PROCESS in second.obstacles
        assert new_run().ask(need_with(MASTER_PORT="29510")) == [2, 3]

    @pytest.mark.parametrize("value", ["0", "auto", ""])
    def test_a_value_that_names_no_port_takes_none(self, value):
        assert ports_set_in({"MASTER_PORT": value}) == set()


class TestLockFolder:
    def test_it_is_open_to_all_users_whatever_the_umask(self, new_run, lock_folder):
        old_umask = os.umask(0o077)
        try:
            new_run().ask(Need(2))
        finally:
            os.umask(old_umask)
        modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in (lock_folder, *lock_folder.iterdir())}
        assert modes == {
            "locks": 0o1777,
            "host.lock": 0o666,
            "card-0000-00-00.0-chip0.lock": 0o666,
            "card-0000-01-00.0-chip0.lock": 0o666,
        }

    @pytest.mark.parametrize("link", [os.symlink, os.link])
    def test_a_lock_follows_no_link(self, new_run, lock_folder, tmp_path, link):
        other_file = tmp_path / "other"
        other_file.write_text("mine")
        lock_folder.mkdir()
        link(other_file, lock_folder / "card-0000-00-00.0-chip0.lock")
        with pytest.raises(HostError, match=r"(?s)lease folder.*CARDLANE_LOCK_DIR"):
            new_run().ask(Need(2))
        assert other_file.read_text() == "mine"
