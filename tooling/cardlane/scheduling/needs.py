"""What a job needs of a host, and which cards would give it."""

import functools
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

from cardlane.config import AscendSettings, Lane
from cardlane.devices.cards import Card, is_healthy
from cardlane.devices.placement import describe_rules, place
from cardlane.devices.visibility import VISIBLE_DEVICES
from cardlane.errors import HostError
from cardlane.events import LaneLeftOut
from cardlane.lanes import Job
from cardlane.phrases import counted


@dataclass(frozen=True)
class Host:
    """The cards at one moment, and those of them that this run may use."""

    cards: Sequence[Card]
    visible: Sequence[Card]


@dataclass(frozen=True)
class Need:
    """What a job asks of a host. Jobs with equal needs are of one kind."""

    cards: int
    chip: str | None = None
    # The ports that the user set. Jobs that share one take turns.
    ports: frozenset[int] = frozenset()
    # No other job may run on the host.
    alone: bool = False
    # Ids 0 to cards - 1, where a test's literal ids and torch's count agree.
    first_ids: bool = False


class MisfitError(HostError):
    """Lanes that the run must have don't fit the host, even when all its cards are free."""

    def __init__(self, misfits: Mapping[str, str]) -> None:
        super().__init__("\n".join(f"Lane {lane} {reason}" for lane, reason in misfits.items()))
        # The reasons by lane, as `why_it_cannot_fit` gives them.
        self.misfits = misfits


def need_of(job: Job, ports: frozenset[int], *, any_chip: bool) -> Need:
    """Return what a job needs. `ports` are those that the user has set in the job's environment."""
    chip = job.lane.chip
    if any_chip:
        chip = None
    exclusive = job.exclusive
    return Need(job.lane.cards, chip, ports, alone=exclusive, first_ids=exclusive)


def choose_cards(need: Need, available: Sequence[Card], host: Host) -> tuple[Card, ...] | None:
    """Choose the cards to lease, by ascending id. The job gets the first `need.cards` of them."""
    eligible = _filter_by_chip(need, available)
    if need.first_ids:
        eligible = [card for card in eligible if card.id < need.cards]
        if len(eligible) == need.cards:
            return tuple(sorted(eligible, key=lambda card: card.id))
    return place(need.cards, eligible, host.cards)


def why_it_cannot_fit(need: Need, host: Host, settings: AscendSettings, max_cards: int | None) -> str | None:
    """Say why the need couldn't be met even on an idle host, with the cure. The sentence lacks its subject."""
    needs = f"needs {counted(need.cards, 'card')}"
    if max_cards is not None and need.cards > max_cards:
        return f"{needs}, and --max-cards allows {max_cards}."
    if len(host.cards) < need.cards:
        return f"{needs}, and this host has {len(host.cards)}. Use a larger host, or --backend virtual."
    if len(host.visible) < need.cards:
        ids = f"{VISIBLE_DEVICES} leaves {len(host.visible)} of this host's logic ids ({format_ids(host.cards)})"
        return f"{needs}, and {ids}. Add ids to that variable, or unset it."

    of_chip = _filter_by_chip(need, host.visible)
    if len(of_chip) < need.cards:
        families = ", ".join(dict.fromkeys(card.family for card in host.visible))
        return f"{needs} of chip {need.chip}, and this host has {families}. Pass --any-chip to use those cards."

    healthy = [card for card in of_chip if is_healthy(card, settings)]
    if len(healthy) < need.cards:
        states = ", ".join(f"card {card.id} is {card.health}" for card in of_chip if card not in healthy)
        cure = "To accept that state, add it to tool.cardlane.ascend.health."
        return f"{needs}, and has {len(healthy)} healthy: {states}. {cure}"
    if place(need.cards, healthy, host.cards) is None:
        return f"{needs}, which cards {format_ids(healthy)} can't give. {describe_rules(host.cards)}"
    if choose_cards(need, healthy, host) is None:
        return f"needs {_describe_first_ids(need)} for an exclusive file, and may use only {format_ids(healthy)}."
    return None


def leave_out_what_cannot_fit(
    needs: Iterable[tuple[Job, Need]], find_reason: Callable[[Need], str | None], lanes: Sequence[Lane], are_named: bool
) -> list[LaneLeftOut]:
    """Leave out the default lanes that don't fit. Of one whose jobs differ in size, the sizes that fit still run.

    Raise MisfitError if the user has named the lanes, or if nothing is left.
    """
    find_reason = functools.cache(find_reason)
    sizes: dict[str, set[int]] = defaultdict(set)
    # By lane and size: the first job that doesn't fit, and why.
    misfits: dict[str, dict[int, tuple[Job, str]]] = defaultdict(dict)
    for job, need in needs:
        sizes[job.lane.name].add(need.cards)
        reason = find_reason(need)
        if reason:
            misfits[job.lane.name].setdefault(need.cards, (job, reason))

    whole_lanes = {}
    parts = []
    for lane, by_size in misfits.items():
        if are_named or set(by_size) == sizes[lane]:
            whole_lanes[lane] = _explain_misfit(*by_size[min(by_size)], has_other_sizes=len(sizes[lane]) > 1)
        else:
            parts += [LaneLeftOut(lane, f"Each {reason}", size) for size, (_, reason) in sorted(by_size.items())]
    return leave_out_misfits(whole_lanes, lanes, are_named) + parts


def _explain_misfit(job: Job, reason: str, *, has_other_sizes: bool) -> str:
    if not has_other_sizes:
        return reason
    name = job.targets[0]
    if job.variant:
        name += f" ({job.variant.name})"
    return f"has {name}, which {reason}"


def leave_out_misfits(misfits: Mapping[str, str], lanes: Sequence[Lane], are_named: bool) -> list[LaneLeftOut]:
    """Leave out the default lanes that don't fit. If the user named them, or none is left, raise MisfitError."""
    if misfits and (are_named or len(misfits) == len(lanes)):
        raise MisfitError(misfits)
    return describe_misfits(misfits)


def describe_misfits(misfits: Mapping[str, str]) -> list[LaneLeftOut]:
    """Make an event for each lane that doesn't fit."""
    return [LaneLeftOut(lane, f"It {reason}") for lane, reason in misfits.items()]


def format_ids(cards: Sequence[Card]) -> str:
    """List the cards' ids in ascending order, as in `0,1`."""
    ids = sorted(card.id for card in cards)
    return ",".join(map(str, ids))


def _describe_first_ids(need: Need) -> str:
    if need.cards == 1:
        return "id 0"
    return f"ids 0 to {need.cards - 1}"


def _filter_by_chip(need: Need, cards: Sequence[Card]) -> list[Card]:
    return [card for card in cards if need.chip in (None, card.family)]
