"""Let a rank sleep while it waits for work.

vLLM's idle ranks call `sched_yield` in a loop. On a real host each has a CPU to spare for that. Here the CPUs are the
cards, so a spinning rank takes time from the one that it waits for.
"""

import os
import threading
import time

SHORTEST_SECONDS = 0.0002
MAX_SECONDS = 0.005
# The share of the time waited so far, so that waking late never adds much to a wait.
SHARE_OF_WAIT = 0.05
# A loop that only waits needs far less CPU time than this between two calls.
WORK_SECONDS = 0.0005


class _Wait(threading.local):
    seconds = 0.0
    cpu_time = 0.0


_wait = _Wait()


def install() -> None:
    os.sched_yield = sleep_briefly


def sleep_briefly() -> None:
    """Sleep, and for longer the longer this thread has been waiting."""
    if time.thread_time() - _wait.cpu_time > WORK_SECONDS:
        _wait.seconds = 0.0
    pause = min(max(_wait.seconds * SHARE_OF_WAIT, SHORTEST_SECONDS), MAX_SECONDS)
    time.sleep(pause)
    _wait.seconds += pause
    _wait.cpu_time = time.thread_time()
