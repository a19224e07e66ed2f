"""Get the cluster's hosts ready, and learn which lanes each can run."""

import dataclasses
import time
from collections.abc import Sequence

from cardlane import events
from cardlane.processes.signals import Interrupts
from cardlane.processes.supervisor import POLL_SECONDS
from cardlane.runner.ray.client import Node, RemoteTaskHandle
from cardlane.runner.ray.remote_task import RemoteTask, fingerprint
from cardlane.runner.request import RunRequest
from cardlane.scheduling.needs import lanes_left_out
from cardlane.store.run_folder import RunFolder
from cardlane.text import counted

# Why each host can't run a lane.
Refusals = dict[str, dict[Node, str]]


def ready_hosts(
    nodes: Sequence[Node], request: RunRequest, folder: RunFolder, emit: events.Emit, interrupts: Interrupts
) -> Refusals:
    """Only the lanes that some host can run."""
    task = RemoteTask(dataclasses.replace(request, lanes_are_named=False), fingerprint(request))
    links = [RemoteTaskHandle(node, task, 0, folder.path) for node in nodes]
    lanes = {job.lane.name: job.lane for job in request.jobs if job.starts_process}
    refusals: Refusals = {
        name: {
            node: f"It needs {counted(lane.cards, 'card')}, and Ray counts {node.npus}."
            for node in nodes
            if node.npus < lane.cards
        }
        for name, lane in lanes.items()
    }
    broken: set[str] = set()
    while links := [link for link in links if not link.has_ended]:
        for link in links:
            link.should_stop = bool(interrupts.received)
            for event in (*link.poll(), *([events.RunFinished(f"{link.loss}.")] if link.loss else ())):
                broken.update(_note(event, link.node, refusals, emit))
        time.sleep(POLL_SECONDS)
    interrupts.check()
    homeless = {lane: in_words(refused) for lane, refused in refusals.items() if len(refused) == len(nodes)}
    misfits = {lane: f"fits no host:\n{why}" for lane, why in homeless.items() if lane not in broken}
    for event in lanes_left_out(misfits, request.lanes, request.lanes_are_named):
        emit(event)
    for lane in homeless.keys() & broken:
        emit(events.LaneBlocked(lane, f"No host can run it:\n{homeless[lane]}"))
    return {lane: refused for lane, refused in refusals.items() if lane not in homeless}


def in_words(refused: dict[Node, str]) -> str:
    return "\n".join(f"{node.name}: {reason}" for node, reason in refused.items())


def _note(event: events.Event, node: Node, refusals: Refusals, emit: events.Emit) -> list[str]:
    """The lanes that the host fits, for all that is known, and fails to run."""
    match event:
        case events.CardsSeen():
            node.cards = event.cards
            emit(events.CardsSeen(event.cards, node.name))
        case events.Notice():
            emit(events.Notice(f"{node.name}: {event.text}"))
        case events.JobOutput():
            emit(event)
        case events.LaneLeftOut():
            refusals[event.lane][node] = event.reason
        case events.LaneBlocked():
            refusals[event.lane][node] = event.reason
            emit(events.Notice(f"Warning: {node.name} can't run lane {event.lane}. {event.reason}"))
            return [event.lane]
        case events.RunFinished() if event.error:
            emit(events.Notice(f"Warning: {node.name} takes no job. {event.error}"))
            lanes = [lane for lane, refused in refusals.items() if node not in refused]
            for lane in lanes:
                refusals[lane][node] = event.error
            return [] if event.error.startswith("Lane ") else lanes
    return []
