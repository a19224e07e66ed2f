"""Lend the user's terminal to a process of a job, through a pseudo-terminal.

A job is in a session of its own, so it can't have the real terminal. There Ctrl-C would also reach the runner and nox,
and would end the run. So the real terminal passes every key on as a byte, and the runner copies the bytes.
"""

import contextlib
import fcntl
import os
import pickle
import select
import signal
import socket
import subprocess
import sys
import termios
import tty
from collections.abc import Iterator
from pathlib import Path
from typing import Any

STDIN = 0
STDOUT = 1
CHUNK_BYTES = 1 << 12
# The size of C's `struct winsize`.
WINDOW_SIZE_BYTES = 8
GUARD_SCRIPT = Path(__file__).with_name("terminal_guard.py")
SIGNAL_BY_KEY = {termios.VINTR: signal.SIGINT, termios.VQUIT: signal.SIGQUIT}


class PseudoTerminal:
    """A pseudo-terminal with the modes and the size of the real one. `device` is the end that a process gets."""

    def __init__(self) -> None:
        self._modes = termios.tcgetattr(STDIN)
        self._master, self.device = os.openpty()
        os.set_blocking(self._master, False)
        self.reset()

    def reset(self) -> None:
        """Give it the modes that the real terminal had. A process may have died while it had changed them."""
        modes = list(self._modes)
        # The real terminal still turns a line feed into the start of a new line.
        modes[tty.OFLAG] &= ~termios.OPOST
        termios.tcsetattr(self.device, termios.TCSANOW, modes)

    def close(self) -> None:
        os.close(self._master)
        os.close(self.device)

    @contextlib.contextmanager
    def taking_the_keys(self) -> Iterator[None]:
        """Have the real terminal pass on each key as it is, and restore its modes after the block."""
        modes = list(self._modes)
        modes[tty.IFLAG] &= ~(termios.ICRNL | termios.INLCR | termios.IGNCR | termios.IXON)
        modes[tty.LFLAG] &= ~(termios.ECHO | termios.ICANON | termios.ISIG | termios.IEXTEN)
        modes[tty.CC] = list(modes[tty.CC])
        modes[tty.CC][termios.VMIN] = 1
        modes[tty.CC][termios.VTIME] = 0
        command = [sys.executable, "-I", "-S", str(GUARD_SCRIPT)]
        with subprocess.Popen(command, stdin=subprocess.PIPE, bufsize=0, start_new_session=True) as guard:
            assert guard.stdin
            guard.stdin.write(pickle.dumps(self._modes))
            try:
                _set_real_modes(modes)
                yield
            finally:
                _set_real_modes(self._modes)

    def copy(self, seconds: float, waker: socket.socket) -> signal.Signals | None:
        """Wait for keys or output, or until `waker` is readable, and copy what has come.

        Return the signal that a key stands for, or SIGHUP if the real terminal is gone. The kernel sends none itself,
        because the pseudo-terminal belongs to no session.
        """
        readable, _, _ = select.select([STDIN, self._master, waker.fileno()], [], [], seconds)
        try:
            window_size = fcntl.ioctl(STDOUT, termios.TIOCGWINSZ, bytes(WINDOW_SIZE_BYTES))
            fcntl.ioctl(self._master, termios.TIOCSWINSZ, window_size)
            self._copy_output()
            if STDIN in readable:
                return self._copy_keys()
        except OSError:
            return signal.SIGHUP
        return None

    def show_rest(self) -> None:
        """Copy the output that is still waiting."""
        with contextlib.suppress(OSError):
            while self._copy_output():
                pass

    def _copy_output(self) -> bool:
        try:
            output = os.read(self._master, CHUNK_BYTES)
        except BlockingIOError:
            return False
        while output:
            output = output[os.write(STDOUT, output) :]
        return True

    def _copy_keys(self) -> signal.Signals | None:
        keys = os.read(STDIN, CHUNK_BYTES)
        if not keys:
            return signal.SIGHUP
        # If nothing reads them, the buffer fills, and further keys are dropped.
        with contextlib.suppress(BlockingIOError):
            os.write(self._master, keys)
        modes = termios.tcgetattr(self.device)
        for key, signal_number in SIGNAL_BY_KEY.items():
            if modes[tty.LFLAG] & termios.ISIG and modes[tty.CC][key] in keys:
                return signal_number
        return None


def _set_real_modes(modes: list[Any]) -> None:
    # A terminal that is gone shows as SIGHUP in `copy`.
    with contextlib.suppress(termios.error):
        termios.tcsetattr(STDIN, termios.TCSANOW, modes)
