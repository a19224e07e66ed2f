"""The list of the shared memory that a command has made, and the removal of what is left of it at the end.

A segment is a file in /dev/shm, which may be a named semaphore, or a System V segment. It outlives its processes, so
one whose owner is killed stays until the host restarts. The list is a file, because the command's Pythons add to it,
and because the runner needs it if the supervisor is killed. Each record is `KIND NUMBER NAME` and a NUL.
"""

import contextlib
import ctypes
import fcntl
import os
import signal
from pathlib import Path
from typing import NamedTuple

from cardlane.agent.sitecustomize import FILE_SEGMENT, record_segment

FOLDER = "/dev/shm"
# Its record has the segment's id and its maker's pid. That of a file has its inode and its name.
SYSTEM_V_SEGMENT = "system-v"
IPC_RMID = 0


class SystemVSegment(NamedTuple):
    maker: int
    is_attached: bool


class SegmentList:
    def __init__(self, folder: str) -> None:
        self.path = os.path.join(folder, "segments")

    def add_file(self, name: str, inode: int) -> None:
        record_segment(self.path, FILE_SEGMENT, inode, name)

    def add_system_v(self, segment_id: int, maker: int) -> None:
        record_segment(self.path, SYSTEM_V_SEGMENT, segment_id, str(maker))

    def remove_unused(self) -> None:
        """Remove each listed segment that still exists, unless a process uses it."""
        try:
            records = os.fsdecode(Path(self.path).read_bytes()).split("\0")[:-1]
        except OSError:
            return
        for record in set(records):
            # Most segments are gone, because their owners have removed them. A full disk may have cut a record.
            with contextlib.suppress(OSError, ValueError):
                kind, number, name = record.split(" ", 2)
                if kind == FILE_SEGMENT:
                    _remove_file(name, inode=int(number))
                elif kind == SYSTEM_V_SEGMENT:
                    _remove_system_v(int(number), maker=int(name))


def list_system_v() -> dict[int, SystemVSegment]:
    """Return the host's System V segments by their ids."""
    try:
        with open("/proc/sysvipc/shm", "rb", buffering=0) as file:
            header, *lines = file.readall().splitlines()
    except FileNotFoundError:
        # The kernel was built without them.
        return {}
    segments = {}
    for line in lines:
        row = dict(zip(header.split(), line.split(), strict=False))
        segments[int(row[b"shmid"])] = SystemVSegment(int(row[b"cpid"]), is_attached=int(row[b"nattch"]) > 0)
    return segments


def _remove_file(name: str, inode: int) -> None:
    """Remove a file of /dev/shm. Raise OSError if it is gone or in use."""
    path = os.path.join(FOLDER, os.path.basename(name))
    descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    try:
        if os.fstat(descriptor).st_ino != inode:
            # Somebody has made another file of that name.
            return
        # If the file is opened during the lease, the kernel sends a signal. The usual one would end this process.
        fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)
        # A write lease is refused while any process has the file open or mapped, of any user and in any container.
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_WRLCK)
        os.unlink(path)
    finally:
        os.close(descriptor)


def _remove_system_v(segment_id: int, maker: int) -> None:
    if list_system_v().get(segment_id) == SystemVSegment(maker, is_attached=False):
        ctypes.CDLL(None).shmctl(segment_id, IPC_RMID, None)
