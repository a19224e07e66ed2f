"""Set up stdout and stderr, so that no state of theirs stops a command halfway or changes its exit status."""

import contextlib
import io
import os
import select
import stat
import sys
import threading
from collections.abc import Iterator
from typing import Any, TextIO

STDOUT = 1
STDERR = 2
CHUNK_BYTES = 1 << 16


def prepare_streams() -> None:
    """Replace a stream that is closed, and let a command write on after the reader of a pipe has gone."""
    # If a stream is closed, as by `>&-`, its number would go to the next file that is opened, such as a lock.
    if sys.stdout is None:
        sys.stdout = open(os.devnull, "w")  # noqa: SIM115
    if sys.stderr is None:
        sys.stderr = open(os.devnull, "w")  # noqa: SIM115

    sys.stdout = _tolerate_closed_pipe(sys.stdout)
    sys.stderr = _tolerate_closed_pipe(sys.stderr)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A test's name or output may have characters that the terminal's encoding lacks.
        sys.stdout.reconfigure(errors="backslashreplace", line_buffering=True)


@contextlib.contextmanager
def relaying_piped_output() -> Iterator[None]:
    """If stdout is a pipe, pass all output through this process for the length of a block.

    A tool that inherits the pipe would otherwise fail with a traceback when the reader goes, and give no verdict.
    """
    if sys.platform == "win32" or not stat.S_ISFIFO(os.fstat(STDOUT).st_mode):
        yield
        return
    descriptors = [STDOUT]
    if os.path.sameopenfile(STDOUT, STDERR):
        descriptors.append(STDERR)

    with io.BufferedWriter(_DiscardingWhenUnread(os.dup(STDOUT), "w")) as target:
        source, new_stdout = os.pipe()
        # The end of `source` can't end the relay, because a process that a test has left behind may keep it open.
        stop_request, stop_sender = os.pipe()
        relay = threading.Thread(target=_relay, args=(source, target, stop_request), daemon=True)
        relay.start()
        for descriptor in descriptors:
            os.dup2(new_stdout, descriptor)
        try:
            yield
        finally:
            for descriptor in descriptors:
                os.dup2(target.fileno(), descriptor)
            os.write(stop_sender, b".")
            relay.join()
            for descriptor in (new_stdout, stop_request, stop_sender):
                os.close(descriptor)


def _relay(source: int, target: io.BufferedWriter, stop_request: int) -> None:
    """Copy from one pipe to another, until there is a request to stop and nothing to copy."""
    with open(source, "rb", buffering=0) as pipe:
        while source in select.select([source, stop_request], [], [])[0]:
            target.write(pipe.read(CHUNK_BYTES))
            target.flush()


def _tolerate_closed_pipe(stream: TextIO) -> TextIO:
    # A caller in this process may have put a stream of its own in place of a standard one.
    if stream not in (sys.__stdout__, sys.__stderr__) or stream.isatty():
        return stream
    stream.flush()
    raw = _DiscardingWhenUnread(stream.fileno(), "w", closefd=False)
    return io.TextIOWrapper(io.BufferedWriter(raw), stream.encoding, stream.errors, line_buffering=True)


class _DiscardingWhenUnread(io.FileIO):
    """A file that discards its output once nobody reads it, as after `| head`.

    To exit at that point, as most tools do, would cut a batch or a run's reports short, and would lose the verdict.
    """

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except ConnectionError:
            # The programs that start from here on inherit the descriptor, and would die of the closed pipe.
            with open(os.devnull, "wb") as nowhere:
                os.dup2(nowhere.fileno(), self.fileno())
            return super().write(data)
