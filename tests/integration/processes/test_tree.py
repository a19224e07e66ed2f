"""Finding and ending descendants, while they die and leave orphans."""

import contextlib
import subprocess

import psutil
import pytest

from cardlane.prctl import adopting_orphans
from cardlane.processes.tree import descendants, end_descendants
from support.workspace import eventually, is_alive


@pytest.fixture
def earlier_children():
    """Return the children that other tests have left to this process. They must be spared."""
    return psutil.Process().children()


@pytest.fixture
def rank(earlier_children, monkeypatch):
    """Return a grandchild whose parent dies just after the first listing of this process's children."""
    command = ["sh", "-c", "sleep 600 & echo $!; wait"]
    with adopting_orphans(), subprocess.Popen(command, stdout=subprocess.PIPE) as launcher:
        rank = psutil.Process(int(launcher.stdout.readline()))
        list_children = psutil.Process.children

        def list_and_kill(process, recursive=False):
            monkeypatch.setattr(psutil.Process, "children", list_children)
            children = list_children(process, recursive)
            launcher.kill()
            eventually(lambda: not is_alive(launcher.pid))
            return children

        monkeypatch.setattr(psutil.Process, "children", list_and_kill)
        yield rank
        launcher.kill()
        with contextlib.suppress(psutil.NoSuchProcess):
            rank.kill()
            rank.wait()


def test_an_orphan_is_found_if_its_parent_dies_during_the_search(rank, earlier_children):
    assert descendants(earlier_children) == [rank]


def test_an_orphan_is_ended_and_reaped_if_its_parent_dies_during_the_search(rank, earlier_children):
    end_descendants(earlier_children)
    assert not rank.is_running()
