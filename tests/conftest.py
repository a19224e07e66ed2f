import os
import signal
from pathlib import Path

import pytest


def pytest_configure():
    # A shell's `&` has SIGINT ignored, and the processes that tests interrupt would inherit that.
    if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def space(tmp_path):
    # Imported late: tests/stand_in runs on the target Python, which has none of the runner's dependencies.
    from support.workspace import Workspace

    workspace = Workspace(tmp_path)
    yield workspace
    workspace.close()


@pytest.fixture
def samples():
    """The folder of recorded npu-smi output. It is other people's work, so it isn't in this repository."""
    if not (folder := os.environ.get("CARDLANE_SAMPLES")):
        pytest.skip("CARDLANE_SAMPLES doesn't name the folder of recorded npu-smi output")
    assert (Path(folder) / "info").is_dir()
    return Path(folder)


@pytest.fixture
def repo(space):
    """A real git repository, with the real tools."""
    space.use_real_tools()
    space.git("init", "--quiet", "--initial-branch=main")
    space.git("config", "user.name", "Tester")
    space.git("config", "user.email", "tester@localhost")
    return space
