"""A command's end removes the shared memory that it has made, and no other."""

import ctypes
import mmap
import os
import signal
import sys
import textwrap
import uuid
from pathlib import Path

import psutil
import pytest

from cardlane.processes.segments import IPC_RMID, list_system_v
from cardlane.processes.supervisor import CommandSpec
from support.supervising import read_result, supervised
from support.workspace import eventually, finish

SHM = Path("/dev/shm")
LIBC = ctypes.CDLL(None)

START = """
import ctypes, mmap, os, pathlib, signal, sys, time
from multiprocessing import resource_tracker
from multiprocessing.shared_memory import SharedMemory

# Python's tracker would remove each segment that the script has opened, if it outlived the script for a moment.
resource_tracker.register = lambda name, kind: None

NAME = os.environ["NAME"]
LIBC = ctypes.CDLL(None)
signal.signal(signal.SIGTERM, signal.SIG_IGN)
signal.signal(signal.SIGINT, signal.SIG_IGN)

def wait_for(path):
    while not os.path.exists(path):
        time.sleep(0.001)

def tell(name, text=""):
    pathlib.Path("next").write_text(str(text))
    os.rename("next", name)
"""
MAKES_EVERY_KIND = """
memory = SharedMemory(f"{NAME}-python", create=True, size=1)
descriptor = os.open(f"/dev/shm/{NAME}-mapped", os.O_RDWR | os.O_CREAT)
os.ftruncate(descriptor, 1)
mapped = mmap.mmap(descriptor, 1)
LIBC.sem_open(f"/{NAME}".encode(), os.O_CREAT, 0o600, 1)
pathlib.Path(f"/dev/shm/torch_{os.getpid()}_1_0").touch()
tell("made", f"{os.getpid()} {LIBC.shmget(0, 1, 0o600)}")
time.sleep(600)
"""


@pytest.fixture
def name():
    """A part of the name of each file that the test makes in /dev/shm."""
    name = f"cardlane-test-{uuid.uuid4().hex}"
    yield name
    for path in SHM.glob(f"*{name}*"):
        path.unlink()


def files_of(name):
    return sorted(path.name.replace(name, "NAME") for path in SHM.glob(f"*{name}*"))


def script_spec(space, name, code):
    """Describe a script that ignores signals. It runs without cardlane's `sitecustomize`, as any other program does."""
    script = space.write("script.py", START + textwrap.dedent(code))
    scratch = space.write("scratch/file", "").parent
    return CommandSpec([sys.executable, str(script)], {"NAME": name}, str(space.root), os.devnull, scratch=str(scratch))


def wait_until_listed(space, count):
    listed = space.root / "scratch/segments"
    eventually(lambda: listed.exists() and listed.read_bytes().count(b"\0") >= count)


def stop(channel):
    channel.sendall(bytes([signal.SIGINT]))
    assert read_result(channel)["how"] == "stopped"


@pytest.mark.parametrize("runner_dies", [False, True])
def test_every_kind_is_removed(space, name, runner_dies):
    with supervised(script_spec(space, name, MAKES_EVERY_KIND)) as channel:
        eventually((space.root / "made").exists)
        wait_until_listed(space, 5)
        pid, segment_id = map(int, space.read("made").split())
        assert files_of(name) == ["NAME-mapped", "NAME-python", "sem.NAME"]
        assert segment_id in list_system_v()
        if not runner_dies:
            stop(channel)
    assert files_of(name) == []
    assert not (SHM / f"torch_{pid}_1_0").exists()
    assert segment_id not in list_system_v()


def test_what_others_have_made_stays_though_the_command_has_used_it(space, name):
    code = """
        tell("started")
        wait_for("id")
        memory = SharedMemory(f"{NAME}-closed")
        LIBC.sem_open(f"/{NAME}".encode(), 0)
        LIBC.shmat(int(open("id").read()), None, 0)
        own = SharedMemory(f"{NAME}-own", create=True, size=1)
        time.sleep(600)
    """
    torch_file = SHM / f"torch_{os.getpid()}_1_0"
    with supervised(script_spec(space, name, code)) as channel:
        eventually((space.root / "started").exists)
        (SHM / f"{name}-closed").write_bytes(b"x")
        torch_file.touch()
        LIBC.sem_open.restype = ctypes.c_void_p
        LIBC.sem_close(ctypes.c_void_p(LIBC.sem_open(f"/{name}".encode(), os.O_CREAT, 0o600, 1)))
        segment_id = LIBC.shmget(0, 1, 0o600)
        space.write("next-id", str(segment_id)).rename(space.root / "id")
        wait_until_listed(space, 1)
        stop(channel)
    torch_file.unlink()
    assert LIBC.shmctl(segment_id, IPC_RMID, None) == 0
    assert files_of(name) == ["NAME-closed", "sem.NAME"]


def test_its_own_stays_if_another_uses_it_or_has_replaced_it_and_so_does_a_plain_file(space, name):
    code = """
        plain = open(f"/dev/shm/{NAME}-plain", "w")
        memories = [SharedMemory(f"{NAME}-{word}", create=True, size=1) for word in ("used", "replaced")]
        time.sleep(600)
    """
    with supervised(script_spec(space, name, code)) as channel:
        wait_until_listed(space, 2)
        descriptor = os.open(SHM / f"{name}-used", os.O_RDWR)
        (SHM / f"{name}-replaced").unlink()
        (SHM / f"{name}-replaced").touch()
        with mmap.mmap(descriptor, 1):
            os.close(descriptor)
            stop(channel)
    assert files_of(name) == ["NAME-plain", "NAME-replaced", "NAME-used"]


def test_exec_removes_a_segment_that_was_open_only_for_a_moment(space, name):
    code = """
        SharedMemory(NAME, create=True, size=1).close()
        print(os.listdir("/dev/shm"))
    """
    space.host()
    command = script_spec(space, name, code).command
    space.cardlane("exec", "--cards", 1, "--", *command, NAME=name).expect(0, name)
    assert files_of(name) == []


def test_the_runner_removes_them_if_the_supervisor_is_killed(space, name):
    code = """
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        memory = SharedMemory(NAME, create=True, size=1)
        tell("made")
        time.sleep(600)
    """
    space.host()
    runner = space.start("exec", "--cards", 1, "--", *script_spec(space, name, code).command, NAME=name)
    eventually((space.root / "made").exists)
    [supervisor] = psutil.Process(runner.pid).children()
    supervisor.kill()
    finish(runner).expect(3, "lost its supervisor")
    assert files_of(name) == []
