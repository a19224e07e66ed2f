"""The pytest plugin: the `cards` marker and the `free_port` fixture."""

import pytest

from cardlane.testing import ports
from cardlane.testing.lease import LeaseError, require_cards


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "cards(n): the test needs n cards, and fails if the lease has fewer")


def pytest_runtest_setup(item: pytest.Item) -> None:
    """Fail a test that needs more cards than the lease has.

    This hook runs after pytest's own skips, and before any fixture can start something on a card.
    """
    marker = item.get_closest_marker("cards")
    if marker is None:
        return
    try:
        require_cards(_read_card_count(marker), item.name)
    except LeaseError as error:
        raise pytest.fail.Exception(str(error), pytrace=False) from None


def _read_card_count(marker: pytest.Mark) -> int:
    arguments = [*marker.args, *marker.kwargs.values()]
    if len(arguments) == 1:
        count = arguments[0]
        # `isinstance` would accept True.
        if type(count) is int and count >= 1:
            return count
    pytest.fail("The cards marker takes one whole number of 1 or more, as in `cards(2)`.", pytrace=False)


@pytest.fixture
def free_port() -> int:
    """Give a free TCP port from the job's own block."""
    return ports.free_port()
