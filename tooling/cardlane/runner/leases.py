"""Whether a lane fits the host, and taking the cards and ports for one job, all or nothing."""

import contextlib
import os
from collections.abc import Sequence
from dataclasses import dataclass

from cardlane.config import AscendSettings, Lane
from cardlane.devices.cards import Card, is_healthy, why_not_free
from cardlane.devices.locks import CardLocks
from cardlane.devices.placement import place, rule_in_words
from cardlane.devices.visibility import VISIBLE_DEVICES
from cardlane.lanes import Job
from cardlane.runner.ports import PortBlock, claim_ports


@dataclass(frozen=True)
class Host:
    """The cards at one moment, and those of them that this run may use."""

    cards: Sequence[Card]
    visible: Sequence[Card]


@dataclass(frozen=True)
class Lease:
    cards: tuple[Card, ...]
    ports: PortBlock
    descriptors: tuple[int, ...]
    release: contextlib.ExitStack


@dataclass(frozen=True)
class Lessor:
    settings: AscendSettings
    locks: CardLocks | None
    any_chip: bool
    max_cards: int | None

    def misfit(self, job: Job, host: Host) -> str | None:
        """Why the job couldn't run even if the host were idle, with the cure."""
        lane, needs = job.lane, f"needs {_count(job.lane.cards)}"
        if self.max_cards is not None and lane.cards > self.max_cards:
            return f"{needs}, and --max-cards allows {self.max_cards}."
        if len(host.cards) < lane.cards:
            return f"{needs}, and this host has {len(host.cards)}. Use a larger host, or --backend virtual."
        if len(host.visible) < lane.cards:
            ids = f"{VISIBLE_DEVICES} leaves {len(host.visible)} of this host's logic ids ({_ids(host.cards)})"
            return f"{needs}, and {ids}. Widen or unset it."
        if len(of_chip := self._of_chip(lane, host)) < lane.cards:
            families = ", ".join(dict.fromkeys(card.family for card in host.visible))
            return f"{needs} of chip {lane.chip}, and these are {families}. Pass --any-chip to run it all the same."
        healthy = [card for card in of_chip if is_healthy(card, self.settings)]
        if len(healthy) < lane.cards:
            ill = ", ".join(f"card {card.id} is {card.health}" for card in of_chip if card not in healthy)
            cure = "To accept that state, add it to tool.cardlane.ascend.health."
            return f"{needs}, and has {len(healthy)} healthy: {ill}. {cure}"
        if place(lane.cards, healthy, host.cards) is None:
            return f"{needs}, which cards {_ids(healthy)} can't give. {rule_in_words(host.cards)}"
        if job.exclusive and self._choose(job, healthy, host) is None:
            return f"needs ids 0 to {lane.cards - 1} for its exclusive {job.file}, and may use only {_ids(healthy)}."
        return None

    def try_lease(self, job: Job, host: Host) -> Lease | str:
        """The lease, or what it would have to wait for."""
        candidates = [card for card in self._of_chip(job.lane, host) if is_healthy(card, self.settings)]
        busy = {card: reason for card in candidates if (reason := why_not_free(card, self.settings))}
        while held := self._choose(job, [card for card in candidates if card not in busy], host):
            if job.exclusive and busy:
                break
            with contextlib.ExitStack() as stack:
                descriptors, taken = self._lock(held, f"{job.file} in lane {job.lane.name}", stack)
                if taken:
                    busy[taken] = "leased by another run"
                    continue
                if (ports := claim_ports()) is None:
                    return "every block of ports has one in use"
                stack.enter_context(ports.claim)
                return Lease(held[: job.lane.cards], ports, (*descriptors, ports.claim.fileno()), stack.pop_all())
        reasons = {card: self._holder(card) or busy.get(card) for card in candidates}
        return "; ".join(f"card {card.id}: {reason}" for card, reason in reasons.items() if reason)

    def _of_chip(self, lane: Lane, host: Host) -> list[Card]:
        return [card for card in host.visible if self.any_chip or lane.chip in (None, card.family)]

    def _choose(self, job: Job, available: Sequence[Card], host: Host) -> tuple[Card, ...] | None:
        if not job.exclusive:
            return place(job.lane.cards, available, host.cards)
        everything = tuple(sorted(available, key=lambda card: card.id))
        return everything if [card.id for card in everything[: job.lane.cards]] == [*range(job.lane.cards)] else None

    def _lock(self, cards: Sequence[Card], purpose: str, stack: contextlib.ExitStack) -> tuple[list[int], Card | None]:
        """The descriptors, and the first card that another run holds."""
        descriptors: list[int] = []
        if self.locks:
            for card in cards:
                if (descriptor := self.locks.try_lock(card, purpose)) is None:
                    return descriptors, card
                stack.callback(os.close, descriptor)
                descriptors.append(descriptor)
        return descriptors, None

    def _holder(self, card: Card) -> str | None:
        holder = self.locks.holder(card) if self.locks else None
        return holder and f"leased by {holder}"


def _count(cards: int) -> str:
    return f"{cards} card" if cards == 1 else f"{cards} cards"


def _ids(cards: Sequence[Card]) -> str:
    return ",".join(str(number) for number in sorted(card.id for card in cards))
