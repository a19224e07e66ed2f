"""How a run uses the hosts of a cluster. The hosts are scripts, so nothing here needs Ray or starts a process."""

import itertools
import pickle
from dataclasses import dataclass, field

import pytest

from cardlane import events
from cardlane.config import Lane, load_project
from cardlane.errors import HostError
from cardlane.lanes import Job
from cardlane.processes.signals import Interrupts
from cardlane.runner.context import ActiveRun
from cardlane.runner.first_event import describe_run
from cardlane.runner.ray import dispatcher, hosts
from cardlane.runner.ray.client import Node
from cardlane.runner.ray.remote_task import RELAY_FILE, RemoteTask, compute_fingerprint, run_task
from cardlane.runner.request import RunRequest
from cardlane.store.run_folder import RunFolder
from support.run_events import job_started, one_try, requeued

PASSING = [*one_try(("a", "passed")), events.RunFinished()]
FAILING = [*one_try(("a", "failed")), events.RunFinished()]


@dataclass
class Script:
    """What a remote task does: it sends its events, and then it ends, is lost, or waits until it is stopped."""

    sent: list = field(default_factory=list)
    loss: str | None = None
    waits: bool = False
    sent_when_stopped: list = field(default_factory=list)


class Cluster:
    """Two hosts of two cards. Each plays its scripts in turn, and then passes every job."""

    def __init__(self, root):
        self.root = root
        self.nodes = [Node("1", "first", 2), Node("2", "second", 2)]
        self.scripts = {"first": [], "second": []}
        self.tasks = []

    def start_task(self, node, task, npus, folder):
        self.tasks.append((node.name, task))
        script = Script(PASSING)
        if self.scripts[node.name]:
            script = self.scripts[node.name].pop(0)
        return ScriptedHandle(node, npus, script)

    def start_run(self, lanes, **settings):
        """Begin a run with one job for each of `lanes`."""
        jobs = [Job(lane, f"test_{number}.py") for number, lane in enumerate(lanes)]
        distinct_lanes = list({lane.name: lane for lane in lanes}.values())
        project = load_project(self.root)
        request = RunRequest(project, distinct_lanes, jobs, [1] * len(jobs), "ascend", self.root, {}, **settings)
        run = ActiveRun(request, RunFolder(self.root), [], Interrupts())
        run.emit(describe_run(request))
        return run

    def run_jobs(self, count, **settings):
        run = self.start_run([Lane("main", 2)] * count, **settings)
        ray_dispatcher = dispatcher.RayDispatcher(self.nodes, {"main": {}}, run)
        stopped = ray_dispatcher.run_jobs()
        ray_dispatcher.wind_down()
        run.emit(events.RunFinished(stopped=stopped))
        return run.result

    def used_hosts(self):
        return [name for name, _ in self.tasks]


class ScriptedHandle:
    def __init__(self, node, npus, script):
        self.node = node
        self.npus = npus
        self.script = script
        self.should_stop = False
        self.has_ended = False
        self.loss = None
        self.host_is_gone = False
        self.unsent = list(script.sent)

    def poll(self):
        if self.unsent:
            return [self.unsent.pop(0)]
        if self.script.waits and not self.should_stop:
            return []
        self.has_ended = True
        self.loss = self.script.loss
        self.host_is_gone = bool(self.loss)
        return self.script.sent_when_stopped


@pytest.fixture
def cluster(tmp_path, monkeypatch):
    (tmp_path / "pyproject.toml").write_text("[tool.cardlane]")
    cluster = Cluster(tmp_path)
    for module in (dispatcher, hosts):
        monkeypatch.setattr(module, "RemoteTaskHandle", cluster.start_task)
        monkeypatch.setattr(module, "POLL_SECONDS", 0)
    return cluster


def labels(result):
    return [case.label for job in result.jobs for case in job.cases]


def test_each_job_comes_back_under_its_own_number_and_its_hosts_name(cluster):
    cluster.scripts["second"] = [Script(FAILING)]
    result = cluster.run_jobs(3)
    assert labels(result) == ["passed", "failed", "passed"]
    assert [job.start.host for job in result.jobs] == ["first", "second", "first"]


def test_max_cards_is_for_the_whole_cluster(cluster):
    cluster.run_jobs(2, max_cards=2)
    assert cluster.used_hosts() == ["first", "first"]


def test_maxfail_stops_the_jobs_on_other_hosts(cluster):
    interrupted = events.JobFinished(0, "interrupted", 1)
    cluster.scripts["first"] = [Script(FAILING)]
    cluster.scripts["second"] = [Script([job_started()], waits=True, sent_when_stopped=[interrupted])]
    result = cluster.run_jobs(3, maxfail=1)
    assert result.end.stopped == "the run stopped at --maxfail 1"
    assert labels(result) == ["failed", "skipped", "skipped"]


def test_a_failure_that_a_retry_takes_back_does_not_count_for_maxfail(cluster):
    cluster.scripts["first"] = [Script([*one_try(("a", "failed")), *requeued("retry"), *PASSING])]
    result = cluster.run_jobs(2, maxfail=1, retries=1, max_cards=2)
    assert labels(result) == ["flaky", "passed"]


def test_two_crashes_with_the_same_message_are_two_failures(cluster):
    first = one_try(("a", "running"), ("b", "waiting"), ending="broken", crashed=True)
    second = one_try(("b", "running"), ending="broken", crashed=True)
    cluster.scripts["first"] = [Script([*first, *requeued("rest"), *second, events.RunFinished()])]
    assert labels(cluster.run_jobs(2, maxfail=2, max_cards=2)) == ["error", "error", "skipped"]


@pytest.mark.parametrize(("before_the_loss", "label"), [("running", "passed"), ("failed", "flaky")])
def test_a_lost_hosts_job_starts_afresh_on_another(cluster, before_the_loss, label):
    cluster.scripts["first"] = [Script(one_try(("a", before_the_loss), ending=None), loss="Ray reports an error")]
    result = cluster.run_jobs(1)
    assert labels(result) == [label]
    assert result.jobs[0].notes == ["The job lost its host first: Ray reports an error, so it is queued again."]


def test_a_job_that_takes_its_hosts_down_is_given_up(cluster):
    cluster.nodes += [Node("3", "third", 2), Node("4", "fourth", 2)]
    cluster.scripts = {node.name: [Script([job_started()], loss="gone")] for node in cluster.nodes}
    result = cluster.run_jobs(1)
    assert cluster.used_hosts() == ["first", "second", "third"]
    assert result.jobs[0].blocked == "The job lost 3 hosts, one after the other."


def test_a_job_that_every_host_refuses_is_blocked(cluster):
    for name in cluster.scripts:
        cluster.scripts[name] = [Script([events.RunFinished("No pytest.")])]
    assert cluster.run_jobs(1).jobs[0].blocked == "No host can run it:\nfirst: No pytest.\nsecond: No pytest."


def test_a_job_moves_on_from_a_busy_host_and_its_late_start_there_is_ignored(cluster, monkeypatch):
    clock = itertools.count()
    monkeypatch.setattr("time.monotonic", lambda: next(clock))
    cluster.scripts["first"] = [Script(waits=True, sent_when_stopped=FAILING)]
    result = cluster.run_jobs(1)
    assert cluster.used_hosts() == ["first", "second"]
    assert labels(result) == ["passed"]


def test_cards_that_one_job_set_aside_are_kept_from_the_next(cluster):
    cluster.nodes = [Node("1", "first", 2, cards=(0, 1, 2, 3))]
    cluster.scripts["first"] = [Script([events.CardsSetAside((0, 1), "a fault"), *PASSING])]
    cluster.run_jobs(2)
    assert [task.cards for _, task in cluster.tasks] == [None, (2, 3)]


class TestGettingReady:
    def prepare(self, cluster, *sent):
        for name in cluster.scripts:
            cluster.scripts[name] = [Script(list(sent))]
        run = cluster.start_run([Lane("small", 1), Lane("big", 2)])
        return hosts.prepare_hosts(cluster.nodes, run), run.result

    def test_a_lane_that_fits_no_host_is_left_out(self, cluster):
        refusals, result = self.prepare(cluster, events.LaneLeftOut("big", "Too few."), events.RunFinished())
        assert refusals == {"small": {}}
        assert result.left_out["big"].reason == "It fits no host:\nfirst: Too few.\nsecond: Too few."

    def test_if_no_lane_fits_the_run_stops(self, cluster):
        misfits = [events.LaneLeftOut(lane, "Too few.") for lane in ("small", "big")]
        with pytest.raises(HostError, match="Lane small fits no host"):
            self.prepare(cluster, *misfits, events.RunFinished("Nothing fits."))

    def test_a_lane_that_every_host_fails_at_is_blocked_whatever_the_error_says(self, cluster):
        refusals, result = self.prepare(cluster, events.RunFinished("Lane big would test two copies of a package."))
        assert refusals == {}
        assert (list(result.blocked), result.left_out) == (["small", "big"], {})


class TestOnAHost:
    def get_ready(self, space, monkeypatch, fingerprint=None):
        space.host()
        space.lane(cards=8)
        request = Cluster(space.root).start_run([Lane("main", 8)]).request
        monkeypatch.setattr("os.environ", space.env)
        run_task(RemoteTask(request, fingerprint or compute_fingerprint(request)), space.root, Interrupts())
        return [events.from_line(line) for line in space.read(RELAY_FILE).splitlines()]

    def test_a_host_that_is_too_small_says_so_for_each_lane(self, space, monkeypatch):
        monkeypatch.setattr("cardlane.runner.context.Supervisors", lambda warm_servers: None)
        *_, left_out, end = self.get_ready(space, monkeypatch)
        assert left_out.lane == "main"
        assert left_out.reason.startswith("It needs 8 cards, and this host has 4.")
        assert end.error.startswith("Lane main needs 8 cards")

    def test_a_host_with_other_code_takes_no_job(self, space, monkeypatch):
        [end] = self.get_ready(space, monkeypatch, fingerprint="of other code")
        assert end.error.startswith("The host doesn't have the same checkout")


def test_the_runs_environment_does_not_travel_with_a_task(cluster):
    request = cluster.start_run([Lane("main", 2)]).request
    request.env["ASCEND_RT_VISIBLE_DEVICES"] = "3"
    assert pickle.loads(RemoteTask(request).to_bytes()).request.env == {}
