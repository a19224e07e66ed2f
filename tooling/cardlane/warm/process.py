"""Give a fork of the server the state that a newly started Python would have."""

import contextlib
import fcntl
import importlib
import multiprocessing.process
import os
import resource
import signal
import sys
from collections.abc import Sequence

from cardlane.prctl import show_in_proc
from cardlane.warm.preload import Preloaded, folders_of
from cardlane.warm.program import Program
from cardlane.warm.request import Request

LIMITS = {getattr(resource, name) for name in dir(resource) if name.startswith("RLIMIT_")}


def place_descriptors(received: Sequence[int], numbers: Sequence[int]) -> None:
    """Move the open files to the numbers that the parent has promised them under."""
    # Out of the way first, because one file may have arrived under the number that another is to get.
    moved = [fcntl.fcntl(descriptor, fcntl.F_DUPFD, max(numbers) + 1) for descriptor in received]
    for descriptor in received:
        os.close(descriptor)
    for descriptor, number in zip(moved, numbers, strict=True):
        os.dup2(descriptor, number)
        os.close(descriptor)


def inherit_limits(parent: int) -> None:
    """Take the limits and the CPUs that the parent has now, which may differ from those at its start."""
    with contextlib.suppress(ProcessLookupError):
        os.sched_setaffinity(0, os.sched_getaffinity(parent))
        for limit in LIMITS:
            resource.setrlimit(limit, resource.prlimit(parent, limit))


def take_on(request: Request, program: Program, preloaded: Preloaded) -> None:
    """Set everything but the open files, and run `sitecustomize` as the interpreter does at its start."""
    os.chdir(request.cwd)
    os.umask(request.umask)
    vars(multiprocessing.process)["ORIGINAL_DIR"] = os.getcwd()
    _set_variables({**request.env, **preloaded.env_changes})
    _set_command(request)
    _seed_generators()
    for number in request.ignored_signals:
        signal.signal(number, signal.SIG_IGN)
    signal.pthread_sigmask(signal.SIG_SETMASK, request.blocked_signals)

    sys.path[:] = [*folders_of(request.env), *preloaded.standard_path]
    importlib.invalidate_caches()
    sys.modules.pop("sitecustomize", None)
    with contextlib.suppress(ModuleNotFoundError):
        importlib.import_module("sitecustomize")
    if not getattr(sys.flags, "safe_path", False):
        sys.path.insert(0, program.first_import_folder(os.getcwd()))


def _set_variables(env: dict[str, str]) -> None:
    for name in os.environ.keys() - env.keys():
        del os.environ[name]
    for name, value in env.items():
        if os.environ.get(name) != value:
            os.environ[name] = value


def _set_command(request: Request) -> None:
    sys.orig_argv = list(request.command)
    arguments = [os.fsencode(word) for word in request.command]
    variables = [os.fsencode(f"{name}={value}") for name, value in request.env.items()]
    # Some kernels are built without this. There `ps` shows the server's command.
    with contextlib.suppress(OSError):
        show_in_proc(arguments, variables)


def _seed_generators() -> None:
    """Give each process random numbers of its own. Python's `random` does that by itself after a fork."""
    if "numpy.random" in sys.modules:
        sys.modules["numpy.random"].seed()
    torch_generator = getattr(sys.modules.get("torch"), "default_generator", None)
    if torch_generator is not None:
        torch_generator.seed()
