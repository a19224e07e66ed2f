"""`python -m cardlane.warm.server DESCRIPTOR` imports the slow libraries, then forks a process for each request.

Its first message says whether it can serve. It ends when its channel is closed.
"""

import ctypes
import gc
import importlib.util
import os
import socket
import sys
from dataclasses import dataclass
from typing import NoReturn

from cardlane.warm import interception, process
from cardlane.warm.client import Client
from cardlane.warm.exiting import run_and_exit
from cardlane.warm.preload import Preloaded, folders_of, preload
from cardlane.warm.program import Program, parse_command
from cardlane.warm.request import NeedsColdStart, Request, receive, send

# Without torch there is little to save, and a job's supervisor needs psutil.
NEEDED_MODULES = ("torch", "psutil")
STANDARD_STREAMS = (0, 1, 2)


@dataclass(frozen=True)
class Launch:
    """What a new process knows as it leaves the server's loop."""

    request: Request
    program: Program
    received_descriptors: list[int]
    parent: int


def main(channel: socket.socket) -> None:
    if not _is_worth_starting():
        send(channel, False)
        return
    gc.disable()
    preloaded = preload()
    _hide_objects_from_the_collector()
    gc.enable()
    send(channel, True)

    while True:
        launch = _serve(channel, preloaded)
        process.inherit_limits(launch.parent)
        process.place_descriptors(launch.received_descriptors, launch.request.descriptors)
        to_spare, channel = socket.socketpair()
        if os.fork():
            break
        # This is the spare, which goes round to serve. It must keep no pipe and no lease open.
        to_spare.close()
        _close_descriptors(launch.request)

    channel.close()
    interception.install(Client(to_spare))
    process.take_on(launch.request, launch.program, preloaded)
    run_and_exit(launch.program)


def _is_worth_starting() -> bool:
    if sys.version_info[:2] not in interception.KNOWN_PYTHONS:
        return False
    return all(importlib.util.find_spec(name) for name in NEEDED_MODULES)


def _hide_objects_from_the_collector() -> None:
    """Keep every object that exists now for good, and out of all later collections.

    A full collection would walk a million of them, and copy each page that they are on. `gc.freeze` isn't enough,
    because vLLM undoes it. The extra reference is what makes this safe: CPython can't free an untracked object.
    """
    untrack = ctypes.PYFUNCTYPE(None, ctypes.py_object)(("PyObject_GC_UnTrack", ctypes.pythonapi))
    gc.collect()
    objects = gc.get_objects()
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(objects))
    untrack(objects)
    for item in objects:
        untrack(item)


def _serve(channel: socket.socket, preloaded: Preloaded) -> Launch:
    """Answer requests until the channel is closed. Only a new process returns from here."""
    client = os.getppid()
    while True:
        try:
            request, descriptors = receive(channel)
            answer: int | NeedsColdStart
            try:
                program = _check(request, preloaded)
                answer = _fork_an_orphan(request)
            except NeedsColdStart as reason:
                answer = reason
            if answer == 0:
                channel.close()
                return Launch(request, program, descriptors, client)
            for descriptor in descriptors:
                os.close(descriptor)
            send(channel, answer)
        except (ConnectionError, KeyboardInterrupt):
            _leave()


def _check(request: Request, preloaded: Preloaded) -> Program:
    """Return the program to run, if a fork would run it as a fresh interpreter does."""
    program = parse_command(request.command, request.cwd)
    if program is None:
        raise NeedsColdStart("it runs no module or script, or has flags for the interpreter")
    if request.session_and_group not in (None, (os.getsid(0), os.getpgrp())):
        raise NeedsColdStart("its parent has moved to another process group")
    if not os.access(request.cwd, os.X_OK):
        raise NeedsColdStart(f"{request.cwd} can't be entered")
    preloaded.require_same_variables(request.env)
    first_folder = program.first_import_folder(request.cwd) or request.cwd
    preloaded.require_same_modules(first_folder, folders_of(request.env, request.cwd))
    preloaded.require_no_own_copy(request.later_import_folders)
    return program


def _fork_an_orphan(request: Request) -> int:
    """Return 0 in the new process. In the server, return its id once the client has adopted it."""
    read_end, write_end = os.pipe()
    in_between = os.fork()
    if in_between:
        os.close(write_end)
        os.waitpid(in_between, 0)
        with open(read_end, "rb") as pipe:
            pid = pipe.read()
        if not pid:
            raise NeedsColdStart("the server could not fork")
        return int(pid)
    if os.fork():
        _leave()
    os.close(read_end)
    if request.session_and_group is None:
        os.setsid()
    elif request.leads_group:
        os.setpgrp()
    # Only now, because the client may signal the new process group as soon as it has the id.
    with open(write_end, "wb") as pipe:
        pipe.write(b"%d" % os.getpid())
    return 0


def _close_descriptors(request: Request) -> None:
    nowhere = os.open(os.devnull, os.O_RDWR)
    for number in request.descriptors:
        if number in STANDARD_STREAMS:
            os.dup2(nowhere, number)
        else:
            os.close(number)
    os.close(nowhere)


def _leave() -> NoReturn:
    """Exit at once. A server has nothing to save, and tidying torch's modules away takes time."""
    os._exit(0)


if __name__ == "__main__":
    # Python has put the current folder first, and the new processes will have their own.
    if not getattr(sys.flags, "safe_path", False):
        del sys.path[0]
    main(socket.socket(fileno=int(sys.argv[1])))
