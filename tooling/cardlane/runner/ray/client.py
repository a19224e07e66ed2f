"""Everything that speaks to Ray: its hosts, and an errand on one of them."""

import contextlib
import logging
import os
import pickle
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


@dataclass(eq=False)
class Node:
    id: str
    name: str
    npus: int
    cards: tuple[int, ...] = ()
    set_aside: set[int] = field(default_factory=set)


@contextlib.contextmanager
def connected(address: str) -> Iterator[list[Node]]:
    """The cluster's hosts that have NPUs."""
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
        found = [node for node in ray.nodes() if node["Alive"] and node["Resources"].get(RESOURCE, 0) >= 1]
        if not found:
            cure = f"""Start its hosts with `ray start --resources='{{"{RESOURCE}": 8}}'`."""
            raise HostError(f"No host of the Ray cluster at {address} has the resource {RESOURCE}.", cure)
        names = Counter(node["NodeManagerHostname"] for node in found)
        yield [
            Node(node["NodeID"], name + f"-{node['NodeID'][:6]}" * (names[name] > 1), int(node["Resources"][RESOURCE]))
            for node in found
            for name in [node["NodeManagerHostname"]]
        ]
    finally:
        ray.shutdown()


class RemoteTaskHandle:
    """One errand under way. Its logs land in the run's folder."""

    def __init__(self, node: Node, task: RemoteTask, npus: int, folder: Path) -> None:
        import ray
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        self.node, self.npus, self.folder = node, npus, folder
        self.should_stop = self.has_ended = False
        # Set where the errand ended without a last event: why, and whether its host is gone.
        self.loss: str | None = None
        self.host_is_gone = False
        self._has_answered = self._has_finished = False
        self._partial_line = self._stderr = b""
        options = {"num_cpus": 0, "resources": {RESOURCE: npus}, "runtime_env": ACTOR_SETTINGS}
        actor_class = ray.remote(actor.HostActor).options(
            scheduling_strategy=NodeAffinitySchedulingStrategy(node.id, soft=False), **options
        )
        defaults = {name: value for name, value in os.environ.items() if not name.startswith(HOST_VARIABLES)}
        command = module_command(sys.executable, "cardlane.runner.ray.remote_task")
        self._actor = actor_class.remote(command, defaults, pickle.dumps(task))
        self._step = self._actor.step.remote(False)

    def poll(self) -> list[events.Event]:
        import ray

        if not ray.wait([self._step], timeout=0)[0]:
            # One that Ray hasn't found room for has nothing to wind down.
            if self.should_stop and not self._has_answered:
                self._end(None)
            return []
        try:
            answer = ray.get(self._step)
        except ray.exceptions.RayTaskError as error:
            self.host_is_gone = True
            self._end(f"cardlane can't run there ({error.cause}). Every host needs it at the same path as this one")
            return []
        except ray.exceptions.RayError as error:
            self.host_is_gone = not any(node["Alive"] and node["NodeID"] == self.node.id for node in ray.nodes())
            self._end(f"Ray reports {type(error).__name__}")
            return []
        self._has_answered = True
        received = [event for piece in answer["pieces"] for event in self._receive(*piece)]
        self._has_finished |= any(isinstance(event, events.RunFinished) for event in received)
        if answer["status"] is None:
            self._step = self._actor.step.remote(self.should_stop)
        else:
            died = f"cardlane ended there with status {answer['status']}. {self._stderr.decode(errors='replace')}"
            self._end(None if self._has_finished else died.strip(". \n"))
        return received

    def _receive(self, name: str, offset: int, data: bytes) -> list[Any]:
        if name == RELAY_FILE:
            *lines, self._partial_line = (self._partial_line + data).split(b"\n")
            return list(filter(None, map(events.from_line, lines)))
        if name == "stderr":
            self._stderr = (self._stderr + data)[-STDERR_BYTES:]
        else:
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            with open(self.folder / name, "ab" if offset else "wb") as file:
                file.write(data)
        return []

    def _end(self, loss: str | None) -> None:
        import ray

        self.has_ended, self.loss = True, loss
        ray.kill(self._actor)
