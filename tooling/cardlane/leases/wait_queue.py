"""Runs that wait for a lease, oldest first. Each names the locks that it waits for, and later ones leave those alone.

That is what keeps a stream of small requests from starving a large one.
"""

import itertools
import math
import os
import time
from collections.abc import Collection

from cardlane.devices.locks import LockFolder, holder_in_words, write_note

# A run that was suspended, as with Ctrl-Z, keeps its lock. It must not keep everyone else waiting.
LONGEST_SILENCE_SECONDS = 60


class WaitQueue:
    def __init__(self, locks: LockFolder) -> None:
        self.locks = locks
        self._ticket: int | None = None
        self._since = math.inf

    def join(self, wanted: Collection[str], purpose: str) -> None:
        """Called again, it keeps the place in the line, and shows that the run is still there."""
        if self._ticket is None:
            tickets = (self.locks.take(f"wait-{number}") for number in itertools.count())
            self._ticket, self._since = next(ticket for ticket in tickets if ticket is not None), time.time()
        write_note(self._ticket, purpose, since=self._since, seen=time.time(), wants=sorted(wanted))

    def leave(self) -> None:
        if self._ticket is not None:
            os.close(self._ticket)
        self._ticket, self._since = None, math.inf

    def promised(self) -> dict[str, str]:
        """The locks that runs ahead of this one wait for, each with its run in words."""
        ahead: dict[str, str] = {}
        for file in self.locks.folder.glob("wait-*.lock"):
            match note := self.locks.note(file.stem) or {}:
                case {"since": float(since), "seen": float(seen), "wants": list(wanted)}:
                    if since < self._since and abs(time.time() - seen) < LONGEST_SILENCE_SECONDS:
                        ahead |= dict.fromkeys(map(str, wanted), holder_in_words(note))
        return ahead
