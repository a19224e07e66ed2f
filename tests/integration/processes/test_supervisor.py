"""The supervisor by itself. The test plays the runner, at the other end of the socket."""

import json
import signal
import socket
import subprocess
import sys

import pytest

from cardlane.paths import module_command
from support.workspace import eventually, is_alive

# It handles the stack signal as a job's Python does, and notes which signal has stopped it.
WAITING = """
    import faulthandler, os, pathlib, signal, sys, time

    def note_signal(number, frame):
        pathlib.Path("signal").write_text(signal.Signals(number).name)
        sys.exit()

    def wait_for_ever():
        print(os.getpid(), flush=True)
        time.sleep(600)

    faulthandler.register(signal.SIGRTMIN + 9, open("stacks", "a"))
    signal.signal(signal.SIGINT, note_signal)
    signal.signal(signal.SIGTERM, note_signal)
    wait_for_ever()
"""


@pytest.fixture
def supervise(space):
    """Return a function that has a supervisor run the waiting script, and returns the supervisor and its channel."""
    script = space.write("waiting.py", WAITING)
    log = space.write("log", "")
    channel, supervisors_end = socket.socketpair()
    with supervisors_end:
        command = [*module_command(sys.executable, "cardlane.processes.supervisor"), str(supervisors_end.fileno())]
        supervisor = subprocess.Popen(command, pass_fds=[supervisors_end.fileno()])

    def start(**more):
        spec = {"command": [sys.executable, "-S", str(script)], "env": {"RANK": "3"}, "cwd": str(space.root), **more}
        channel.sendall(json.dumps({**spec, "log": str(log)}).encode() + b"\n")
        eventually(log.read_text)
        return supervisor, channel

    yield start
    channel.close()
    supervisor.wait()


def test_a_byte_is_the_signal_to_stop_the_command_with(space, supervise):
    _, channel = supervise()
    channel.sendall(bytes([signal.SIGTERM]))
    assert json.loads(channel.recv(1000))["how"] == "stopped"
    assert space.read("signal") == "SIGTERM"


def test_it_cleans_up_after_a_runner_that_has_died(space, supervise):
    scratch = space.write("scratch/file", "").parent
    supervisor, channel = supervise(scratch=str(scratch), cleanup_command=["touch", str(space.root / "cleaned")])
    channel.close()
    assert supervisor.wait() == 0
    assert space.read("signal") == "SIGINT"
    assert not is_alive(space.read("log"))
    assert (space.root / "cleaned").exists()
    assert not scratch.exists()


def test_a_command_that_times_out_says_where_it_stands(space, supervise):
    _, channel = supervise(timeout=1, stacks=str(space.root / "stacks"))
    assert json.loads(channel.recv(1000))["how"] == "timed-out"
    assert f"Process {space.read('log').strip()}, rank 3: " in space.read("stacks")
    assert "in wait_for_ever" in space.read("stacks")
