"""How long a run waits for cards, and how often it says so."""

import math
import time

from cardlane import events
from cardlane.errors import HostError

SURVEY_SECONDS = 1.0
REMINDER_SECONDS = 60


class WaitTimer:
    """Limits one wait, during which none of the run's own jobs is running."""

    def __init__(self, seconds: float, emit: events.Emit) -> None:
        self.seconds = seconds
        self.emit = emit
        self._deadline: float | None = None
        self._last_reminder = -math.inf

    def reset(self) -> None:
        """End the wait. The next one gets the whole time again."""
        self._deadline = None
        self._last_reminder = -math.inf

    def next_delay(self, waiting_for: str) -> float:
        """Return the seconds until it is time to look at the cards again. Raise once the time is up."""
        now = time.monotonic()
        if self._deadline is None:
            self._deadline = now + self.seconds
        if now >= self._deadline:
            raise HostError(
                f"No cards came free in {self.seconds:g} s for {waiting_for}.",
                "To wait longer, pass --wait SECONDS. `cardlane devices` shows why each card is busy.",
            )
        if now >= self._last_reminder + REMINDER_SECONDS:
            self.emit(events.Notice(f"Waiting for cards for {waiting_for}."))
            self._last_reminder = now
        return min(SURVEY_SECONDS, self._deadline - now)
