"""`run --ray` with real remote tasks, and a stand-in for Ray that calls its actors in this process.

tests/cluster has the real Ray.
"""

import sys
from types import SimpleNamespace
from unittest import mock

import pytest

from support.workspace import WITNESS

NODES = [
    {"Alive": True, "NodeID": "aaaaaaaa", "NodeManagerHostname": "host", "Resources": {"NPU": 4}},
    {"Alive": True, "NodeID": "bbbbbbbb", "NodeManagerHostname": "head", "Resources": {"CPU": 1}},
]


def remote(actor_class):
    def create(*arguments):
        return SimpleNamespace(step=SimpleNamespace(remote=actor_class(*arguments).step))

    return SimpleNamespace(options=lambda **options: SimpleNamespace(remote=create))


@pytest.fixture(autouse=True)
def _ray(monkeypatch):
    ray = mock.Mock(remote=remote)
    ray.nodes = lambda: NODES
    ray.wait = lambda answers, timeout: (answers, [])
    ray.get = lambda answer: answer
    monkeypatch.setitem(sys.modules, "ray", ray)
    monkeypatch.setitem(sys.modules, "ray.util.scheduling_strategies", mock.Mock())


def test_a_job_runs_on_a_host_and_its_events_and_its_log_come_back(quick):
    quick.write("huge/test_huge.py", WITNESS)
    quick.write("tests/test_a.py", WITNESS + "def test_bad(): print('said on a host'); 1 / 0")
    quick.lane("huge", cards=8, paths=["huge"])
    quick.lane()
    outcome = quick.run("--ray", "stand-in", FROM_USER="1").expect(1, "1 passed, 1 failed", "fits no host")
    assert outcome.last_line.endswith("left out: huge")
    assert [(event["job"], event["host"]) for event in quick.events("job-started")] == [(1, "host")]
    assert [job["FROM_USER"] for job in quick.seen()] == ["1"]
    assert "said on a host" in quick.read("out/logs/tests.test_a@main.log")
