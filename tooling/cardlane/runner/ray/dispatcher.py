"""Hand each job to a host that has room for it, and relay what happens there."""

import contextlib
import dataclasses
import math
import time
from dataclasses import dataclass, field

from cardlane import events
from cardlane.leases.wait_timer import WaitTimer
from cardlane.processes.signals import Interrupts
from cardlane.processes.supervisor import POLL_SECONDS
from cardlane.runner.ray.client import Node, RemoteTaskHandle, connected
from cardlane.runner.ray.hosts import Refusals, in_words, ready_hosts
from cardlane.runner.ray.remote_task import RemoteTask
from cardlane.runner.request import RunRequest
from cardlane.store.run_folder import RunFolder

# A job that takes its host down with it mustn't be handed to every host in turn.
MOST_LOSSES = 2
# A job that has waited this long for a busy host's cards moves to one that has room. It doubles with each move.
FIRST_MOVE_SECONDS = 10.0
WIND_DOWN_SECONDS = 90


@dataclass(eq=False)
class _Job:
    index: int
    lane: str
    cards: int
    is_exclusive: bool
    refusals: dict[Node, str]
    link: RemoteTaskHandle | None = None
    sent: float = 0
    wait_timer: float = FIRST_MOVE_SECONDS
    moved_from: Node | None = None
    losses: int = 0
    has_started: bool = False
    running_since: float | None = None
    error: str | None = None
    failures: set[str] = field(default_factory=set)


def run_on_cluster(request: RunRequest, folder: RunFolder, emit: events.Emit, interrupts: Interrupts) -> str | None:
    """Why it stopped early, if failures made it."""
    with contextlib.ExitStack() as stack:
        with interrupts.allowed():
            nodes = stack.enter_context(connected(request.ray or ""))
        # Anew, because Ray has put a handler of its own on SIGTERM.
        stack.enter_context(interrupts.caught())
        spread = RayDispatcher(nodes, ready_hosts(nodes, request, folder, emit, interrupts), request, folder, emit)
        stack.callback(spread.wind_down)
        return spread.run_jobs(interrupts)


class RayDispatcher:
    def __init__(
        self, nodes: list[Node], refusals: Refusals, request: RunRequest, folder: RunFolder, emit: events.Emit
    ) -> None:
        self.nodes, self.request, self.folder, self.emit = nodes, request, folder, emit
        jobs = [
            _Job(index, job.lane.name, job.lane.cards, job.exclusive, dict(refusals[job.lane.name]))
            for index, job in enumerate(request.jobs)
            if job.starts_process and job.lane.name in refusals
        ]
        self.waiting = sorted(jobs, key=lambda job: -job.cards * request.seconds[job.index])
        self.sent: list[_Job] = []
        self.failures = 0
        self.ending: events.Ending | None = None
        self.told: set[str] = set()

    def run_jobs(self, interrupts: Interrupts) -> str | None:
        wait_timer, has_changed = WaitTimer(self.request.wait + FIRST_MOVE_SECONDS, self.emit), True
        while self.waiting or self.sent:
            interrupts.check()
            self.folder.check()
            if self.request.maxfail and self.failures >= self.request.maxfail:
                self.ending = "stopped"
                return f"the run stopped at --maxfail {self.request.maxfail}"
            if has_changed:
                self._hand_out()
            has_changed = self._follow_all()
            if has_changed or any(job.running_since for job in self.sent):
                wait_timer.reset()
            elif self.sent and time.monotonic() - min(job.sent for job in self.sent) > FIRST_MOVE_SECONDS / 2:
                wait_timer.next_delay(" and ".join(dict.fromkeys(f"lane {job.lane}" for job in self.sent)))
            time.sleep(POLL_SECONDS)
        return None

    def wind_down(self) -> None:
        self.ending, deadline = self.ending or "interrupted", time.monotonic() + WIND_DOWN_SECONDS
        while self.sent and time.monotonic() < deadline:
            self._follow_all()
            time.sleep(POLL_SECONDS)

    def _hand_out(self) -> None:
        for job in list(self.waiting):
            if len(job.refusals) == len(self.nodes):
                self.waiting.remove(job)
                self.emit(events.JobBlocked(job.index, f"No host can run it:\n{in_words(job.refusals)}"))
            elif node := self._host_for(job):
                self.waiting.remove(job)
                self._send(job, node)

    def _host_for(self, job: _Job) -> Node | None:
        if sum(other.cards for other in self.sent if other is not job) + job.cards > (
            self.request.max_cards or math.inf
        ):
            return None
        room = {node: node.npus - sum(link.npus for link in self._links() if link.node is node) for node in self.nodes}
        fitting = [
            node
            for node in self.nodes
            if node not in job.refusals and room[node] >= (node.npus if job.is_exclusive else job.cards)
        ]
        if job.link:
            fitting = [node for node in fitting if node is not job.link.node]
        # The fullest one, which keeps whole hosts for wide jobs.
        return min(fitting, key=lambda node: (node is job.moved_from, room[node]), default=None)

    def _links(self) -> list[RemoteTaskHandle]:
        return [job.link for job in self.sent if job.link]

    def _send(self, job: _Job, node: Node) -> None:
        whole = self.request.jobs[job.index]
        lane = dataclasses.replace(whole.lane, prepare=())
        alone = dataclasses.replace(
            self.request,
            lanes=[lane],
            jobs=[dataclasses.replace(whole, lane=lane)],
            seconds=[self.request.seconds[job.index]],
            wait=math.inf,
            maxfail=None,
        )
        cards = tuple(card for card in node.cards if card not in node.set_aside) if node.set_aside else None
        job.link = RemoteTaskHandle(
            node, RemoteTask(alone, cards=cards), node.npus if job.is_exclusive else job.cards, self.folder.path
        )
        job.sent, job.has_started, job.error = time.monotonic(), False, None
        self.sent.append(job)

    def _follow_all(self) -> bool:
        """Whether an errand has ended."""
        before = len(self.sent)
        for job, link in zip(list(self.sent), self._links(), strict=True):
            is_overdue = not job.has_started and time.monotonic() - job.sent > job.wait_timer
            link.should_stop |= bool(self.ending or (is_overdue and self._host_for(job)))
            for event in link.poll():
                # A job that is being moved may start at the last moment. That try is nobody's.
                if job.has_started or not link.should_stop:
                    self._relay(event, job, link.node)
            if link.has_ended:
                self.sent.remove(job)
                job.link = None
                self._settle(job, link)
        return len(self.sent) < before

    def _relay(self, event: events.Event, job: _Job, node: Node) -> None:
        changes: dict[str, object] = {"time": time.time(), "job": job.index, "host": node.name}
        match event:
            case events.RunFinished():
                job.error = event.error
                return
            case events.CardsSeen() | events.Forecast():
                return
            case events.Notice():
                if (text := f"{node.name}: {event.text}") not in self.told:
                    self.told.add(text)
                    self.emit(events.Notice(text))
                return
            case events.CardsSetAside():
                node.set_aside.update(event.cards)
            case events.CardsReturned():
                node.set_aside.difference_update(event.cards)
            case events.JobStarted():
                job.has_started, job.running_since = True, time.monotonic()
            case events.TestFinished():
                (job.failures.add if event.fault else job.failures.discard)(event.test)
            case events.JobFinished():
                job.running_since = None
                job.failures.update([event.problem] * (event.ending == "broken"))
                changes |= {"ending": self.ending} if event.ending == "interrupted" and self.ending else {}
            case events.JobRequeued() if event.reason != "rest":
                job.failures.clear()
        fields = {field.name for field in dataclasses.fields(event)}
        self.emit(dataclasses.replace(event, **{name: changes[name] for name in changes.keys() & fields}))  # type: ignore[arg-type]

    def _settle(self, job: _Job, link: RemoteTaskHandle) -> None:
        node = link.node
        if self.ending:
            return
        if link.loss or (job.error and job.has_started):
            self._settle_loss(job, link, link.loss or str(job.error).rstrip("."))
        elif job.has_started:
            self.failures += len(job.failures)
        else:
            if link.should_stop:
                job.moved_from, job.wait_timer = node, job.wait_timer * 2
            else:
                job.refusals[node] = job.error or "It did not start the job."
            self.waiting.insert(0, job)

    def _settle_loss(self, job: _Job, link: RemoteTaskHandle, why: str) -> None:
        problem = f"lost its host {link.node.name}: {why}"
        job.losses += job.has_started
        for other in (job, *self.waiting, *self.sent) if link.host_is_gone else (job,):
            other.refusals[link.node] = f"It was lost: {why}."
        if job.running_since:
            seconds, job.running_since = time.monotonic() - job.running_since, None
            self.emit(events.JobFinished(job.index, "interrupted", seconds, f"pytest {problem}"))
        if job.losses > MOST_LOSSES:
            self.emit(events.JobBlocked(job.index, f"It lost {job.losses} hosts in a row."))
            return
        if job.has_started:
            self.folder.retire_log(self.request.jobs[job.index])
            self.emit(events.JobRequeued(job.index, "lost", f"It {problem}, so it is queued again."))
        job.failures.clear()
        self.waiting.insert(0, job)
