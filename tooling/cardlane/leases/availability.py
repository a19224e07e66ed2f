"""Which cards a run could lease at one moment, and why it can't lease the others."""

import dataclasses
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from cardlane.config import AscendSettings
from cardlane.devices.cards import Card, is_healthy, why_not_free
from cardlane.devices.locks import UNKNOWN_HOLDER, LockFolder, holder_in_words, lock_name
from cardlane.scheduling.needs import Host


@dataclass(frozen=True)
class Availability:
    """One look at the host. A card is in at most one of the three mappings, and the run's own cards are in none."""

    # Its visible cards are only the healthy ones.
    host: Host
    # The cards that another run has leased, each with that run in words.
    leased: Mapping[Card, str] = field(default_factory=dict)
    # The cards that are in use without a lease, each with what npu-smi shows.
    occupied: Mapping[Card, str] = field(default_factory=dict)
    # The idle cards that a run ahead in the queue waits for, each with that run in words.
    kept: Mapping[Card, str] = field(default_factory=dict)

    def reachable_host(self) -> Host:
        """Return the host with only the cards that are free or this run's own."""
        unavailable = {*self.leased, *self.occupied, *self.kept}
        return Host(self.host.cards, [card for card in self.host.visible if card not in unavailable])

    def with_leased(self, card: Card) -> "Availability":
        """Return a copy that knows of a card which another run has leased since the look."""
        return dataclasses.replace(self, leased={**self.leased, card: UNKNOWN_HOLDER})

    def describe_busy_cards(self) -> str:
        """Say why each card can't be leased. A reason that several cards share is given once."""
        reasons = dict(self.occupied)
        for card, holder in self.leased.items():
            reasons[card] = describe_leased(holder)
        for card, waiter in self.kept.items():
            reasons[card] = describe_kept(waiter)
        ids_by_reason: dict[str, list[int]] = {}
        for card in sorted(reasons, key=lambda card: card.id):
            ids_by_reason.setdefault(reasons[card], []).append(card.id)
        return "; ".join(_describe_group(ids, reason) for reason, ids in ids_by_reason.items())


def check_availability(
    host: Host, settings: AscendSettings, locks: LockFolder, own_locks: Collection[str], promised: Mapping[str, str]
) -> Availability:
    """Look at the lock and the state of each card. `promised` has the locks that runs ahead in the queue wait for."""
    healthy = [card for card in host.visible if is_healthy(card, settings)]
    leased = {}
    occupied = {}
    kept = {}
    for card in healthy:
        name = lock_name(card)
        if name in own_locks:
            continue
        note = locks.note(name)
        reason = why_not_free(card, settings)
        if note is not None:
            leased[card] = holder_in_words(note)
        elif reason:
            occupied[card] = reason
        elif name in promised:
            kept[card] = promised[name]
    return Availability(Host(host.cards, healthy), leased, occupied, kept)


def describe_leased(holder: str) -> str:
    return f"leased by {holder}"


def describe_kept(waiter: str) -> str:
    return f"kept for {waiter}, which has waited longer"


def _describe_group(ids: Sequence[int], reason: str) -> str:
    first, *others = ids
    if not others:
        return f"card {first}: {reason}"
    if len(others) == 1:
        return f"card {first}: {reason} (the same for card {others[0]})"
    return f"card {first}: {reason} (the same for cards {_format_ranges(others)})"


def _format_ranges(ids: Sequence[int]) -> str:
    """Write ascending ids as `1-3,5`."""
    ranges: list[list[int]] = []
    for number in ids:
        if ranges and ranges[-1][-1] == number - 1:
            ranges[-1].append(number)
        else:
            ranges.append([number])
    parts = []
    for numbers in ranges:
        if len(numbers) == 1:
            parts.append(str(numbers[0]))
        else:
            parts.append(f"{numbers[0]}-{numbers[-1]}")
    return ",".join(parts)
