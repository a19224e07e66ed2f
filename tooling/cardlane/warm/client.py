"""Ask a warm server for a new process."""

import os
import re
import shlex
import socket
import sys
import threading
from collections.abc import Sequence
from pathlib import Path

from cardlane.prctl import adopting_orphans
from cardlane.warm.request import MOST_DESCRIPTORS, Request, receive, send

DEBUG_VARIABLE = "CARDLANE_WARM_DEBUG"


class Client:
    """One end of the channel to a server, which must be a descendant of this process."""

    def __init__(self, channel: socket.socket) -> None:
        self._channel = channel
        self._lock = threading.Lock()

    def start(self, request: Request, descriptors: Sequence[int]) -> int | None:
        """Return the id of a new child of this process, or None if the caller has to start it in the usual way."""
        if len(descriptors) > MOST_DESCRIPTORS:
            return None
        # The server forks twice and lets the process in between exit, so the new one is an orphan for us to adopt.
        with self._lock, adopting_orphans():
            try:
                send(self._channel, request, descriptors)
                answer, _ = receive(self._channel)
            except OSError:
                self.close()
                return None
            except BaseException:
                # An answer may be on its way, and the next request would take it for its own.
                self.close()
                raise
        if isinstance(answer, int):
            return answer
        if os.environ.get(DEBUG_VARIABLE):
            print(f"cardlane: {shlex.join(request.command):.100} starts cold: {answer}.", file=sys.stderr)
        return None

    def close(self) -> None:
        """Let the server end."""
        self._channel.close()


def current_umask() -> int:
    """Read the umask. `os.umask` can only do that by changing it, which other threads would feel."""
    [octal] = re.findall(rb"^Umask:\s*(\d+)", Path("/proc/self/status").read_bytes(), re.MULTILINE)
    return int(octal, 8)
