import pytest

from support.in_process import InProcessCardlane
from support.upstream import confine_pip


@pytest.fixture
def wheels(space, tmp_path):
    """The only folder in which the workspace's pip looks."""
    folder = tmp_path / "wheels"
    folder.mkdir()
    space.env = confine_pip(space.env, folder)
    return folder


@pytest.fixture
def cardlane(space, wheels, capfd):
    return InProcessCardlane(space, capfd)
