import pytest

from support.quality import InProcessCardlane


@pytest.fixture
def cardlane(space, capfd):
    return InProcessCardlane(space, capfd)
