"""The run's warm servers, from which the virtual backend's jobs start. `cardlane.warm` says how they work."""

import os
import socket
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import psutil

from cardlane import events
from cardlane.warm.client import Client, current_umask
from cardlane.warm.request import Request, receive

# The stand-in and the suites read the chip at each use, so lanes of both chips share a server.
NOT_READ_AT_IMPORT = ("CARDLANE_VIRTUAL_CHIP", "CARDLANE_CHIP")


class WarmTarget(Protocol):
    """What a server needs to know about the processes of a lane. The runner's `JobEnvironment` is one."""

    @property
    def python(self) -> str:
        """The target Python."""

    @property
    def job_env(self) -> Mapping[str, str]:
        """The variables of the lane's jobs, before any lease."""

    @property
    def pythonpath_folder(self) -> Path:
        """The folder from which the target Python imports cardlane."""


@dataclass(frozen=True)
class WarmStart:
    """How one job's supervisor is started from a server."""

    client: Client
    target: WarmTarget
    later_import_folders: Sequence[str]

    def start_module(self, module: str, arguments: Sequence[str], descriptors: Mapping[int, int]) -> int | None:
        """Start a module of cardlane's in a new session. Return None if this job has to start in the usual way."""
        request = Request(
            command=[self.target.python, "-m", module, *arguments],
            env=dict(self.target.job_env),
            cwd=str(self.target.pythonpath_folder),
            descriptors=list(descriptors),
            session_and_group=None,
            umask=current_umask(),
            later_import_folders=self.later_import_folders,
        )
        return self.client.start(request, list(descriptors.values()))


class WarmServers:
    """One server for each Python and set of variables that the run's lanes have."""

    def __init__(self, root: Path, scratch: Path, emit: events.Emit) -> None:
        self._root = root
        self._log = scratch / "warm-server.log"
        self._emit = emit
        self._clients: dict[object, Client | None] = {}
        self._processes: list[subprocess.Popen[bytes]] = []

    def start(self, target: WarmTarget) -> None:
        """Start a server for this target, unless it has one, and wait until its imports are done."""
        if _key_of(target) in self._clients:
            return
        self._clients[_key_of(target)] = None
        ours, theirs = socket.socketpair()
        with theirs, open(self._log, "wb") as log:
            server = subprocess.Popen(
                [target.python, "-m", "cardlane.warm.server", str(theirs.fileno())],
                env=target.job_env,
                cwd=target.pythonpath_folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        self._processes.append(server)
        try:
            can_serve, _ = receive(ours)
        except ConnectionError:
            can_serve = False
            cause = self._log.read_text(errors="replace").strip().rpartition("\n")[2]
            warning = f"Warning: the warm start failed, so each process imports the libraries itself. {cause}"
            self._emit(events.Notice(warning))
        if can_serve:
            self._clients[_key_of(target)] = Client(ours)
        else:
            ours.close()

    def for_job(self, target: WarmTarget, test_file: str) -> WarmStart | None:
        """Return how to start a job from the target's server, or None if the target has no server."""
        client = self._clients.get(_key_of(target))
        if client is None:
            return None
        return WarmStart(client, target, likely_import_folders(self._root, test_file))

    def processes(self) -> list[psutil.Process]:
        """Return the servers that are running."""
        return [psutil.Process(server.pid) for server in self._processes if server.poll() is None]

    def close(self) -> None:
        for client in filter(None, self._clients.values()):
            client.close()
        for server in self._processes:
            # One that is still importing wouldn't see its channel end.
            server.kill()
            server.wait()


def likely_import_folders(root: Path, test_file: str) -> list[str]:
    """Return the folders that pytest or a conftest is likely to put on `sys.path`, such as `src` or the test's own."""
    folders = [root / parent for parent in Path(test_file).parents]
    folders += [entry for entry in root.iterdir() if entry.is_dir()]
    return [str(folder) for folder in folders if not os.path.exists(folder / "__init__.py")]


def _key_of(target: WarmTarget) -> object:
    """Return a value that is equal for the targets that can share a server."""
    variables = frozenset((name, value) for name, value in target.job_env.items() if name not in NOT_READ_AT_IMPORT)
    return target.python, variables
