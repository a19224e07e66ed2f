"""The runner's side of its supervisors: start them, stop them, and get their answers."""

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
from cardlane.processes.supervisor import CommandResult, CommandSpec, run_cleanup_command
from cardlane.processes.tree import end_descendants
from cardlane.processes.warm_servers import WarmServers, WarmStart

SUPERVISOR = "cardlane.processes.supervisor"


class SupervisedProcess:
    def __init__(self, order: CommandSpec, family: "Supervisors", warm_start: WarmStart | None) -> None:
        self.order, self._family = order, family
        self._is_stopped = False
        self.channel, theirs = socket.socketpair()
        self._popen: subprocess.Popen[bytes] | None = None
        with theirs:
            pid = None
            if warm_start:
                pid = _start_warm(order, theirs.fileno(), warm_start)
            if pid is None:
                self._popen = _start_cold(order, theirs.fileno())
                pid = self._popen.pid
        self.process = psutil.Process(pid)
        self._send(json.dumps(dataclasses.asdict(order)).encode() + b"\n")

    def stop(self, signal_number: int = signal.SIGINT) -> None:
        if not self._is_stopped:
            self._is_stopped = True
            self._send(bytes([signal_number]))

    def answer(self) -> CommandResult | None:
        """None as long as any process of the command is left."""
        if not select.select([self.channel], [], [], 0)[0]:
            return None
        returncode = self._wait()
        self._family.running.remove(self)
        with self.channel, self.channel.makefile("rb") as stream:
            if returncode == 0:
                return CommandResult(**json.loads(stream.readline()))
        self._family.end_orphans()
        run_cleanup_command(self.order)
        return CommandResult("lost", error=f"lost its supervisor, which {describe_exit(returncode)}")

    def _wait(self) -> int:
        if self._popen:
            return self._popen.wait()
        return os.waitstatus_to_exitcode(os.waitpid(self.process.pid, 0)[1])

    def _send(self, data: bytes) -> None:
        with contextlib.suppress(ConnectionError):
            self.channel.sendall(data)


def _start_cold(order: CommandSpec, channel: int) -> subprocess.Popen[bytes]:
    streams = subprocess.DEVNULL if order.log else None
    return subprocess.Popen(
        [*module_command(sys.executable, SUPERVISOR), str(channel)],
        stdin=streams,
        stdout=streams,
        pass_fds=(channel, *order.descriptors, *order.inherited),
        # A terminal belongs to one session, so there the supervisor only leaves our process group.
        start_new_session=order.group is None,
        preexec_fn=None if order.group is None else os.setpgrp,
    )


def _start_warm(order: CommandSpec, channel: int, warm_start: WarmStart) -> int | None:
    """The supervisor is the warm one, and not only pytest, so that the job's processes stay beneath it."""
    with open(os.devnull, "r+b") as nowhere:
        descriptors = {0: nowhere.fileno(), 1: nowhere.fileno(), 2: 2}
        descriptors |= {number: number for number in (channel, *order.descriptors, *order.inherited)}
        return warm_start.start_module(SUPERVISOR, [str(channel)], descriptors)


class Supervisors:
    def __init__(self, warm_servers: WarmServers | None = None) -> None:
        adopt_orphans()
        self.running: list[SupervisedProcess] = []
        self._strangers = psutil.Process().children()
        self._warm_servers = warm_servers

    def start(self, order: CommandSpec, warm_start: WarmStart | None = None) -> SupervisedProcess:
        supervised = SupervisedProcess(order, self, warm_start)
        self.running.append(supervised)
        return supervised

    def wait(self, seconds: float) -> None:
        """Until one has an answer, at the longest."""
        select.select([supervised.channel for supervised in self.running], [], [], seconds)

    def end_orphans(self) -> None:
        """What a killed supervisor had below it has become ours."""
        spared = [*self._strangers, *(supervised.process for supervised in self.running)]
        if self._warm_servers:
            spared += self._warm_servers.processes()
        end_descendants(spared)


def describe_result(answer: CommandResult, order: CommandSpec) -> str:
    """Completes a sentence that begins with the command's name."""
    if answer.how == "timed-out":
        return f"timed out after {order.timeout:g} s"
    if answer.how == "stopped":
        return "was stopped by a signal"
    return answer.error if answer.returncode is None else describe_exit(answer.returncode)


def describe_exit(returncode: int) -> str:
    if returncode >= 0:
        return f"exited with status {returncode}"
    names = {member.value: member.name for member in signal.Signals}
    return f"was killed by {names.get(-returncode, f'signal {-returncode}')}"
