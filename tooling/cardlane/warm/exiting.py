"""End a warm process without taking its modules apart, which costs seconds with torch and vLLM."""

import _io
import atexit
import contextlib
import ctypes
import gc
import os
import sys
import threading
from typing import NoReturn

from cardlane.warm.program import Program


def run_and_exit(program: Program) -> NoReturn:
    """Run the program. Ctrl-C, or an exit with a message, is left to the interpreter."""
    status = 0
    try:
        program.run()
    except SystemExit as request:
        if not isinstance(request.code, int | None):
            raise
        status = request.code or 0
    except Exception as error:
        _report_uncaught(error)
        status = 1
    # The interpreter's own first steps: wait for the threads, then call the exit handlers.
    threading._shutdown()  # type: ignore[attr-defined]
    atexit._run_exitfuncs()
    _flush_open_files()
    os._exit(status & 0xFF)


def _report_uncaught(error: Exception) -> None:
    """Print the traceback that a fresh interpreter would, which has none of this package's frames."""
    stack = error.__traceback__
    while stack and stack.tb_frame.f_globals.get("__package__") == __package__:
        stack = stack.tb_next
    sys.excepthook(type(error), error.with_traceback(stack), stack)


def _flush_open_files() -> None:
    """Write out what the program has left in files that it didn't close, and in C's streams."""
    # vLLM freezes objects, and `get_objects` passes frozen ones over.
    gc.unfreeze()
    # Not `isinstance`, which would wake every lazy object by asking for its class.
    files = [item for item in gc.get_objects() if issubclass(type(item), _io._IOBase)]
    for file in (*files, sys.stdout, sys.stderr):
        with contextlib.suppress(Exception):
            file.flush()
    ctypes.CDLL(None).fflush(None)
