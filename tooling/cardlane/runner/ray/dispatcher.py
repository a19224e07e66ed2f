"""Hand each job to a host that has room for it, and relay what happens there."""

import contextlib
import dataclasses
import math
import time
from dataclasses import dataclass
from typing import Any

from cardlane import events
from cardlane.lanes import Job
from cardlane.leases.wait_timer import WaitTimer
from cardlane.processes.supervisor import POLL_SECONDS
from cardlane.results.job import JobResult
from cardlane.runner.context import ActiveRun
from cardlane.runner.ray.client import Node, RemoteTaskHandle, connect
from cardlane.runner.ray.hosts import Refusals, describe_refusals, prepare_hosts
from cardlane.runner.ray.remote_task import RemoteTask
from cardlane.scheduling.failure_budget import FailureBudget

# A job that takes its host down with it mustn't be handed to every host in turn.
MOST_LOSSES = 2
# A job that has waited this long for a busy host's cards moves to one that has room. It doubles with each move.
FIRST_MOVE_SECONDS = 10.0
WIND_DOWN_SECONDS = 90


@dataclass(eq=False)
class _ClusterJob:
    """A job, with what it has met on the hosts so far."""

    index: int
    job: Job
    result: JobResult
    is_exclusive: bool
    # The hosts that can't run it, each with the reason.
    refusals: dict[Node, str]
    seconds_before_move: float = FIRST_MOVE_SECONDS
    moved_from: Node | None = None
    losses: int = 0

    def count_npus_on(self, node: Node) -> int:
        """Return how many of a host's NPUs the job takes from Ray."""
        if self.is_exclusive:
            return node.npus
        return self.job.lane.cards


@dataclass(eq=False)
class _Assignment:
    """A job that has been sent to a host."""

    cluster_job: _ClusterJob
    handle: RemoteTaskHandle
    sent_at: float
    has_started: bool = False
    # Why the host gave up, from its last event.
    error: str | None = None


def run_on_cluster(run: ActiveRun, address: str) -> str | None:
    """Run the jobs on the hosts of a cluster. If failures stop the run early, return that reason."""
    with contextlib.ExitStack() as stack:
        with run.interrupts.allowed():
            nodes = stack.enter_context(connect(address))
        # Anew, because Ray has put a handler of its own on SIGTERM.
        stack.enter_context(run.interrupts.caught())
        dispatcher = RayDispatcher(nodes, prepare_hosts(nodes, run), run)
        stack.callback(dispatcher.wind_down)
        return dispatcher.run_jobs()


class RayDispatcher:
    """Chooses a host for each job. The host leases the cards, and gives the job its retries."""

    def __init__(self, nodes: list[Node], refusals: Refusals, run: ActiveRun) -> None:
        self._nodes = nodes
        self._run = run
        self._request = run.request
        self._waiting: list[_ClusterJob] = []
        for index, job in enumerate(run.request.jobs):
            if job.starts_process and job.lane.name in refusals:
                result = run.result.all_jobs[index]
                self._waiting.append(_ClusterJob(index, job, result, job.exclusive, dict(refusals[job.lane.name])))
        self._waiting.sort(key=self._count_card_seconds, reverse=True)
        self._assignments: list[_Assignment] = []
        self._budget = FailureBudget(run.request.maxfail, run.request.retries)
        # Set once the run is ending early: how the jobs that it stops are reported.
        self._ending: events.Ending | None = None
        self._shown_notices: set[str] = set()

    def run_jobs(self) -> str | None:
        """Run until no job is left. If failures stop the run early, return that reason."""
        wait_timer = WaitTimer(self._request.wait + FIRST_MOVE_SECONDS, self._run.emit)
        has_new_room = True
        while self._waiting or self._assignments:
            self._run.interrupts.check()
            self._run.folder.check()
            if self._budget.is_used_up():
                self._ending = "stopped"
                return self._budget.describe_stop()
            if has_new_room:
                self._send_waiting_jobs()
            has_new_room = self._follow_assignments()
            if has_new_room or any(sent.cluster_job.result.is_running for sent in self._assignments):
                wait_timer.reset()
            else:
                self._count_waiting_time(wait_timer)
            time.sleep(POLL_SECONDS)
        return None

    def wind_down(self) -> None:
        """Stop the jobs that are still on a host, and wait for their last events."""
        if self._ending is None:
            self._ending = "interrupted"
        deadline = time.monotonic() + WIND_DOWN_SECONDS
        while self._assignments and time.monotonic() < deadline:
            self._follow_assignments()
            time.sleep(POLL_SECONDS)

    def _count_card_seconds(self, cluster_job: _ClusterJob) -> float:
        return cluster_job.job.lane.cards * self._request.seconds[cluster_job.index]

    def _count_waiting_time(self, wait_timer: WaitTimer) -> None:
        """Apply `--wait` while no job runs. A host needs a moment to start a job, and that is no wait for cards."""
        now = time.monotonic()
        if any(now - sent.sent_at > FIRST_MOVE_SECONDS / 2 for sent in self._assignments):
            lanes = dict.fromkeys(f"lane {sent.cluster_job.job.lane.name}" for sent in self._assignments)
            wait_timer.next_delay(" and ".join(lanes))

    def _send_waiting_jobs(self) -> None:
        for cluster_job in list(self._waiting):
            if len(cluster_job.refusals) == len(self._nodes):
                self._waiting.remove(cluster_job)
                reason = f"No host can run it:\n{describe_refusals(cluster_job.refusals)}"
                self._run.emit(events.JobBlocked(cluster_job.index, reason))
                continue
            node = self._choose_host(cluster_job)
            if node:
                self._waiting.remove(cluster_job)
                self._send(cluster_job, node)

    def _choose_host(self, cluster_job: _ClusterJob, other_than: Node | None = None) -> Node | None:
        others = [sent.cluster_job for sent in self._assignments if sent.cluster_job is not cluster_job]
        cards = sum(other.job.lane.cards for other in others) + cluster_job.job.lane.cards
        if self._request.max_cards and cards > self._request.max_cards:
            return None

        room = {node: node.npus for node in self._nodes}
        for sent in self._assignments:
            room[sent.handle.node] -= sent.handle.npus
        candidates = [node for node in self._nodes if node is not other_than and node not in cluster_job.refusals]
        fitting = [node for node in candidates if room[node] >= cluster_job.count_npus_on(node)]
        # The fullest one, which keeps whole hosts for wide jobs.
        return min(fitting, key=lambda node: (node is cluster_job.moved_from, room[node]), default=None)

    def _send(self, cluster_job: _ClusterJob, node: Node) -> None:
        # The host has run `prepare` already. `--wait` and `--maxfail` are for the whole run, and so are applied here.
        lane = dataclasses.replace(cluster_job.job.lane, prepare=())
        request = dataclasses.replace(
            self._request,
            lanes=[lane],
            jobs=[dataclasses.replace(cluster_job.job, lane=lane)],
            seconds=[self._request.seconds[cluster_job.index]],
            wait=math.inf,
            maxfail=None,
        )
        cards = None
        if node.set_aside:
            cards = tuple(card for card in node.cards if card not in node.set_aside)
        task = RemoteTask(request, cards=cards)
        handle = RemoteTaskHandle(node, task, cluster_job.count_npus_on(node), self._run.folder.path)
        self._assignments.append(_Assignment(cluster_job, handle, sent_at=time.monotonic()))

    def _follow_assignments(self) -> bool:
        """Relay the events of each host, and tell whether a remote task has ended."""
        count_before = len(self._assignments)
        for assignment in list(self._assignments):
            handle = assignment.handle
            if self._ending or self._should_move(assignment):
                handle.should_stop = True
            for event in handle.poll():
                # A job that is being moved may start at the last moment. That try is nobody's.
                if assignment.has_started or not handle.should_stop:
                    self._relay(event, assignment)
            if handle.has_ended:
                self._assignments.remove(assignment)
                self._finish(assignment)
        return len(self._assignments) < count_before

    def _should_move(self, assignment: _Assignment) -> bool:
        """Tell whether a job has waited too long for its host's cards, while another host has room."""
        cluster_job = assignment.cluster_job
        if assignment.has_started or time.monotonic() - assignment.sent_at <= cluster_job.seconds_before_move:
            return False
        return self._choose_host(cluster_job, other_than=assignment.handle.node) is not None

    def _relay(self, event: events.Event, assignment: _Assignment) -> None:
        """Make an event of a host's own small run into one of the whole run."""
        node = assignment.handle.node
        match event:
            case events.RunFinished():
                assignment.error = event.error
                return
            case events.CardsSeen() | events.Forecast():
                return
            case events.Notice():
                self._show_once(f"{node.name}: {event.text}")
                return
            case events.CardsSetAside():
                node.set_aside.update(event.cards)
            case events.CardsReturned():
                node.set_aside.difference_update(event.cards)
            case events.JobStarted():
                assignment.has_started = True
            case events.JobFinished() if event.ending == "interrupted" and self._ending:
                event = dataclasses.replace(event, ending=self._ending)

        # The hosts' clocks may differ, and each host knows its job as number 0.
        changes: dict[str, Any] = {"time": time.time()}
        if hasattr(event, "job"):
            changes["job"] = assignment.cluster_job.index
        if hasattr(event, "host"):
            changes["host"] = node.name
        self._run.emit(dataclasses.replace(event, **changes))

    def _show_once(self, text: str) -> None:
        if text not in self._shown_notices:
            self._shown_notices.add(text)
            self._run.emit(events.Notice(text))

    def _finish(self, assignment: _Assignment) -> None:
        """Deal with a remote task that has ended. Its job waits again unless the host has run it to its end."""
        if self._ending:
            return
        cluster_job = assignment.cluster_job
        handle = assignment.handle
        if handle.loss:
            self._recover(assignment, handle.loss)
        elif assignment.has_started and assignment.error:
            self._recover(assignment, assignment.error.rstrip("."))
        elif assignment.has_started:
            self._budget.count_finished_job(cluster_job.index, cluster_job.result)
        elif handle.should_stop:
            cluster_job.moved_from = handle.node
            cluster_job.seconds_before_move *= 2
            self._waiting.insert(0, cluster_job)
        else:
            cluster_job.refusals[handle.node] = assignment.error or "The host did not start the job."
            self._waiting.insert(0, cluster_job)

    def _recover(self, assignment: _Assignment, reason: str) -> None:
        """Queue a job again whose host has failed."""
        cluster_job = assignment.cluster_job
        node = assignment.handle.node
        affected = [cluster_job]
        if assignment.handle.host_is_gone:
            affected += self._waiting
            affected += [sent.cluster_job for sent in self._assignments]
        for other in affected:
            other.refusals[node] = f"The host was lost: {reason}."

        problem = f"lost its host {node.name}: {reason}"
        if cluster_job.result.is_running:
            seconds = time.time() - cluster_job.result.tries[-1].start.time
            self._run.emit(events.JobFinished(cluster_job.index, "interrupted", seconds, f"pytest {problem}"))
        if assignment.has_started:
            cluster_job.losses += 1
            if cluster_job.losses > MOST_LOSSES:
                reason = f"The job lost {cluster_job.losses} hosts, one after the other."
                self._run.emit(events.JobBlocked(cluster_job.index, reason))
                return
            self._run.folder.retire_log(cluster_job.job)
            text = f"The job {problem}, so it is queued again."
            # A test that had failed before the host was lost has still failed.
            failures = cluster_job.result.list_unrelated_failures(lambda fault: False)
            self._run.emit(events.JobRequeued(cluster_job.index, "lost", text, failures))
        self._waiting.insert(0, cluster_job)
