import pytest

from support.in_process import InProcessCardlane


@pytest.fixture
def cardlane(space, capfd):
    return InProcessCardlane(space, capfd)
