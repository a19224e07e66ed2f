"""Give the terminal to the debuggers in one job's processes. `cardlane.agent.debugger` is the other side.

While the user debugs, the run's loop stands still. So no other job prints or starts, and those that are running go on
beneath their supervisors.
"""

import contextlib
import os
import select
import signal
import socket
import struct
import time
from dataclasses import dataclass
from pathlib import Path

import psutil

from cardlane import events
from cardlane.agent import debugger_protocol as protocol
from cardlane.processes.pseudo_terminal import PseudoTerminal
from cardlane.processes.supervisor import POLL_SECONDS
from cardlane.runner.context import ActiveRun
from cardlane.runner.log_reader import LiveOutput

# If a step takes longer, it may be waiting for another rank. So a process that waits at a prompt gets the terminal.
STEP_SECONDS = 2
GREETING_SECONDS = 10
RANK_BYTES = 32
# C's `struct ucred`: the ids of a process, its user and its group.
PEER_CREDENTIALS = struct.Struct("iII")


@dataclass(frozen=True)
class Prompt:
    """A process that waits for the terminal."""

    process: psutil.Process
    rank: str
    connection: socket.socket


class JobDebugger:
    """Listens for the debuggers of one try of a job, and lets them take turns on the terminal."""

    def __init__(self, job_folder: Path, job: int, output: LiveOutput, run: ActiveRun) -> None:
        # Whether the user has left a debugger with `quit` or Ctrl-D.
        self.has_quit = False
        self._job = job
        self._output = output
        self._run = run
        self._waiting: list[Prompt] = []
        self._is_closed = False
        # It is kept until the job ends, and with it the keys that were typed ahead.
        self._terminal: PseudoTerminal | None = None
        self._listener = protocol.make_socket()
        with protocol.socket_address(str(job_folder)) as address:
            self._listener.bind(address)
        self._listener.listen(socket.SOMAXCONN)

    def has_waiting_prompt(self) -> bool:
        """Tell whether a process of the job waits for the terminal."""
        while not self._is_closed and _is_readable(self._listener):
            self._accept()
        # A process sends nothing more while it waits, so a readable connection is one whose process has ended.
        for prompt in list(self._waiting):
            if _is_readable(prompt.connection):
                self._waiting.remove(prompt)
                prompt.connection.close()
        return bool(self._waiting)

    def serve(self) -> None:
        """Serve prompts until the job runs freely again. A signal to the run raises `Interrupted`."""
        if self._terminal is None:
            self._terminal = PseudoTerminal()
        self._run.emit(events.DebuggerOpened())
        try:
            with self._output.shown(), self._terminal.taking_the_keys():
                self._serve_prompts(self._terminal)
        finally:
            self._run.emit(events.DebuggerClosed())

    def close(self) -> None:
        """Turn all processes away. A debugger that has no terminal quits."""
        self._is_closed = True
        self._listener.close()
        for prompt in self._waiting:
            prompt.connection.close()
        self._waiting.clear()
        if self._terminal:
            self._terminal.close()
            self._terminal = None

    def _accept(self) -> None:
        connection, _ = self._listener.accept()
        credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, PEER_CREDENTIALS.size)
        pid, _, _ = PEER_CREDENTIALS.unpack(credentials)
        try:
            connection.settimeout(GREETING_SECONDS)
            rank = os.fsdecode(connection.recv(RANK_BYTES)).strip()
            self._waiting.append(Prompt(psutil.Process(pid), rank, connection))
        except (OSError, psutil.NoSuchProcess):
            connection.close()

    def _serve_prompts(self, terminal: PseudoTerminal) -> None:
        last_process = None
        while self.has_waiting_prompt():
            prompt = self._find_prompt_of(last_process) or self._waiting[0]
            self._waiting.remove(prompt)
            self._output.relay()
            if prompt.process != last_process:
                terminal.reset()
                self._announce(prompt)
            last_process = prompt.process
            next_step = self._serve_prompt(prompt, terminal)
            if next_step == protocol.QUIT:
                self.has_quit = True
            elif next_step == protocol.STEP:
                self._follow_step(prompt.process, terminal)

    def _serve_prompt(self, prompt: Prompt, terminal: PseudoTerminal) -> bytes:
        """Lend the terminal for one prompt. Return what the process does next, which is empty if it has ended."""
        with prompt.connection as connection, contextlib.suppress(ConnectionError):
            socket.send_fds(connection, [protocol.YOUR_TURN], [terminal.device])
            while not _is_readable(connection):
                self._pass_keys_on(terminal, prompt.process, connection)
            terminal.show_rest()
            return connection.recv(1)
        return b""

    def _follow_step(self, process: psutil.Process, terminal: PseudoTerminal) -> None:
        """Show the job's output until the process has ended or prompts again, or another one should have its turn."""
        others_turn = time.monotonic() + STEP_SECONDS
        while _is_alive(process):
            if self.has_waiting_prompt() and (self._find_prompt_of(process) or time.monotonic() > others_turn):
                return
            self._output.relay()
            self._pass_keys_on(terminal, process, self._listener)

    def _pass_keys_on(self, terminal: PseudoTerminal, process: psutil.Process, waker: socket.socket) -> None:
        """Copy keys and output for a moment. Ctrl-C is for the process, and Ctrl-\\ or a hang-up ends the run."""
        signal_number = terminal.copy(POLL_SECONDS, waker)
        if signal_number == signal.SIGINT:
            with contextlib.suppress(psutil.Error):
                process.send_signal(signal_number)
        elif signal_number:
            self._run.interrupts.note(signal_number)
        self._run.interrupts.check()

    def _find_prompt_of(self, process: psutil.Process | None) -> Prompt | None:
        return next((prompt for prompt in self._waiting if prompt.process == process), None)

    def _announce(self, prompt: Prompt) -> None:
        plan = self._run.result.all_jobs[self._job].plan
        name = f"process {prompt.process.pid}"
        if prompt.rank:
            name = f"rank {prompt.rank} ({name})"
        self._run.emit(events.Notice(f"Debugging {name} of {plan.title} [{plan.lane}]. The job has no timeout."))


def _is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def _is_readable(connection: socket.socket) -> bool:
    poller = select.poll()
    poller.register(connection, select.POLLIN)
    return bool(poller.poll(0))
