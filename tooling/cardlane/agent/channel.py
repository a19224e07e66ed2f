"""The way from a job's pytest to the runner."""

import json
import os


class Channel:
    """Appends messages to the file that the runner reads.

    Tests patch `open`, `os` and `json`, also for a whole module or for good. So this class takes the functions that it
    needs before any conftest is imported. They are attributes of the class, since pyfakefs replaces those of a module.
    """

    _open = staticmethod(os.open)
    _write = staticmethod(os.write)
    _close = staticmethod(os.close)
    _stat = staticmethod(os.stat)
    _getpid = staticmethod(os.getpid)
    _encode = staticmethod(json.JSONEncoder().encode)
    _APPEND = os.O_WRONLY | os.O_APPEND

    def __init__(self, messages_file: str) -> None:
        self._messages_file = messages_file
        self._owner = self._getpid()

    def send(self, kind: str, **fields: object) -> None:
        # A test's forked child that doesn't exit goes on with the session. Its results aren't the job's.
        if self._getpid() != self._owner:
            return
        unwritten = (self._encode({"kind": kind, **fields}) + "\n").encode("ascii")
        # Opened each time, because a test may close every descriptor.
        descriptor = self._open(self._messages_file, self._APPEND)
        try:
            while unwritten:
                unwritten = unwritten[self._write(descriptor, unwritten) :]
        finally:
            self._close(descriptor)

    def measure(self, file: str) -> int:
        """Return the size of a file, or 0 if it doesn't exist."""
        try:
            return self._stat(file).st_size
        except FileNotFoundError:
            return 0
