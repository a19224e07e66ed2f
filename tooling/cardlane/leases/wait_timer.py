"""How long a run waits for cards, and how often it says so."""

import math
import time

from cardlane import events
from cardlane.errors import HostError

SURVEY_SECONDS = 1.0
REMINDER_SECONDS = 60


class WaitTimer:
    def __init__(self, seconds: float, emit: events.Emit) -> None:
        self.seconds, self.emit = seconds, emit
        self.reset()

    def reset(self) -> None:
        """The limit is on one wait, with none of the run's own work going on."""
        self._deadline: float | None = None
        self._reminded = -math.inf

    def next_delay(self, waiting_for: str) -> float:
        """The seconds until it is time to look again."""
        now = time.monotonic()
        self._deadline = now + self.seconds if self._deadline is None else self._deadline
        if now >= self._deadline:
            raise HostError(
                f"No cards came free in {self.seconds:g} s for {waiting_for}.",
                "Allow longer with --wait SECONDS. `cardlane devices` shows what keeps each card busy.",
            )
        if now >= self._reminded + REMINDER_SECONDS:
            self.emit(events.Notice(f"Waiting for cards for {waiting_for}."))
            self._reminded = now
        return min(SURVEY_SECONDS, self._deadline - now)
