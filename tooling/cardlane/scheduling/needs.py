"""What a job needs of a host, and which cards would give it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from cardlane.config import AscendSettings, Lane
from cardlane.devices.cards import Card, is_healthy
from cardlane.devices.placement import place, rule_in_words
from cardlane.devices.visibility import VISIBLE_DEVICES
from cardlane.errors import HostError
from cardlane.events import LaneLeftOut
from cardlane.lanes import Job
from cardlane.leases.ports import ports_set_in
from cardlane.text import counted


@dataclass(frozen=True)
class Host:
    """The cards at one moment, and those of them that this run may use."""

    cards: Sequence[Card]
    visible: Sequence[Card]


@dataclass(frozen=True)
class Need:
    cards: int
    chip: str | None = None
    # The ports that the user set. Jobs that share one take turns.
    ports: frozenset[int] = frozenset()
    alone: bool = False
    # Ids 0 to cards - 1, where a test's literal ids and torch's count agree.
    first_ids: bool = False


def need_of(job: Job, env: Mapping[str, str], *, any_chip: bool) -> Need:
    exclusive = job.exclusive
    ports = ports_set_in({**env, **job.lane.env})
    return Need(job.lane.cards, None if any_chip else job.lane.chip, ports, alone=exclusive, first_ids=exclusive)


def choose_cards(need: Need, available: Sequence[Card], host: Host) -> tuple[Card, ...] | None:
    """The cards to hold, by ascending id. The job gets the first `need.cards` of them."""
    eligible = [card for card in _of_chip(need, available) if not need.first_ids or card.id < need.cards]
    if need.first_ids and len(eligible) == need.cards:
        return tuple(sorted(eligible, key=lambda card: card.id))
    return place(need.cards, eligible, host.cards)


def why_it_cannot_fit(need: Need, host: Host, settings: AscendSettings, max_cards: int | None) -> str | None:
    """Why the need couldn't be met even if the host were idle, with the cure."""
    needs = f"needs {counted(need.cards, 'card')}"
    if max_cards is not None and need.cards > max_cards:
        return f"{needs}, and --max-cards allows {max_cards}."
    if len(host.cards) < need.cards:
        return f"{needs}, and this host has {len(host.cards)}. Use a larger host, or --backend virtual."
    if len(host.visible) < need.cards:
        ids = f"{VISIBLE_DEVICES} leaves {len(host.visible)} of this host's logic ids ({format_ids(host.cards)})"
        return f"{needs}, and {ids}. Widen or unset it."
    if len(of_chip := _of_chip(need, host.visible)) < need.cards:
        families = ", ".join(dict.fromkeys(card.family for card in host.visible))
        return f"{needs} of chip {need.chip}, and these are {families}. Pass --any-chip to run it all the same."
    healthy = [card for card in of_chip if is_healthy(card, settings)]
    if len(healthy) < need.cards:
        ill = ", ".join(f"card {card.id} is {card.health}" for card in of_chip if card not in healthy)
        cure = "To accept that state, add it to tool.cardlane.ascend.health."
        return f"{needs}, and has {len(healthy)} healthy: {ill}. {cure}"
    if place(need.cards, healthy, host.cards) is None:
        return f"{needs}, which cards {format_ids(healthy)} can't give. {rule_in_words(host.cards)}"
    if choose_cards(need, healthy, host) is None:
        ids = "id 0" if need.cards == 1 else f"ids 0 to {need.cards - 1}"
        return f"needs {ids} for an exclusive file, and may use only {format_ids(healthy)}."
    return None


def lanes_left_out(misfits: Mapping[str, str], lanes: Sequence[Lane], are_named: bool) -> list[LaneLeftOut]:
    """A default lane that doesn't fit is left out. One that was asked for, or the last one, stops the run."""
    if misfits and (are_named or len(misfits) == len(lanes)):
        raise HostError("\n".join(f"Lane {lane} {reason}" for lane, reason in misfits.items()))
    return [LaneLeftOut(lane, f"It {reason}") for lane, reason in misfits.items()]


def format_ids(cards: Sequence[Card]) -> str:
    return ",".join(str(number) for number in sorted(card.id for card in cards))


def _of_chip(need: Need, cards: Sequence[Card]) -> list[Card]:
    return [card for card in cards if need.chip in (None, card.family)]
