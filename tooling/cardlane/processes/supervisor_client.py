"""The runner's side of its supervisors: start them, stop them, and get their results."""

import contextlib
import dataclasses
import json
import os
import select
import signal
import socket
import subprocess
import sys

import psutil

from cardlane.paths import module_command
from cardlane.prctl import adopt_orphans
from cardlane.processes.supervisor import CommandResult, CommandSpec, clean_up
from cardlane.processes.tree import end_descendants
from cardlane.processes.warm_servers import WarmServers, WarmStart

SUPERVISOR = "cardlane.processes.supervisor"


class SupervisedProcess:
    """One command that runs beneath a supervisor."""

    def __init__(self, spec: CommandSpec, supervisors: "Supervisors", warm_start: WarmStart | None) -> None:
        self.order = spec
        self._supervisors = supervisors
        self._is_stopped = False
        self.channel, supervisors_end = socket.socketpair()
        self._popen: subprocess.Popen[bytes] | None = None
        with supervisors_end:
            pid = None
            if warm_start:
                pid = _start_warm(spec, supervisors_end.fileno(), warm_start)
            if pid is None:
                self._popen = _start_cold(spec, supervisors_end.fileno())
                pid = self._popen.pid
        self.process = psutil.Process(pid)
        self._send(json.dumps(dataclasses.asdict(spec)).encode() + b"\n")

    def stop(self, signal_number: int = signal.SIGINT) -> None:
        """Have the supervisor stop the command. Only the first call counts."""
        if not self._is_stopped:
            self._is_stopped = True
            self._send(bytes([signal_number]))

    def answer(self) -> CommandResult | None:
        """Return how the command ended, or None as long as any process of the command is left."""
        readable, _, _ = select.select([self.channel], [], [], 0)
        if not readable:
            return None
        returncode = self._wait()
        self._supervisors.running.remove(self)
        with self.channel, self.channel.makefile("rb") as stream:
            if returncode == 0:
                return CommandResult(**json.loads(stream.readline()))
        self._supervisors.end_orphans()
        clean_up(self.order)
        return CommandResult("lost", error=f"lost its supervisor, which {describe_exit(returncode)}")

    def _wait(self) -> int:
        if self._popen:
            return self._popen.wait()
        _, status = os.waitpid(self.process.pid, 0)
        return os.waitstatus_to_exitcode(status)

    def _send(self, data: bytes) -> None:
        with contextlib.suppress(ConnectionError):
            self.channel.sendall(data)


def _start_cold(spec: CommandSpec, channel: int) -> subprocess.Popen[bytes]:
    streams = None
    if spec.log:
        streams = subprocess.DEVNULL
    # A terminal belongs to one session, so there the supervisor only leaves our process group.
    leave_group = None
    if spec.group is not None:
        leave_group = os.setpgrp
    return subprocess.Popen(
        [*module_command(sys.executable, SUPERVISOR), str(channel)],
        stdin=streams,
        stdout=streams,
        pass_fds=(channel, *spec.descriptors, *spec.inherited),
        start_new_session=spec.group is None,
        preexec_fn=leave_group,
    )


def _start_warm(spec: CommandSpec, channel: int, warm_start: WarmStart) -> int | None:
    """Fork the supervisor itself from the warm server, so that the job's processes stay beneath the supervisor."""
    with open(os.devnull, "r+b") as nowhere:
        descriptors = {0: nowhere.fileno(), 1: nowhere.fileno(), 2: 2}
        for number in (channel, *spec.descriptors, *spec.inherited):
            descriptors[number] = number
        return warm_start.start_module(SUPERVISOR, [str(channel)], descriptors)


class Supervisors:
    """All supervisors of one run."""

    def __init__(self, warm_servers: WarmServers | None = None) -> None:
        adopt_orphans()
        self.running: list[SupervisedProcess] = []
        # The children that this process had before the run aren't the run's to end.
        self._earlier_children = psutil.Process().children()
        self._warm_servers = warm_servers

    def start(self, spec: CommandSpec, warm_start: WarmStart | None = None) -> SupervisedProcess:
        supervised = SupervisedProcess(spec, self, warm_start)
        self.running.append(supervised)
        return supervised

    def wait(self, seconds: float) -> None:
        """Wait until a supervisor has a result, or the time is up."""
        select.select([supervised.channel for supervised in self.running], [], [], seconds)

    def end_orphans(self) -> None:
        """End the processes that were beneath a killed supervisor. They have become children of this process."""
        spared = [*self._earlier_children, *(supervised.process for supervised in self.running)]
        if self._warm_servers:
            spared += self._warm_servers.processes()
        end_descendants(spared)


def describe_result(result: CommandResult, spec: CommandSpec) -> str:
    """Say how a command ended, as the end of a sentence that begins with the command's name."""
    if result.how == "timed-out":
        return f"timed out after {spec.timeout:g} s"
    if result.how == "stopped":
        return "was stopped by a signal"
    if result.returncode is None:
        return result.error
    return describe_exit(result.returncode)


def describe_exit(returncode: int) -> str:
    """Say what a return code means, as the end of a sentence that begins with the process's name."""
    if returncode >= 0:
        return f"exited with status {returncode}"
    try:
        name = signal.Signals(-returncode).name
    except ValueError:
        name = f"signal {-returncode}"
    return f"was killed by {name}"
