"""Runs that wait for a lease, oldest first. Each names the locks that it waits for, and later ones leave those alone.

That is what keeps a stream of small requests from starving a large one.
"""

import math
import os
import time
from collections.abc import Collection, Mapping
from typing import Any

from cardlane.devices.locks import LockFolder, holder_in_words, write_note

# A run that was suspended, as with Ctrl-Z, keeps its lock. It must not keep everyone else waiting.
LONGEST_SILENCE_SECONDS = 60


class WaitQueue:
    """One run's view of the queue. Its ticket is a lock in the lease folder, whose note says what it waits for."""

    def __init__(self, locks: LockFolder) -> None:
        self.locks = locks
        self._ticket: int | None = None
        # A run that isn't in the queue is behind all that are.
        self._joined_at = math.inf

    def join(self, wanted: Collection[str], purpose: str) -> None:
        """Wait for these locks. A further call keeps the run's place, and shows that the run is still there."""
        if self._ticket is None:
            self._ticket = self._take_ticket()
            self._joined_at = time.time()
        write_note(self._ticket, purpose, since=self._joined_at, seen=time.time(), wants=sorted(wanted))

    def leave(self) -> None:
        if self._ticket is not None:
            os.close(self._ticket)
        self._ticket = None
        self._joined_at = math.inf

    def promised(self) -> dict[str, str]:
        """Return the locks that runs ahead of this one wait for, each with its run in words."""
        waiter_by_lock = {}
        for file in self.locks.folder.glob("wait-*.lock"):
            note = self.locks.note(file.stem)
            if note and self._is_ahead(note):
                for name in note["wants"]:
                    waiter_by_lock[str(name)] = holder_in_words(note)
        return waiter_by_lock

    def _take_ticket(self) -> int:
        number = 0
        while True:
            ticket = self.locks.take(f"wait-{number}")
            if ticket is not None:
                return ticket
            number += 1

    def _is_ahead(self, note: Mapping[str, Any]) -> bool:
        """Tell whether a note is well formed, and from a live run that has waited longer than this one."""
        match note:
            case {"since": float(joined_at), "seen": float(seen_at), "wants": list()}:
                return joined_at < self._joined_at and abs(time.time() - seen_at) < LONGEST_SILENCE_SECONDS
        return False
