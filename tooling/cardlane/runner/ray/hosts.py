"""Get the cluster's hosts ready, and learn which lanes each can run."""

import dataclasses
import time
from collections.abc import Mapping, Sequence

from cardlane import events
from cardlane.phrases import counted
from cardlane.processes.supervisor import POLL_SECONDS
from cardlane.runner.context import ActiveRun
from cardlane.runner.ray.client import Node, RemoteTaskHandle
from cardlane.runner.ray.remote_task import RemoteTask, compute_fingerprint
from cardlane.scheduling.needs import leave_out_misfits

# For each lane, the hosts that can't run it, each with the reason.
Refusals = dict[str, dict[Node, str]]


def prepare_hosts(nodes: Sequence[Node], run: ActiveRun) -> Refusals:
    """Run the preflight on every host. Return the refusals of only those lanes that some host can run."""
    request = dataclasses.replace(run.request, lanes_are_named=False)
    task = RemoteTask(request, compute_fingerprint(request))
    handles = [RemoteTaskHandle(node, task, 0, run.folder.path) for node in nodes]
    readiness = _Readiness(nodes, run)
    while handles:
        for handle in handles:
            handle.should_stop = bool(run.interrupts.received)
            for event in handle.poll():
                readiness.add(event, handle.node)
            if handle.loss:
                readiness.refuse_all_lanes(handle.node, f"{handle.loss}.")
        handles = [handle for handle in handles if not handle.has_ended]
        time.sleep(POLL_SECONDS)
    run.interrupts.check()
    return readiness.drop_lanes_without_a_host()


def describe_refusals(reasons: Mapping[Node, str]) -> str:
    """Give each host's reason on a line of its own."""
    return "\n".join(f"{node.name}: {reason}" for node, reason in reasons.items())


class _Readiness:
    """Collects what the hosts say while they get ready."""

    def __init__(self, nodes: Sequence[Node], run: ActiveRun) -> None:
        self._nodes = nodes
        self._run = run
        self._refusals: Refusals = {}
        # The lanes that some host fits, for all that is known, and fails to run. Such a lane is never just left out.
        self._broken_lanes: set[str] = set()
        # A host takes a lane only if it can run the largest of the lane's jobs.
        by_size = sorted(run.request.jobs, key=lambda job: job.lane.cards)
        lanes = {job.lane.name: job.lane for job in by_size if job.starts_process}
        for name, lane in lanes.items():
            self._refusals[name] = {}
            for node in nodes:
                if node.npus < lane.cards:
                    self._refusals[name][node] = f"It needs {counted(lane.cards, 'card')}, and Ray counts {node.npus}."

    def add(self, event: events.Event, node: Node) -> None:
        """Take in an event of one host."""
        match event:
            case events.CardsSeen():
                node.cards = event.cards
                self._run.emit(events.CardsSeen(event.cards, node.name))
            case events.Notice():
                self._run.emit(events.Notice(f"{node.name}: {event.text}"))
            case events.JobOutput():
                self._run.emit(event)
            case events.LaneLeftOut():
                self._refusals[event.lane][node] = event.reason
            case events.LaneBlocked():
                self._refusals[event.lane][node] = event.reason
                self._broken_lanes.add(event.lane)
                self._run.emit(events.Notice(f"Warning: {node.name} can't run lane {event.lane}. {event.reason}"))
            case events.RunFinished() if event.error:
                self.refuse_all_lanes(node, event.error)

    def refuse_all_lanes(self, node: Node, reason: str) -> None:
        """Note that a host has failed. A lane that it has refused already keeps its own reason."""
        self._run.emit(events.Notice(f"Warning: {node.name} takes no job. {reason}"))
        for lane, reasons in self._refusals.items():
            if node not in reasons:
                reasons[node] = reason
                self._broken_lanes.add(lane)

    def drop_lanes_without_a_host(self) -> Refusals:
        """Leave out or block the lanes that every host has refused, and return the refusals of the others."""
        runnable = {}
        misfits = {}
        blocked = []
        for lane, reasons in self._refusals.items():
            if len(reasons) < len(self._nodes):
                runnable[lane] = reasons
            elif lane in self._broken_lanes:
                blocked.append(events.LaneBlocked(lane, f"No host can run it:\n{describe_refusals(reasons)}"))
            else:
                misfits[lane] = f"fits no host:\n{describe_refusals(reasons)}"
        left_out = leave_out_misfits(misfits, self._run.request.lanes, self._run.request.lanes_are_named)
        for event in (*left_out, *blocked):
            self._run.emit(event)
        return runnable
