import pytest

from support.quick_runs import QuickWorkspace


@pytest.fixture
def space(space):
    """A project on a host with four idle cards. Its runs are real processes."""
    space.host()
    return space


@pytest.fixture
def quick(tmp_path):
    """The same, with quick runs."""
    workspace = QuickWorkspace(tmp_path)
    workspace.host()
    yield workspace
    workspace.close()
