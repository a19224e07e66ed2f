"""Everything that speaks to Ray: its hosts, and a remote task on one of them."""

import contextlib
import logging
import os
import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from cardlane import events
from cardlane.errors import HostError
from cardlane.paths import module_command
from cardlane.runner.ray import actor
from cardlane.runner.ray.remote_task import RELAY_FILE, RemoteTask

RESOURCE = "NPU"
# Ray would hand out ids of its own choosing, which keep no placement rule and know of no other run.
ACTOR_SETTINGS = {"env_vars": {"RAY_EXPERIMENTAL_NOSET_ASCEND_RT_VISIBLE_DEVICES": "1"}}
# A host has its own of these, or none.
HOST_VARIABLES = (
    "ASCEND_",
    "ATB_",
    "CARDLANE_LOCK_DIR",
    "CARDLANE_LEASE",
    "HCCL_IF_IP",
    "LD_",
    "RAY_",
    "TMPDIR",
    "VLLM_HOST_IP",
)
STDERR_BYTES = 2000
# Hosts with the same name are told apart by this many characters of their ids.
ID_CHARACTERS = 6


@dataclass(eq=False)
class Node:
    """A host of the cluster."""

    id: str
    name: str
    # As Ray counts them.
    npus: int
    # The ids that the host itself reports, and those of them that this run no longer uses.
    cards: tuple[int, ...] = ()
    set_aside: set[int] = field(default_factory=set)


@contextlib.contextmanager
def connect(address: str) -> Iterator[list[Node]]:
    """Connect to a cluster, and give its hosts that have NPUs."""
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    try:
        import ray
    except ImportError:
        install = f"{sys.executable} -m pip install ray"
        raise HostError(
            "--ray needs Ray, which is cardlane's extra `ray`.", f"Run `{install}`, in the cluster's version."
        ) from None
    try:
        ray.init(address=address, log_to_driver=False, logging_level=logging.ERROR)
    except (ConnectionError, RuntimeError, ValueError) as error:
        raise HostError(f"The Ray cluster at {address} can't be reached: {error}") from None
    try:
        ray.cloudpickle.register_pickle_by_value(actor)
        nodes = _list_npu_nodes(ray.nodes())
        if not nodes:
            cure = f"""Start its hosts with `ray start --resources='{{"{RESOURCE}": 8}}'`."""
            raise HostError(f"No host of the Ray cluster at {address} has the resource {RESOURCE}.", cure)
        yield nodes
    finally:
        ray.shutdown()


def _list_npu_nodes(ray_nodes: list[dict[str, Any]]) -> list[Node]:
    usable = [node for node in ray_nodes if node["Alive"] and node["Resources"].get(RESOURCE, 0) >= 1]
    name_counts = Counter(node["NodeManagerHostname"] for node in usable)
    nodes = []
    for node in usable:
        name = node["NodeManagerHostname"]
        if name_counts[name] > 1:
            name += f"-{node['NodeID'][:ID_CHARACTERS]}"
        nodes.append(Node(node["NodeID"], name, int(node["Resources"][RESOURCE])))
    return nodes


class RemoteTaskHandle:
    """Starts a remote task on a host, and follows it. The task's logs land in the run's folder."""

    def __init__(self, node: Node, task: RemoteTask, npus: int, folder: Path) -> None:
        import ray
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        self.node = node
        self.npus = npus
        # The caller sets this to end the task.
        self.should_stop = False
        self.has_ended = False
        # Set if the task ended without a last event: why, and whether its host is gone.
        self.loss: str | None = None
        self.host_is_gone = False
        self._folder = folder
        self._has_answered = False
        self._has_last_event = False
        self._partial_line = b""
        self._stderr = b""

        actor_class = ray.remote(actor.HostActor).options(
            scheduling_strategy=NodeAffinitySchedulingStrategy(node.id, soft=False),
            num_cpus=0,
            resources={RESOURCE: npus},
            runtime_env=ACTOR_SETTINGS,
        )
        default_env = {name: value for name, value in task.request.env.items() if not name.startswith(HOST_VARIABLES)}
        command = module_command(sys.executable, "cardlane.runner.ray.remote_task")
        self._actor = actor_class.remote(command, default_env, task.to_bytes())
        self._step = self._actor.step.remote(False)

    def poll(self) -> list[events.Event]:
        """Return the task's new events, without waiting for any."""
        answer = self._fetch_answer()
        if answer is None:
            return []
        self._has_answered = True
        received = []
        for name, offset, data in answer["pieces"]:
            if name == RELAY_FILE:
                received += self._parse_events(data)
            elif name == actor.STDERR_FILE:
                self._stderr = (self._stderr + data)[-STDERR_BYTES:]
            else:
                self._write_piece(self._folder / name, offset, data)
        if any(isinstance(event, events.RunFinished) for event in received):
            self._has_last_event = True

        if answer["status"] is None:
            self._step = self._actor.step.remote(self.should_stop)
        elif self._has_last_event:
            self._end(loss=None)
        else:
            loss = f"cardlane ended there with status {answer['status']}. {self._stderr.decode(errors='replace')}"
            self._end(loss.strip(". \n"))
        return received

    def _fetch_answer(self) -> Any:
        """Return the answer to the actor's last step, or None if there is none yet or the actor is lost."""
        import ray

        ready, _ = ray.wait([self._step], timeout=0)
        if not ready:
            # One that Ray hasn't found room for has nothing to wind down.
            if self.should_stop and not self._has_answered:
                self._end(loss=None)
            return None
        try:
            return ray.get(self._step)
        except ray.exceptions.RayTaskError as error:
            self.host_is_gone = True
            self._end(f"cardlane can't run there ({error.cause}). Every host needs it at the same path as this one")
        except ray.exceptions.RayError as error:
            self.host_is_gone = not any(node["Alive"] and node["NodeID"] == self.node.id for node in ray.nodes())
            self._end(f"Ray reports {type(error).__name__}")
        return None

    def _parse_events(self, data: bytes) -> list[events.Event]:
        *lines, self._partial_line = (self._partial_line + data).split(b"\n")
        parsed = [events.from_line(line) for line in lines]
        return [event for event in parsed if event is not None]

    def _write_piece(self, file: Path, offset: int, data: bytes) -> None:
        file.parent.mkdir(parents=True, exist_ok=True)
        if offset == 0:
            file.write_bytes(data)
        else:
            with open(file, "ab") as stream:
                stream.write(data)

    def _end(self, loss: str | None) -> None:
        import ray

        self.has_ended = True
        self.loss = loss
        ray.kill(self._actor)
