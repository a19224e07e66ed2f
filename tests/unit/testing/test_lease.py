"""A test that asks for more cards than it has fails before any process starts."""

import pytest

from cardlane.testing import LeaseError, run_data_parallel, run_ranks
from support import workers
from support.harness import use_lease


@pytest.fixture(autouse=True)
def _lease(monkeypatch):
    use_lease(monkeypatch, "4,5,6,7")


def test_each_rank_needs_a_card():
    with pytest.raises(LeaseError, match=r"Running 5 ranks needs 5 cards, but the lease has 4 \(ids 4,5,6,7\)"):
        run_ranks(workers.describe, 5)


def test_each_data_parallel_rank_needs_all_the_cards_of_its_engine():
    with pytest.raises(LeaseError, match="Running 3 ranks of 2 cards needs 6 cards"):
        run_data_parallel(workers.describe, 3, cards_each=2)


def test_no_ranks_is_an_error():
    with pytest.raises(ValueError, match="at least one rank"):
        run_ranks(workers.describe, 0)


def test_under_plain_pytest_the_visible_cards_are_the_lease(monkeypatch):
    monkeypatch.delenv("CARDLANE_CARDS")
    monkeypatch.setenv("ASCEND_RT_VISIBLE_DEVICES", "")
    with pytest.raises(LeaseError, match="needs 1 card, but this process has none"):
        run_ranks(workers.describe, 1)
