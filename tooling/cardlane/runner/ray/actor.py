"""The Ray actor that runs one errand on its host, and brings back what that writes.

It travels to the host by value, so it imports nothing of cardlane's.
"""

import os
import shutil
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

BYTES_A_STEP = 1 << 22
IDLE_SECONDS = 0.2


class HostActor:
    def __init__(self, command: list[str], defaults: dict[str, str], task: bytes) -> None:
        self.command, self.defaults, self.task = command, defaults, task
        self.folder = Path(tempfile.mkdtemp(prefix="cardlane-"))
        self.process: subprocess.Popen[bytes] | None = None
        # By name and inode, because a log is renamed when its job starts afresh.
        self.sent: dict[tuple[str, int], int] = {}

    def step(self, should_stop: bool) -> dict[str, Any]:
        """What has been appended to each file, and the exit status once nothing more is to come."""
        if self.process is None:
            (self.folder / "errand").write_bytes(self.task)
            (self.folder / "out").mkdir()
            with open(self.folder / "out/stderr", "wb") as stderr:
                self.process = subprocess.Popen(
                    [*self.command, str(self.folder)],
                    env={**self.defaults, **os.environ},
                    stdin=subprocess.DEVNULL,
                    stdout=stderr,
                    stderr=stderr,
                    start_new_session=True,
                )
        if should_stop:
            self.process.terminate()
        status, pieces = self.process.poll(), self._new_pieces()
        if not pieces and status is not None:
            shutil.rmtree(self.folder, ignore_errors=True)
            return {"pieces": [], "status": status}
        if sum(len(data) for _, _, data in pieces) < BYTES_A_STEP:
            time.sleep(IDLE_SECONDS)
        return {"pieces": pieces, "status": None}

    def _new_pieces(self) -> list[tuple[str, int, bytes]]:
        pieces, room, out = [], BYTES_A_STEP, self.folder / "out"
        # The shallow ones first, so that events don't wait behind a large log.
        for file in sorted(out.rglob("*"), key=lambda file: len(file.parts)):
            try:
                with open(file, "rb") as stream:
                    key = (str(file.relative_to(out)), os.fstat(stream.fileno()).st_ino)
                    stream.seek(offset := self.sent.get(key, 0))
                    data = stream.read(room)
            except (FileNotFoundError, IsADirectoryError):
                continue
            if data:
                pieces.append((key[0], offset, data))
                self.sent[key], room = offset + len(data), room - len(data)
        return pieces
