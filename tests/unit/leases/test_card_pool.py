import tempfile
from unittest import mock

import pytest

from cardlane import events
from cardlane.config import AscendSettings
from cardlane.devices.info_table import read_info_table
from cardlane.devices.locks import CardLocks
from cardlane.leases.card_pool import CardPool
from cardlane.scheduling.needs import Host, Need
from support.tables import Chip, info_table


class FakeBackend:
    is_simulated = False

    def __init__(self, env):
        self.locks = CardLocks(env)
        self.chips = [Chip(0), Chip(1)]

    def list_cards(self):
        cards = read_info_table(info_table("a2", self.chips))
        return Host(cards, cards)


@pytest.fixture
def emitted():
    return []


@pytest.fixture
def make_pool(tmp_path, emitted):
    def make(**settings):
        backend = FakeBackend({"CARDLANE_LOCK_DIR": str(tmp_path / "locks")})
        pool = CardPool(backend, AscendSettings(**settings), {}, tmp_path, emitted.append)
        pool.refresh()
        return pool

    return make


def test_a_card_drains_until_its_memory_is_free(make_pool):
    pool = make_pool()
    pool.drain(pool.host.cards)
    pool.backend.chips[0] = Chip(0, used=30000)
    pool.refresh()
    assert pool.is_draining
    pool.backend.chips[0] = Chip(0)
    pool.refresh()
    assert not pool.is_draining
    assert pool.can_serve(Need(2))


def test_a_card_that_never_drains_is_set_aside_until_it_is_given_back(make_pool, emitted):
    pool = make_pool(drain_timeout=0)
    pool.drain(pool.host.cards)
    pool.backend.chips[0] = Chip(0, pids=[7])
    pool.refresh()
    reason = "not idle 0 s after its job: in use by pid 7"
    assert emitted[-1] == events.CardsSetAside((0,), reason, time=mock.ANY)
    assert not pool.is_draining
    assert pool.why_it_cannot_fit(Need(1), None) is None
    assert pool.why_it_cannot_fit(Need(2), None).endswith(f"set aside: card 0 ({reason}).")

    pool.give_back(pool.host.cards[:1], "it works")
    assert pool.can_serve(Need(2))


def test_a_container_that_does_not_share_the_leases_says_so(tmp_path, emitted):
    with tempfile.TemporaryDirectory(dir="/dev/shm") as private:
        backend = FakeBackend({"container": "podman", "CARDLANE_LOCK_DIR": private})
        CardPool(backend, AscendSettings(), {}, tmp_path, emitted.append)
    [notice] = emitted
    assert "hasn't mounted the lease folder" in notice.text
