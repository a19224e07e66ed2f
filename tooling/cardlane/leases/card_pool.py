"""The cards that a run may still use. The pool sets aside those that failed, or that never came back to idle."""

import contextlib
import os
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import psutil

from cardlane import events
from cardlane.backends import Backend
from cardlane.config import AscendSettings
from cardlane.devices.cards import Card, is_healthy, why_not_free
from cardlane.devices.locks import lock_name
from cardlane.errors import HostError
from cardlane.leases.manager import LeaseManager
from cardlane.scheduling.needs import Host, Need, choose_cards, why_it_cannot_fit

# A virtual card is a process with torch and vLLM in it.
VIRTUAL_CARD_BYTES = 2 << 30
# One answer of npu-smi may lack a card. These are the seconds to wait before each further question.
PAUSES_FOR_A_SMALL_HOST = (0.25, 0.75)
# Longer, because the card is known to exist.
PAUSES_FOR_A_LOST_CARD = (0.25, 0.75, 2.0)


class CardPool:
    def __init__(
        self, backend: Backend, settings: AscendSettings, env: Mapping[str, str], scratch: Path, emit: events.Emit
    ) -> None:
        self.backend = backend
        self.settings = settings
        self.emit = emit
        self.leases = LeaseManager(settings, backend.locks, env, scratch)
        # As of the last survey, with the cards that are set aside.
        self.host = Host((), ())
        # Whether further answers have shown no more healthy cards than `host` has.
        self._is_confirmed = False
        # Both go by the name of the card's lock, because ids shift when a card drops out.
        self._set_aside_reasons: dict[str, str] = {}
        self._drain_deadlines: dict[str, float] = {}

        if backend.locks and self.leases.outer_ids is None:
            warning = backend.locks.sharing_warning()
            if warning:
                emit(events.Notice(warning))

    @property
    def is_draining(self) -> bool:
        """Whether the run waits for a card to become idle after its job."""
        return bool(self._drain_deadlines)

    def refresh(self) -> None:
        """Ask the backend for its cards, and begin a round of leases with those that aren't set aside.

        An answer with fewer healthy cards than the last one counts only if further answers agree.
        """
        count_before = self._count_healthy(self.host)
        host = self._list_cards()
        if self._count_healthy(host) != count_before:
            self._is_confirmed = False
        host = self._ask_until(lambda answer: self._count_healthy(answer) >= count_before, host, PAUSES_FOR_A_LOST_CARD)
        self._begin_round(host)

    def cards_at_once(self, max_cards: int | None, widest_job: int) -> int | None:
        """Return how many cards the run may use at the same time, or None for no limit."""
        if max_cards or not self.backend.is_simulated:
            return max_cards
        # Virtual cards are many, but the CPUs and the memory behind them are not.
        cpus = len(os.sched_getaffinity(0))
        cards_in_memory = psutil.virtual_memory().available // VIRTUAL_CARD_BYTES
        return max(widest_job, min(cpus, cards_in_memory))

    def why_it_cannot_fit(self, need: Need, max_cards: int | None) -> str | None:
        """Say why the need couldn't be met even if the host were idle, or return None.

        Before it says for the first time that the host lacks cards, it asks the backend again, and begins a new round.
        """

        def fits(host: Host) -> bool:
            return why_it_cannot_fit(need, host, self.settings, None) is None

        is_within_limit = max_cards is None or need.cards <= max_cards
        if is_within_limit and not self._is_confirmed and not self.backend.is_simulated and not fits(self.host):
            self._begin_round(self._ask_until(fits, self.host, PAUSES_FOR_A_SMALL_HOST))

        reason = why_it_cannot_fit(need, self.host, self.settings, max_cards)
        if reason:
            return reason
        if self.can_serve(need):
            return None
        cards = []
        for card in self.host.visible:
            if lock_name(card) in self._set_aside_reasons:
                cards.append(f"card {card.id} ({self._set_aside_reasons[lock_name(card)]})")
        return f"can't do without the cards that were set aside: {', '.join(cards)}."

    def can_serve(self, need: Need) -> bool:
        """Tell whether the cards that aren't set aside could meet the need, once they are idle."""
        host = self._usable_host()
        if choose_cards(need, host.visible, host) is None:
            return False
        return why_it_cannot_fit(need, host, self.settings, None) is None

    def drain(self, cards: Sequence[Card]) -> None:
        """Start to wait for cards to become idle. The driver frees a process's memory some time after its end."""
        deadline = time.monotonic() + self.settings.drain_timeout
        for card in cards:
            self._drain_deadlines[lock_name(card)] = deadline

    def set_aside(self, cards: Sequence[Card], reason: str) -> None:
        """Give these cards to no further job of this run."""
        for card in cards:
            self._set_aside_reasons[lock_name(card)] = reason
        self.emit(events.CardsSetAside(tuple(card.id for card in cards), reason))

    def give_back(self, cards: Sequence[Card], reason: str) -> None:
        """Undo `set_aside`."""
        for card in cards:
            self._set_aside_reasons.pop(lock_name(card), None)
        self.drain(cards)
        self.emit(events.CardsReturned(tuple(card.id for card in cards), reason))

    def _begin_round(self, host: Host) -> None:
        self.host = host
        self.leases.begin_round(self._usable_host())

        overdue = self._update_drains()
        for card in overdue:
            state = why_not_free(card, self.settings)
            self.set_aside([card], f"not idle {self.settings.drain_timeout:g} s after its job: {state}")
        if overdue:
            self.leases.begin_round(self._usable_host())

    def _list_cards(self) -> Host:
        host = self.backend.list_cards()
        visible = list(host.visible)
        if self.leases.outer_ids is not None:
            visible = [card for card in visible if str(card.id) in self.leases.outer_ids]
        return Host(host.cards, visible)

    def _ask_until(self, is_enough: Callable[[Host], bool], first: Host, pauses: Sequence[float]) -> Host:
        """Ask again after each pause, until an answer is enough. Return the latest of the fullest answers."""
        best = first
        for seconds in pauses:
            if is_enough(best):
                break
            time.sleep(seconds)
            # There is an answer already, so a failure here is no reason to end the run.
            with contextlib.suppress(HostError):
                best = max(self._list_cards(), best, key=self._count_healthy)
        if not is_enough(best):
            self._is_confirmed = True
        return best

    def _count_healthy(self, host: Host) -> int:
        return sum(is_healthy(card, self.settings) for card in host.visible)

    def _update_drains(self) -> list[Card]:
        """Stop waiting for the cards that are idle or past their deadline, and return those that are past it."""
        still_draining = {}
        overdue = []
        for card in self.host.visible:
            deadline = self._drain_deadlines.get(lock_name(card))
            # A card that another run has leased isn't occupied: it was idle in between.
            if deadline is None or not self.leases.is_occupied(card):
                continue
            if time.monotonic() < deadline:
                still_draining[lock_name(card)] = deadline
            else:
                overdue.append(card)
        self._drain_deadlines = still_draining
        return overdue

    def _usable_host(self) -> Host:
        usable = [card for card in self.host.visible if lock_name(card) not in self._set_aside_reasons]
        return Host(self.host.cards, usable)
