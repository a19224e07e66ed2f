"""The pytest plugin: the `cards` marker and the `free_port` fixture."""

import pytest

from cardlane.testing import ports
from cardlane.testing.lease import LeaseError, require_cards


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "cards(n): the test needs n cards, and fails where the lease holds fewer")


def pytest_runtest_setup(item: pytest.Item) -> None:
    """It runs after pytest's own skips, and before any fixture can start something on a card."""
    if (marker := item.get_closest_marker("cards")) is None:
        return
    count, *extra = [*marker.args, *marker.kwargs.values()] or [None]
    if extra or type(count) is not int or count < 1:
        pytest.fail("The cards marker takes one whole number of 1 or more, as in `cards(2)`.", pytrace=False)
    try:
        require_cards(count, item.name)
    except LeaseError as error:
        raise pytest.fail.Exception(str(error), pytrace=False) from None


@pytest.fixture
def free_port() -> int:
    """A free TCP port from the job's own block."""
    return ports.free_port()
