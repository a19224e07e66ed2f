"""End a job's process that was started with cards outside its lease.

The guard in `agent/sitecustomize.py` is only in Pythons that load it. This applies the same rule from outside, to the
variables that any program was started with: one that isn't Python, `python -I`, or a Python with another `PYTHONPATH`.
"""

import contextlib
import os
from collections.abc import Iterable
from typing import NamedTuple

import psutil

from cardlane.agent.sitecustomize import LeaseGuard, OutsideLeaseError

# A fork of the warm server shows the server's command and variables, until it takes on those of a request.
WARM_SERVER = b"\0-m\0cardlane.warm.server\0"
# `startcode` in proc(5), counted from the field after the process's name.
START_CODE_FIELD = 23


class _Launch(NamedTuple):
    """What a process was started with. Each word and each variable ends with a NUL."""

    command: bytes
    variables: bytes


class LeaseWatch:
    def __init__(self, guard: LeaseGuard) -> None:
        self._guard = guard
        # By pid. A process gets a new launch with each `exec`.
        self._checked: dict[int, _Launch] = {}

    def check(self, processes: Iterable[psutil.Process]) -> None:
        """Kill each process that the guard refuses. The guard tells the runner."""
        checked = {}
        for process in processes:
            # A process may end at any moment, and that of another user can't be read.
            with contextlib.suppress(OSError, psutil.Error):
                launch = _read_launch(process.pid)
                if launch != self._checked.get(process.pid):
                    if not _is_settled(process.pid, launch):
                        continue
                    self._check_launch(process, launch)
                checked[process.pid] = launch
        self._checked = checked

    def _check_launch(self, process: psutil.Process, launch: _Launch) -> None:
        entries = os.fsdecode(launch.variables).split("\0")[:-1]
        # A process that changes its title, as vLLM's workers do, overwrites what /proc shows of its variables.
        if WARM_SERVER in launch.command or not all("=" in entry for entry in entries):
            return
        env = dict(entry.split("=", 1) for entry in entries)
        program = os.fsdecode(launch.command.partition(b"\0")[0])
        try:
            self._guard.check_child(program, env)
        except OutsideLeaseError:
            process.kill()


def _read_launch(pid: int) -> _Launch:
    return _Launch(_read_proc_file(pid, "cmdline"), _read_proc_file(pid, "environ"))


def _is_settled(pid: int, launch: _Launch) -> bool:
    """Tell whether the launch is whole. In the middle of an `exec` or an exit, a process shows no variables."""
    fields = _read_proc_file(pid, "stat").rpartition(b")")[2].split()
    is_loaded = int(fields[START_CODE_FIELD]) != 0
    return is_loaded and _read_launch(pid) == launch


def _read_proc_file(pid: int, name: str) -> bytes:
    with open(f"/proc/{pid}/{name}", "rb", buffering=0) as file:
        return file.readall()
