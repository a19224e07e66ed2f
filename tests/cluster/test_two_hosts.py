"""A real Ray cluster of two nodes, each with its own stand-in npu-smi. tests/e2e/test_ray.py runs this file."""

import os
import signal
import tempfile
from pathlib import Path
from unittest import mock

import psutil
import pytest

from support.tables import Chip, chips, info_table
from support.workspace import HOLDING, WITNESS, Workspace, eventually, finish, is_alive, read_until

# Ray's defaults probe for this node's address, ask cloud metadata services, and report usage.
ON_LOOPBACK = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",
}


class TwoHosts:
    def __init__(self, folder):
        from ray.cluster_utils import Cluster

        self.cluster = Cluster()
        self.nodes = []
        self.hosts = [Workspace(folder / name) for name in ("first", "second")]
        for host in self.hosts:
            host.host(info_table("a2", chips(range(2))))
            own = {name: host.env[name] for name in ("PATH", "CARDLANE_LOCK_DIR")} | {"HOST": host.bin.parent.name}
            with pytest.MonkeyPatch.context() as patch:
                for name, value in own.items():
                    patch.setenv(name, value)
                self.nodes.append(self.cluster.add_node(resources={"NPU": 2}, include_dashboard=False))


@pytest.fixture(scope="module")
def two():
    assert [name for name, state in psutil.net_if_stats().items() if state.isup] == ["lo"]
    # A short path, because Ray puts its sockets there.
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        Path(name, "ray_bootstrap_config.yaml").write_text("{}")
        with mock.patch.dict(os.environ, ON_LOOPBACK, HOME=name, RAY_TMPDIR=name):
            hosts = TwoHosts(Path(name))
            yield hosts
            hosts.cluster.shutdown()


@pytest.fixture
def start(two, space):
    space.env["HOME"] = os.environ["HOME"]
    return lambda *words, **env: space.start("run", "--out", "out", "--ray", two.cluster.address, *words, **env)


def test_jobs_spread_over_the_hosts_and_come_back_as_one_report(space, start):
    for name in "ab":
        space.write(f"tests/test_{name}.py", HOLDING)
    space.write("one/test_c.py", WITNESS + "def test_bad(): print('said on a host'); 1 / 0")
    space.lane(prepare=["sh", "-c", "echo $HOST >> prepared"])
    space.lane("one", cards=1, paths=["one"])
    space.lane("huge", cards=4, paths=["tests"])
    process = start(FROM_USER="1")
    eventually(lambda: len(space.seen()) >= 2 or process.poll())
    space.write("go", "")
    outcome = finish(process).expect(1, "5 passed, 1 failed", "fits no host")
    assert outcome.last_line.endswith("left out: huge")
    assert sorted(space.read("prepared").split()) == ["first", "second"]
    assert sorted(job["HOST"] for job in space.seen()[:2]) == ["first", "second"]
    assert {job["FROM_USER"] for job in space.seen()} == {"1"}
    assert "said on a host" in space.read("out/logs/one.test_c@one.log")
    assert len({event["host"] for event in space.events("job-started")}) == 2


def count_npu_smi_calls(host):
    return len((host.bin / "calls").read_text().splitlines())


def test_each_host_takes_its_own_leases_and_a_job_moves_on_from_a_busy_one(two, space, start):
    space.write("tests/test_a.py", WITNESS)
    space.lane(cards=1)
    for host in two.hosts:
        host.host(info_table("a2", [Chip(0, pids=[7]), Chip(1, pids=[7])]))
    process = start()
    read_until(process, "pid 7")
    calls_before = {host: count_npu_smi_calls(host) for host in two.hosts}
    waited_on = eventually(lambda: [host for host in two.hosts if count_npu_smi_calls(host) > calls_before[host]])
    [other] = [host for host in two.hosts if host not in waited_on]
    other.host(info_table("a2", [Chip(0, pids=[7]), Chip(1)]))
    finish(process).expect(0)
    assert [(job["HOST"], job["ASCEND_RT_VISIBLE_DEVICES"]) for job in space.seen()] == [(other.bin.parent.name, "1")]
    for host in two.hosts:
        host.host(info_table("a2", chips(range(2))))


PIDS = """
import os

print(os.getpid(), file=open("pids", "a"), flush=True)
"""


def test_a_signal_ends_the_jobs_on_every_host(space, start):
    for name in "ab":
        space.write(f"tests/test_{name}.py", PIDS + HOLDING)
    space.lane()
    process = start()
    eventually(lambda: len(space.seen()) == 2 or process.poll())
    process.terminate()
    finish(process).expect(128 + signal.SIGTERM, "INTERRUPTED")
    assert not any(map(is_alive, space.read("pids").split()))


def test_a_lost_hosts_job_is_queued_again(two, space, start):
    for name in "ab":
        space.write(f"tests/test_{name}.py", PIDS + HOLDING)
    space.lane()
    process = start("--stream")
    for _ in "ab":
        read_until(process, "holding")
    two.cluster.remove_node(two.nodes[1], allow_graceful=False)
    read_until(process, "so it is queued again")
    eventually(lambda: sum(map(is_alive, space.read("pids").split())) == 1)
    space.write("go", "")
    finish(process).expect(0, ": 4 passed in")
    assert [job["HOST"] for job in space.seen()][2:] == ["first"]
