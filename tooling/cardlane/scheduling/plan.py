"""The schedule: a pure function that `plan` and `run` share.

Whenever cards are free, the first job in some order that fits them starts. So no card idles while a job could use
it, however wrong the estimates are. What is searched for is the order, by playing candidates through.
"""

import heapq
import math
import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from cardlane.devices.cards import Card
from cardlane.scheduling.needs import Host, Need, choose_cards

# Starts that a search may play through. It counts steps, not time, so that the result is the same on every machine.
FULL_EFFORT = 60_000
CLOSE_ENOUGH = 1.002
SMALLEST_GAIN_SECONDS = 0.001


@dataclass(frozen=True)
class Task:
    key: int
    need: Need
    seconds: float


@dataclass(frozen=True)
class Slot:
    task: Task
    cards: tuple[Card, ...]
    start: float

    @property
    def end(self) -> float:
        return self.start + self.task.seconds


def schedule(
    tasks: Sequence[Task], host: Host, max_cards: int | None, running: Sequence[Slot] = (), effort: int = FULL_EFFORT
) -> list[Slot]:
    """In the order of their starts, counted from now. A task that the host's visible cards can't serve gets none."""
    board = _Simulation(tasks, host, max_cards, running)
    given = [at for at in range(len(tasks)) if board.fit(board.kinds[at], board.everything)]
    if not given:
        return []
    bound = board.bound(given)
    order = min(_first_orders(given, tasks, bound), key=lambda order: board.play(order)[0])
    length, _ = board.play(order)
    chance, current = random.Random(0), order
    for _ in range(min(effort // len(order), 10 * len(order) * (len(order) - 1))):
        if length <= bound * CLOSE_ENOUGH:
            break
        candidate = _neighbour(current, chance)
        # The search goes on from an equal one too: most gains lie a few neutral moves away.
        if (candidate_length := board.play(candidate)[0]) <= length:
            current = candidate
        if candidate_length < length - SMALLEST_GAIN_SECONDS:
            length, order = candidate_length, candidate
    return [Slot(tasks[at], board.cards_for(at, free), start) for at, free, start in board.play(order)[1]]


def _first_orders(given: list[int], tasks: Sequence[Task], bound: float) -> Iterator[list[int]]:
    """Wide jobs first leave no gaps, but a long narrow one can't wait for them all."""

    def widest(at: int) -> tuple[bool, int, float]:
        return not tasks[at].need.alone, -tasks[at].need.cards, -tasks[at].seconds

    yield given
    yield sorted(given, key=widest)
    yield sorted(given, key=lambda at: (tasks[at].seconds < bound / 3, widest(at)))
    yield sorted(given, key=lambda at: -tasks[at].seconds * tasks[at].need.cards)
    yield sorted(given, key=lambda at: -tasks[at].seconds)


def _neighbour(order: list[int], chance: random.Random) -> list[int]:
    changed, (one, other) = list(order), chance.sample(range(len(order)), 2)
    if chance.random() < 0.5:
        changed[one], changed[other] = changed[other], changed[one]
    else:
        changed.insert(one, changed.pop(other))
    return changed


class _Simulation:
    """The host's cards and the users' ports as the bits of one number, so that a play-through is cheap."""

    def __init__(self, tasks: Sequence[Task], host: Host, max_cards: int | None, running: Sequence[Slot]) -> None:
        self.host, self.limit = host, max_cards or math.inf
        self.seconds = [task.seconds for task in tasks]
        numbers: dict[Need, int] = {}
        self.kinds = [numbers.setdefault(task.need, len(numbers)) for task in tasks]
        self.needs = list(numbers)
        ports = sorted({port for need in self.needs for port in need.ports})
        self.card_bits = {card.id: 1 << at for at, card in enumerate(host.visible)}
        self.port_bits = {port: 1 << at for at, port in enumerate(ports, len(host.visible))}
        self.everything = (1 << len(host.visible) + len(ports)) - 1
        self.running = sorted(
            (slot.end, self._bits(slot.task.need, slot.cards), slot.task.need.cards) for slot in running
        )
        self._fits: dict[tuple[int, int], int] = {}

    def bound(self, order: Sequence[int]) -> float:
        spans = [(self.seconds[at], self.needs[self.kinds[at]].cards) for at in order]
        spans += [(end, cards) for end, _, cards in self.running]
        card_seconds = sum(seconds * cards for seconds, cards in spans)
        return max(max(spans)[0], card_seconds / min(len(self.card_bits), self.limit))

    def play(self, order: Sequence[int]) -> tuple[float, list[tuple[int, int, float]]]:
        """When the last task ends, and each task with what was free at its start, and the start."""
        queues: dict[int, list[int]] = defaultdict(list)
        for rank in reversed(range(len(order))):
            queues[self.kinds[order[rank]]].append(rank)
        ends, starts, now, free = list(self.running), [], 0.0, self.everything
        in_use = sum(cards for _, _, cards in ends)
        for _, bits, _ in ends:
            free &= ~bits
        while queues:
            first = kind = len(order)
            for candidate, queue in queues.items() if free else ():
                if (
                    queue[-1] < first
                    and self.fit(candidate, free)
                    and in_use + self.needs[candidate].cards <= self.limit
                ):
                    first, kind = queue[-1], candidate
            if first == len(order):
                now = max(now, ends[0][0])
                while ends and ends[0][0] <= now:
                    _, bits, cards = heapq.heappop(ends)
                    free, in_use = free | bits, in_use - cards
                continue
            queues[kind].pop()
            if not queues[kind]:
                del queues[kind]
            bits, cards = self.fit(kind, free), self.needs[kind].cards
            starts.append((order[first], free, now))
            heapq.heappush(ends, (now + self.seconds[order[first]], bits, cards))
            free, in_use = free & ~bits, in_use + cards
        return max(ends)[0], starts

    def fit(self, kind: int, free: int) -> int:
        """The bits that a task of this kind would take, or 0 where it can't start."""
        if (bits := self._fits.get((kind, free))) is None:
            need = self.needs[kind]
            cards = choose_cards(need, self._free_cards(free), self.host) if need.cards <= self.limit else None
            wanted = self._bits(need, cards) if cards else 0
            bits = self._fits[kind, free] = wanted if wanted & free == wanted else 0
        return bits

    def cards_for(self, at: int, free: int) -> tuple[Card, ...]:
        need = self.needs[self.kinds[at]]
        if need.alone:
            return (choose_cards(need, self.host.visible, self.host) or ())[: need.cards]
        return tuple(sorted(self._free_cards(self.fit(self.kinds[at], free)), key=lambda card: card.id)[: need.cards])

    def _free_cards(self, free: int) -> list[Card]:
        return [card for card in self.host.visible if self.card_bits[card.id] & free]

    def _bits(self, need: Need, cards: Sequence[Card]) -> int:
        if need.alone:
            return self.everything
        ports = sum(self.port_bits.get(port, 0) for port in need.ports)
        return ports + sum(self.card_bits.get(card.id, 0) for card in cards)
