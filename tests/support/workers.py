"""What the harness's tests run in ranks, and spy on. Spawned processes import it by name."""

import ctypes
import multiprocessing
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

from cardlane.testing import free_port

RANK_AT_IMPORT = os.environ.get("RANK")


class Base:
    def inherited(self):
        return "inherited"


class Engine(Base):
    size = 3

    def step(self, real=True):
        return "stepped"

    @staticmethod
    def static(value):
        return value

    @classmethod
    def build(cls):
        return cls

    async def stream(self):
        return "streamed"


def is_real(engine, real=True):
    return real


def describe(rank, *args, **kwargs):
    return {
        "index": rank.index,
        "rank_at_import": RANK_AT_IMPORT,
        "device": rank.device,
        "args": args,
        "kwargs": kwargs,
        "pid": os.getpid(),
        **os.environ,
    }


def mark(rank):
    os.environ["MARKS"] = os.environ.get("MARKS", "") + f"<{rank.index}>"


def return_bytes(rank, size):
    return bytes(size)


def return_a_function(rank):
    return lambda: None


def take_five_ports(rank):
    ports = [free_port() for _ in range(5)]
    # A port stays reserved only while its process lives.
    rank.barrier()
    return ports


def meet_at_a_barrier(rank, folder):
    """Return the ranks that had arrived when the barrier opened. Rank 1 arrives late."""
    time.sleep(0.1 * rank.index)
    Path(folder, str(rank.index)).touch()
    rank.barrier()
    return sorted(os.listdir(folder))


def wait_alone_at_a_barrier(rank):
    if rank.index == 1:
        rank.barrier()


def hang_with_a_daemon(rank, folder):
    """Start a daemon, which has its own session and no parent, and write both pids. Then rank 0 hangs."""
    daemon = subprocess.check_output("setsid sleep 600 >/dev/null 2>&1 & echo $!", shell=True, text=True)
    Path(folder, str(rank.index)).write_text(f"{os.getpid()} {daemon}")
    rank.barrier()
    if rank.index == 0:
        time.sleep(600)


def fail(rank, folder, how):
    hang_with_a_daemon(rank, folder)
    match how:
        case "raise":
            raise ValueError("the real cause")
        case "sys.exit":
            sys.exit(0)
        case "os._exit":
            os._exit(0)
        case "segfault":
            ctypes.string_at(0)


def die_and_upset_the_peer(rank, pipe):
    """Have rank 0 raise a moment before rank 1 dies, as it would when a connection drops."""
    receiver, sender = pipe
    rank.barrier()
    if rank.index == 0:
        receiver.recv()
        raise ConnectionResetError("my peer has gone")
    sender.send(None)
    time.sleep(0.05)
    os.kill(os.getpid(), signal.SIGKILL)


def leave_an_engine(rank):
    engine = multiprocessing.get_context("spawn").Process(target=time.sleep, args=(600,))
    engine.start()
    return engine.pid


def crash_on_exit(rank):
    multiprocessing.util.Finalize(None, os._exit, args=(7,), exitpriority=0)


def step_here_and_in_a_child(rank, spies):
    for _ in range(rank.index + 1):
        Engine().step()
    Engine().step(real=False)
    subprocess.run([sys.executable, "-c", "from support.workers import Engine; Engine().step()"], check=True)
    return spies.calls(rank.index)
