"""Run one command beneath a real supervisor. The test plays the runner."""

import contextlib
import dataclasses
import json
import socket
import subprocess
import sys

from cardlane.paths import PACKAGE_FOLDER

# The supervisor, with less patience for a process that ignores SIGTERM.
IMPATIENT = """
import socket, sys
sys.path.insert(0, sys.argv[1])
from cardlane.processes import supervisor, tree
tree.POLITE_SECONDS = supervisor.LINGER_SECONDS = supervisor.TEARDOWN_SECONDS = 0.1
supervisor.main(socket.socket(fileno=int(sys.argv[2])))
"""


@contextlib.contextmanager
def supervised(spec):
    """Start the command, and give the channel to its supervisor. The block's end waits for the supervisor."""
    channel, supervisors_end = socket.socketpair()
    with supervisors_end:
        command = [sys.executable, "-c", IMPATIENT, str(PACKAGE_FOLDER.parent), str(supervisors_end.fileno())]
        supervisor = subprocess.Popen(command, pass_fds=[supervisors_end.fileno()])
    with supervisor, channel:
        channel.sendall(json.dumps(dataclasses.asdict(spec)).encode() + b"\n")
        yield channel


def read_result(channel):
    with channel.makefile("rb") as stream:
        return json.loads(stream.readline())


def supervise(spec):
    """Run the command to its end, and return the supervisor's result."""
    with supervised(spec) as channel:
        return read_result(channel)
