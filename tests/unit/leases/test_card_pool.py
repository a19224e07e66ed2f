import tempfile
from unittest import mock

import pytest

from cardlane import events
from cardlane.config import AscendSettings
from cardlane.devices.info_table import read_info_table
from cardlane.devices.locks import CardLocks
from cardlane.errors import HostError
from cardlane.leases.card_pool import CardPool
from cardlane.scheduling.needs import Host, Need
from support.tables import Chip, info_table


class FakeBackend:
    is_simulated = False

    def __init__(self, env):
        self.locks = CardLocks(env)
        self.chips = [Chip(0), Chip(1)]
        # Each of these lists of chips, or errors, is given once before the usual answer.
        self.first_answers = []
        self.answer_count = 0

    def list_cards(self):
        self.answer_count += 1
        answer = self.first_answers.pop(0) if self.first_answers else self.chips
        if isinstance(answer, Exception):
            raise answer
        cards = read_info_table(info_table("a2", answer)) if answer else []
        return Host(cards, cards)


@pytest.fixture
def emitted():
    return []


@pytest.fixture
def make_pool(tmp_path, emitted, monkeypatch):
    monkeypatch.setattr("time.sleep", lambda seconds: None)

    def make(first_answers=(), **settings):
        backend = FakeBackend({"CARDLANE_LOCK_DIR": str(tmp_path / "locks")})
        backend.first_answers = list(first_answers)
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


@pytest.mark.parametrize("wrong", [[Chip(1)], [], [Chip(0), Chip(1, health="Critical")]], ids=len)
def test_a_wrong_answer_decides_nothing(make_pool, wrong):
    pool = make_pool(first_answers=[wrong, wrong])
    assert pool.why_it_cannot_fit(Need(2), None) is None

    pool.backend.first_answers = [wrong] * 3
    pool.refresh()
    assert pool.can_serve(Need(2))


def test_a_host_that_is_too_small_is_asked_again_only_once(make_pool):
    pool = make_pool()
    assert "this host has 2" in pool.why_it_cannot_fit(Need(4), None)
    assert pool.backend.answer_count == 3
    pool.refresh()
    assert "this host has 2" in pool.why_it_cannot_fit(Need(8), None)
    assert pool.backend.answer_count == 4


def test_a_card_that_stays_away_is_given_up(make_pool):
    pool = make_pool()
    pool.backend.chips.pop()
    pool.refresh()
    asked = pool.backend.answer_count
    assert "this host has 1" in pool.why_it_cannot_fit(Need(2), None)
    assert pool.backend.answer_count == asked


def test_no_second_answer_is_asked_for_where_none_could_help(make_pool):
    pool = make_pool()
    assert pool.why_it_cannot_fit(Need(2), None) is None
    assert "--max-cards" in pool.why_it_cannot_fit(Need(4), 1)
    assert pool.backend.answer_count == 1


def test_a_failure_while_asking_again_is_no_answer(make_pool):
    pool = make_pool(first_answers=[[Chip(0)], HostError("npu-smi failed")])
    assert pool.why_it_cannot_fit(Need(2), None) is None
