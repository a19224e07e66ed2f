"""The way from a job's pytest to the runner."""

import json
import os
from collections.abc import Iterator
from pathlib import Path


class Channel:
    """Appends messages to the file that the runner reads.

    Tests patch `open`, `os` and `json`, also for a whole module or for good. So this class takes the functions that it
    needs before any conftest is imported. They are attributes of the class, since pyfakefs replaces those of a module.
    """

    _write = staticmethod(os.write)
    _stat = staticmethod(os.stat)
    _getpid = staticmethod(os.getpid)
    _encode = staticmethod(json.JSONEncoder().encode)

    def __init__(self, messages_file: str) -> None:
        # It stays open, because a test may become another user or use up all descriptors.
        self._descriptor = os.open(messages_file, os.O_WRONLY | os.O_APPEND)
        self._owner = self._getpid()

    def send(self, kind: str, **fields: object) -> None:
        # A test's forked child that doesn't exit goes on with the session. Its results aren't the job's.
        if self._getpid() != self._owner:
            return
        unwritten = (self._encode({"kind": kind, **fields}) + "\n").encode("ascii")
        while unwritten:
            unwritten = unwritten[self._write(self._descriptor, unwritten) :]

    def measure(self, file: str) -> int:
        """Return the size of a file, or 0 if it can't be seen."""
        try:
            return self._stat(file).st_size
        except OSError:
            return 0


def read_lines(messages_file: Path, offset: int) -> Iterator[bytes]:
    """Yield the lines after an offset, without a last one that is still being written."""
    with open(messages_file, "rb") as stream:
        stream.seek(offset)
        for line in stream:
            if line.endswith(b"\n"):
                yield line
            else:
                return
