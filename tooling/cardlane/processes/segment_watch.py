"""Find out which new segments of shared memory a command's processes have made.

Linux doesn't say who has made a file, and to use a segment is not to own it. So a segment is listed only on one of
these proofs, and any other is left alone:

- The kernel names one of the processes as the maker of a System V segment.
- torch has put the pid of one of them in the file's name.
- One of them has the file mapped for writing, and nobody has opened or closed the file since it was made.
- One of them has a semaphore mapped under its first, temporary name, which only its maker has seen.

A Python that loads `agent/sitecustomize.py` lists its `SharedMemory` itself, however briefly it has it open.
"""

import contextlib
import os
import re
import time
from collections.abc import Collection
from dataclasses import dataclass

from cardlane.processes import inotify
from cardlane.processes.segments import FOLDER, SegmentList, list_system_v

# How long a new file may take to be mapped by its maker.
MAPPING_SECONDS = 1
SEMAPHORE_PREFIX = "sem."

_TORCH_FILE = re.compile(r"torch_(?P<pid>\d+)_\d+(_\d+)?")
# A line of /proc/PID/maps, from its permissions on.
_WRITABLE_SHARED_MAPPING = re.compile(rb" rw.s \w+ (?P<major>\w+):(?P<minor>\w+) (?P<inode>\d+) +(?P<path>.*)")
# Equal events in a row are merged. A change of size comes between the maker's `open` and the next, and keeps both.
_EVENTS = inotify.IN_CREATE | inotify.IN_OPEN | inotify.IN_CLOSE | inotify.IN_MODIFY

# The paths under which files are mapped, by device and inode.
Mappings = dict[tuple[int, int], set[str]]


@dataclass
class _NewFile:
    deadline: float
    opens: int = 0
    was_closed: bool = False


class SegmentWatch:
    """Call `find_new` and then `record_own`, again and again."""

    def __init__(self, segment_list: SegmentList) -> None:
        self._list = segment_list
        self._system_v_ids = set(list_system_v())
        # The pid of the maker, by the segment's id.
        self._new_system_v: dict[int, int] = {}
        self._new_files: dict[str, _NewFile] = {}
        self._events: inotify.FolderEvents | None = None
        # A user has a limited number of watches, and a container may have no such folder.
        with contextlib.suppress(OSError):
            self._events = inotify.FolderEvents(FOLDER, _EVENTS)

    def find_new(self) -> None:
        """Note the segments that anybody has made since the last call."""
        segments = list_system_v()
        self._new_system_v = {number: segments[number].maker for number in segments.keys() - self._system_v_ids}
        self._system_v_ids = set(segments)
        self._read_events()

    def record_own(self, pids: Collection[int]) -> None:
        """List those of the new segments that these processes have made."""
        for segment_id, maker in self._new_system_v.items():
            if maker in pids:
                self._list.add_system_v(segment_id, maker)

        undecided = {}
        for name, status in self._stat_new_files().items():
            torch_file = _TORCH_FILE.fullmatch(name)
            if torch_file is None:
                undecided[name] = status
            else:
                del self._new_files[name]
                if int(torch_file["pid"]) in pids:
                    self._list.add_file(name, status.st_ino)
        if undecided:
            self._record_mapped(undecided, pids)

    def _record_mapped(self, files: dict[str, os.stat_result], pids: Collection[int]) -> None:
        watched = {name: self._new_files[name] for name in files}
        mappings = _read_mappings(pids)
        # After the mappings are read, so that every `open` that has led to one of them is counted.
        self._read_events()
        for name, status in files.items():
            new_file = watched[name]
            if self._new_files.get(name) is not new_file:
                continue
            paths = mappings.get((status.st_dev, status.st_ino), set())
            if name.startswith(SEMAPHORE_PREFIX):
                is_own = any(os.path.basename(path).removesuffix(" (deleted)") != name for path in paths)
                # A semaphore is mapped before it gets its name.
                is_decided = True
            else:
                has_only_first_open = new_file.opens <= 1 and not new_file.was_closed
                is_own = bool(paths) and has_only_first_open
                is_decided = is_own or not has_only_first_open or time.monotonic() > new_file.deadline
            if is_own:
                self._list.add_file(name, status.st_ino)
            if is_decided:
                del self._new_files[name]

    def _stat_new_files(self) -> dict[str, os.stat_result]:
        """Return the status of each new file, and forget those that are gone."""
        statuses = {}
        for name in list(self._new_files):
            try:
                statuses[name] = os.lstat(os.path.join(FOLDER, name))
            except OSError:
                del self._new_files[name]
        return statuses

    def _read_events(self) -> None:
        if self._events is None:
            return
        for mask, name in self._events.read():
            if mask & inotify.IN_Q_OVERFLOW:
                self._new_files.clear()
            elif mask == inotify.IN_CREATE:
                # That of a folder has a further bit.
                self._new_files[name] = _NewFile(deadline=time.monotonic() + MAPPING_SECONDS)
            elif name in self._new_files and mask & inotify.IN_OPEN:
                self._new_files[name].opens += 1
            elif name in self._new_files and mask & inotify.IN_CLOSE:
                self._new_files[name].was_closed = True


def _read_mappings(pids: Collection[int]) -> Mappings:
    """Return the files that these processes have mapped as shared and writable."""
    mappings: Mappings = {}
    for pid in pids:
        with contextlib.suppress(OSError), open(f"/proc/{pid}/maps", "rb") as file:
            for mapping in _WRITABLE_SHARED_MAPPING.finditer(file.read()):
                device = os.makedev(int(mapping["major"], 16), int(mapping["minor"], 16))
                mappings.setdefault((device, int(mapping["inode"])), set()).add(os.fsdecode(mapping["path"]))
    return mappings
