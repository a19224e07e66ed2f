"""The schedule: a pure function that `plan` and `run` share.

Whenever cards are free, the first job in some order that fits them starts. So no card idles while a job could use
it, however wrong the estimates are. What is searched for is the order, by simulating candidates.
"""

import heapq
import math
import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from cardlane.devices.cards import Card
from cardlane.scheduling.needs import Host, Need, choose_cards

# The starts that a search may simulate. It counts steps, not time, so that the result is the same on every machine.
FULL_EFFORT = 60_000
# The search ends when the schedule is no longer than its lower bound times this.
CLOSE_ENOUGH = 1.002
SMALLEST_GAIN_SECONDS = 0.001
# Few tasks have few orders, so their search is shorter.
STEPS_PER_PAIR = 10


@dataclass(frozen=True)
class Task:
    """A job as the schedule sees it. `key` is the caller's own number for it."""

    key: int
    need: Need
    seconds: float


@dataclass(frozen=True)
class Slot:
    """A task with its cards and its start, in seconds from now."""

    task: Task
    cards: tuple[Card, ...]
    start: float

    @property
    def end(self) -> float:
        return self.start + self.task.seconds


def schedule(
    tasks: Sequence[Task], host: Host, max_cards: int | None, running: Sequence[Slot] = (), effort: int = FULL_EFFORT
) -> list[Slot]:
    """Give each task a slot, in the order of their starts. A task that the visible cards can't serve gets none."""
    simulation = _Simulation(tasks, host, max_cards, running)
    # An order is a list of indexes into `tasks`.
    given_order = [index for index in range(len(tasks)) if simulation.can_ever_start(index)]
    if not given_order:
        return []
    bound = simulation.lower_bound(given_order)
    order = min(_obvious_orders(given_order, tasks, bound), key=simulation.measure)
    order = _improve(order, simulation, bound, effort)
    _, starts = simulation.simulate(order)
    return [Slot(tasks[index], simulation.cards_for(index, free), start) for index, free, start in starts]


def _obvious_orders(given_order: list[int], tasks: Sequence[Task], bound: float) -> Iterator[list[int]]:
    """Yield the orders to start from. Wide jobs first leave no gaps, but a long narrow one can't wait for them all."""

    def widest_first(index: int) -> tuple[bool, int, float]:
        task = tasks[index]
        return not task.need.alone, -task.need.cards, -task.seconds

    yield given_order
    yield sorted(given_order, key=widest_first)
    yield sorted(given_order, key=lambda index: (tasks[index].seconds < bound / 3, widest_first(index)))
    yield sorted(given_order, key=lambda index: -tasks[index].seconds * tasks[index].need.cards)
    yield sorted(given_order, key=lambda index: -tasks[index].seconds)


def _improve(order: list[int], simulation: "_Simulation", bound: float, effort: int) -> list[int]:
    """Search for a better order by small random changes."""
    generator = random.Random(0)
    best_order = order
    best_length = simulation.measure(order)
    pairs = len(order) * (len(order) - 1)
    for _ in range(min(effort // len(order), STEPS_PER_PAIR * pairs)):
        if best_length <= bound * CLOSE_ENOUGH:
            break
        candidate = _mutate(order, generator)
        length = simulation.measure(candidate)
        # The search goes on from an equal one too: most gains lie a few neutral moves away.
        if length <= best_length:
            order = candidate
        if length < best_length - SMALLEST_GAIN_SECONDS:
            best_order = candidate
            best_length = length
    return best_order


def _mutate(order: list[int], generator: random.Random) -> list[int]:
    """Return a copy in which two tasks are swapped, or one is moved."""
    changed = list(order)
    one, other = generator.sample(range(len(order)), 2)
    if generator.random() < 0.5:
        changed[one] = order[other]
        changed[other] = order[one]
    else:
        changed.insert(one, changed.pop(other))
    return changed


class _Simulation:
    """Works out when each task would start, for a given order.

    A search simulates thousands of orders. So the host's cards and the users' ports are the bits of one number, and
    tasks with equal needs share a kind, which is an index into `needs`.
    """

    def __init__(self, tasks: Sequence[Task], host: Host, max_cards: int | None, running: Sequence[Slot]) -> None:
        self.host = host
        self.limit = max_cards or math.inf
        self.seconds = [task.seconds for task in tasks]
        self.needs = list(dict.fromkeys(task.need for task in tasks))
        kind_by_need = {need: kind for kind, need in enumerate(self.needs)}
        self.kinds = [kind_by_need[task.need] for task in tasks]

        ports = sorted({port for need in self.needs for port in need.ports})
        self.card_bits = {card.id: 1 << bit for bit, card in enumerate(host.visible)}
        self.port_bits = {port: 1 << bit for bit, port in enumerate(ports, len(host.visible))}
        self.all_bits = (1 << (len(host.visible) + len(ports))) - 1

        # A heap with the end, the bits and the number of cards of each running task.
        self.running = sorted(
            (slot.end, self._to_bits(slot.task.need, slot.cards), slot.task.need.cards) for slot in running
        )
        self._fits: dict[tuple[int, int], int] = {}

    def can_ever_start(self, index: int) -> bool:
        return self._fit(self.kinds[index], self.all_bits) != 0

    def lower_bound(self, order: Sequence[int]) -> float:
        """Return a length that no schedule can beat: that of the longest task, or that of fully used cards."""
        spans = [(self.seconds[index], self.needs[self.kinds[index]].cards) for index in order]
        spans += [(end, cards) for end, _, cards in self.running]
        longest = max(seconds for seconds, _ in spans)
        card_seconds = sum(seconds * cards for seconds, cards in spans)
        return max(longest, card_seconds / min(len(self.card_bits), self.limit))

    def measure(self, order: Sequence[int]) -> float:
        """Return the time at which the last task ends."""
        length, _ = self.simulate(order)
        return length

    def simulate(self, order: Sequence[int]) -> tuple[float, list[tuple[int, int, float]]]:
        """Return the time at which the last task ends, and for each task its index, the free bits and its start."""
        queues = self._queue_by_kind(order)
        running = list(self.running)
        free = self.all_bits
        cards_left = self.limit
        for _, bits, cards in running:
            free &= ~bits
            cards_left -= cards

        starts = []
        now = 0.0
        while queues:
            kind = None
            if free:
                kind = self._find_next_kind(queues, free, cards_left)
            if kind is None:
                now = max(now, running[0][0])
                while running and running[0][0] <= now:
                    _, bits, cards = heapq.heappop(running)
                    free |= bits
                    cards_left += cards
                continue

            index = order[queues[kind].pop()]
            if not queues[kind]:
                del queues[kind]
            bits = self._fits[kind, free]
            cards = self.needs[kind].cards
            starts.append((index, free, now))
            heapq.heappush(running, (now + self.seconds[index], bits, cards))
            free &= ~bits
            cards_left -= cards
        return max(running)[0], starts

    def cards_for(self, index: int, free: int) -> tuple[Card, ...]:
        """Return the cards that a task gets if it starts while these bits are free."""
        kind = self.kinds[index]
        need = self.needs[kind]
        if need.alone:
            chosen = choose_cards(need, self.host.visible, self.host) or ()
            return chosen[: need.cards]
        cards = sorted(self._to_cards(self._fit(kind, free)), key=lambda card: card.id)
        return tuple(cards[: need.cards])

    def _queue_by_kind(self, order: Sequence[int]) -> dict[int, list[int]]:
        """List each kind's positions in the order. The earliest comes last, where `pop` takes it."""
        queues: dict[int, list[int]] = defaultdict(list)
        for position in reversed(range(len(order))):
            queues[self.kinds[order[position]]].append(position)
        return queues

    def _find_next_kind(self, queues: dict[int, list[int]], free: int, cards_left: float) -> int | None:
        """Return the kind of the earliest task that can start now."""
        next_kind = None
        earliest = len(self.kinds)
        for kind, queue in queues.items():
            if queue[-1] >= earliest or self.needs[kind].cards > cards_left:
                continue
            # This is the search's innermost loop, so a known answer is taken without a call.
            bits = self._fits.get((kind, free))
            if bits is None:
                bits = self._fit(kind, free)
            if bits:
                next_kind = kind
                earliest = queue[-1]
        return next_kind

    def _fit(self, kind: int, free: int) -> int:
        """Return the bits that a task of this kind would take, or 0 if it can't start. The answer stays in `_fits`."""
        bits = self._fits.get((kind, free))
        if bits is None:
            bits = self._choose_bits(self.needs[kind], free)
            self._fits[kind, free] = bits
        return bits

    def _choose_bits(self, need: Need, free: int) -> int:
        if need.cards > self.limit:
            return 0
        cards = choose_cards(need, self._to_cards(free), self.host)
        if not cards:
            return 0
        wanted = self._to_bits(need, cards)
        if wanted & ~free:
            return 0
        return wanted

    def _to_cards(self, bits: int) -> list[Card]:
        return [card for card in self.host.visible if self.card_bits[card.id] & bits]

    def _to_bits(self, need: Need, cards: Sequence[Card]) -> int:
        if need.alone:
            return self.all_bits
        port_bits = sum(self.port_bits.get(port, 0) for port in need.ports)
        card_bits = sum(self.card_bits.get(card.id, 0) for card in cards)
        return port_bits + card_bits
