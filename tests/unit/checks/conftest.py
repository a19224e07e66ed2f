import os
from unittest import mock

import pytest

from support.in_process import InProcessCardlane

GIT_CONFIG = """\
    [user]
    name = Tester
    email = tester@localhost
    [maintenance]
    auto = false
"""


@pytest.fixture
def repo(space):
    """An empty git repository. Its files are written directly, which saves three git processes in each test."""
    (space.root / ".git/objects").mkdir()
    (space.root / ".git/refs").mkdir()
    space.write(".git/HEAD", "ref: refs/heads/main\n")
    space.write(".git/config", GIT_CONFIG)
    # The checks run git from this process, and git must not see the user's own settings or list of ignored files.
    with mock.patch.dict(os.environ, space.env, clear=True):
        os.environ.pop("XDG_CONFIG_HOME", None)
        yield space


@pytest.fixture
def cardlane(repo, capfd):
    """The `cardlane` command, called in this process."""
    return InProcessCardlane(repo, capfd)
