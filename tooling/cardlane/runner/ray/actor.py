"""The Ray actor that runs one remote task on its host, and brings back what the task writes.

It travels to the host by value, so it imports nothing of cardlane's.
"""

import os
import shutil
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

BYTES_PER_STEP = 1 << 22
IDLE_SECONDS = 0.2
# In the actor's folder: the pickled task, and the folder whose files are sent back.
TASK_FILE = "errand"
OUTPUT_FOLDER = "out"
# In the output folder.
STDERR_FILE = "stderr"

# The name of a file, an offset, and the bytes from that offset on.
Piece = tuple[str, int, bytes]


class HostActor:
    """Starts the task's process at the first `step`, and answers each step with what is new."""

    def __init__(self, command: list[str], default_env: dict[str, str], task: bytes) -> None:
        self._command = command
        self._default_env = default_env
        self._task = task
        self._folder = Path(tempfile.mkdtemp(prefix="cardlane-"))
        self._output = self._folder / OUTPUT_FOLDER
        self._process: subprocess.Popen[bytes] | None = None
        # By name and inode, because a log is renamed when its job starts afresh.
        self._bytes_sent: dict[tuple[str, int], int] = {}

    def step(self, should_stop: bool) -> dict[str, Any]:
        """Return what has been appended to each file, and the exit status once nothing more is to come."""
        if self._process is None:
            self._process = self._start()
        if should_stop:
            self._process.terminate()
        # The status first, so that the pieces have all that an ended process wrote.
        status = self._process.poll()
        pieces = self._read_new_pieces()
        if not pieces and status is not None:
            shutil.rmtree(self._folder, ignore_errors=True)
            return {"pieces": [], "status": status}
        if sum(len(data) for _, _, data in pieces) < BYTES_PER_STEP:
            time.sleep(IDLE_SECONDS)
        return {"pieces": pieces, "status": None}

    def _start(self) -> "subprocess.Popen[bytes]":
        (self._folder / TASK_FILE).write_bytes(self._task)
        self._output.mkdir()
        with open(self._output / STDERR_FILE, "wb") as stderr:
            return subprocess.Popen(
                [*self._command, str(self._folder)],
                env={**self._default_env, **os.environ},
                stdin=subprocess.DEVNULL,
                stdout=stderr,
                stderr=stderr,
                start_new_session=True,
            )

    def _read_new_pieces(self) -> list[Piece]:
        pieces = []
        room = BYTES_PER_STEP
        # The shallow ones first, so that events don't wait behind a large log.
        for file in sorted(self._output.rglob("*"), key=lambda file: len(file.parts)):
            name = str(file.relative_to(self._output))
            try:
                with open(file, "rb") as stream:
                    key = (name, os.fstat(stream.fileno()).st_ino)
                    offset = self._bytes_sent.get(key, 0)
                    stream.seek(offset)
                    data = stream.read(room)
            except (FileNotFoundError, IsADirectoryError):
                continue
            if data:
                pieces.append((name, offset, data))
                self._bytes_sent[key] = offset + len(data)
                room -= len(data)
        return pieces
