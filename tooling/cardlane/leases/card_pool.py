"""The cards that a run may still use: it sets aside those that failed, or that never came back to idle."""

import os
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

import psutil

from cardlane import events
from cardlane.backends import Backend
from cardlane.config import AscendSettings
from cardlane.devices.cards import Card, why_not_free
from cardlane.devices.locks import lock_name
from cardlane.leases.manager import LeaseManager
from cardlane.scheduling.needs import Host, Need, choose_cards, why_it_cannot_fit

# A virtual card is a process with torch and vLLM in it.
VIRTUAL_CARD_BYTES = 2 << 30


class CardPool:
    def __init__(
        self, backend: Backend, settings: AscendSettings, env: Mapping[str, str], scratch: Path, emit: events.Emit
    ) -> None:
        self.backend, self.settings, self.emit = backend, settings, emit
        self.leases = LeaseManager(settings, backend.locks, env, scratch)
        self.host = Host((), ())
        # By the hardware's name, because ids shift when a card drops out.
        self._aside: dict[str, str] = {}
        self._drain_deadlines: dict[str, float] = {}
        if backend.locks and self.leases.outer_ids is None and (warning := backend.locks.sharing_warning()):
            emit(events.Notice(warning))

    @property
    def is_draining(self) -> bool:
        return bool(self._drain_deadlines)

    def survey(self) -> None:
        host, outer = self.backend.list_cards(), self.leases.outer_ids
        self.host = Host(host.cards, [card for card in host.visible if outer is None or str(card.id) in outer])
        self.leases.look_at(self._usable())
        if self._settle_drains():
            self.leases.look_at(self._usable())

    def cards_at_once(self, max_cards: int | None, widest_job: int) -> int | None:
        """Virtual cards are many, but the CPUs and the memory behind them are not."""
        if max_cards or not self.backend.is_simulated:
            return max_cards
        return max(
            widest_job, min(len(os.sched_getaffinity(0)), psutil.virtual_memory().available // VIRTUAL_CARD_BYTES)
        )

    def why_it_cannot_fit(self, need: Need, max_cards: int | None) -> str | None:
        if (reason := why_it_cannot_fit(need, self.host, self.settings, max_cards)) or self.can_serve(need):
            return reason
        aside = [f"card {card.id} ({self._aside[name]})" for card, name in self._named() if name in self._aside]
        return f"can't do without the cards that were set aside: {', '.join(aside)}."

    def can_serve(self, need: Need) -> bool:
        usable = self._usable()
        return choose_cards(need, usable.visible, usable) is not None and not why_it_cannot_fit(
            need, usable, self.settings, None
        )

    def drain(self, cards: Sequence[Card]) -> None:
        """The driver frees a process's memory some time after its end."""
        deadline = time.monotonic() + self.settings.drain_timeout
        self._drain_deadlines |= dict.fromkeys(map(lock_name, cards), deadline)

    def set_aside(self, cards: Sequence[Card], reason: str) -> None:
        self._aside |= dict.fromkeys(map(lock_name, cards), reason)
        self.emit(events.CardsSetAside(tuple(card.id for card in cards), reason))

    def give_back(self, cards: Sequence[Card], reason: str) -> None:
        for card in cards:
            self._aside.pop(lock_name(card), None)
        self.drain(cards)
        self.emit(events.CardsReturned(tuple(card.id for card in cards), reason))

    def _settle_drains(self) -> bool:
        """Whether a card was set aside. One that another run has leased was idle in between."""
        deadlines, self._drain_deadlines = self._drain_deadlines, {}
        before = len(self._aside)
        for card, name in self._named():
            if name in deadlines and self.leases.is_occupied(card):
                if time.monotonic() < deadlines[name]:
                    self._drain_deadlines[name] = deadlines[name]
                else:
                    state = why_not_free(card, self.settings)
                    self.set_aside([card], f"not idle {self.settings.drain_timeout:g} s after its job: {state}")
        return len(self._aside) > before

    def _usable(self) -> Host:
        return Host(self.host.cards, [card for card, name in self._named() if name not in self._aside])

    def _named(self) -> list[tuple[Card, str]]:
        return [(card, lock_name(card)) for card in self.host.visible]
