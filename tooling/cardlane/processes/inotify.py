"""Hear of the files that are made, opened and closed in a folder.

A warm supervisor runs on the target Python, which has no library for this.
"""

import ctypes
import os
import struct
from collections.abc import Iterator
from typing import NamedTuple

IN_MODIFY = 0x2
IN_CLOSE = 0x8 | 0x10
IN_OPEN = 0x20
IN_CREATE = 0x100
# Events were lost.
IN_Q_OVERFLOW = 0x4000

CHUNK_BYTES = 1 << 16
# `struct inotify_event`, without the name that follows it.
_HEADER = struct.Struct("iIII")


class Event(NamedTuple):
    mask: int
    name: str


class FolderEvents:
    def __init__(self, folder: str, mask: int) -> None:
        libc = ctypes.CDLL(None, use_errno=True)
        self._descriptor = libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
        if self._descriptor < 0 or libc.inotify_add_watch(self._descriptor, os.fsencode(folder), mask) < 0:
            raise OSError(ctypes.get_errno(), f"{folder} can't be watched")

    def read(self) -> Iterator[Event]:
        """Yield the events since the last call, without waiting."""
        while True:
            try:
                data = os.read(self._descriptor, CHUNK_BYTES)
            except BlockingIOError:
                return
            offset = 0
            while offset < len(data):
                _watch, mask, _cookie, length = _HEADER.unpack_from(data, offset)
                offset += _HEADER.size
                name = data[offset : offset + length].rstrip(b"\0")
                offset += length
                yield Event(mask, os.fsdecode(name))
