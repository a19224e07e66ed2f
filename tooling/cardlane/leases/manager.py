"""Take the cards and ports for one job, all or nothing, and in turn with the host's other runs."""

import contextlib
import math
import os
import tempfile
import time
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from cardlane.config import AscendSettings
from cardlane.devices.cards import Card
from cardlane.devices.locks import LockFolder, holder_in_words, lock_name, write_note
from cardlane.devices.visibility import VISIBLE_DEVICES
from cardlane.leases.availability import Availability, check_availability, describe_kept, describe_leased
from cardlane.leases.ports import PortBlock, claim_ports
from cardlane.leases.wait_queue import WaitQueue
from cardlane.scheduling.needs import Host, Need, choose_cards

CARDS_VARIABLE = "CARDLANE_CARDS"
INNER_FOLDER_VARIABLE = "CARDLANE_LEASE"
# Every job shares this lock, so a job that has it alone is alone on the host.
HOST_LOCK = "host"
VIRTUAL_LOCK_FOLDER = "cardlane-virtual-leases"


@dataclass(frozen=True)
class Lease:
    # The cards that the job uses.
    cards: tuple[Card, ...]
    # Those, and the cards that the job only keeps from others.
    held: tuple[Card, ...]
    ports: PortBlock
    # The lease lasts as long as any process has these open.
    descriptors: tuple[int, ...]
    release: contextlib.ExitStack


@dataclass(frozen=True)
class _Obstacle:
    """Something other than a busy card that has prevented a lease."""

    description: str
    is_users_port: bool = False


class _LockSet:
    """The locks that one try at a lease has taken so far. Closing `release` gives them back."""

    def __init__(self, purpose: str, promised: Collection[str]) -> None:
        self._purpose = purpose
        self._promised = promised
        self.descriptors: list[int] = []
        self.release = contextlib.ExitStack()

    def take(self, folder: LockFolder, name: str, *, shared: bool = False) -> bool:
        """Add a lock, unless it is taken or a run ahead in the queue waits for it. Tell whether it was added."""
        if name in self._promised:
            return False
        descriptor = folder.take(name, shared=shared)
        if descriptor is None:
            return False
        self.release.callback(os.close, descriptor)
        self.descriptors.append(descriptor)
        if not shared:
            write_note(descriptor, self._purpose)
        return True


class LeaseManager:
    """The leases of one run. Each round is `begin_round`, then any number of `try_lease`, then `queue_for`."""

    def __init__(
        self, settings: AscendSettings, locks: LockFolder | None, env: Mapping[str, str], scratch: Path
    ) -> None:
        """Without `locks` the cards are virtual: each run has its own, and runs share only the host and its ports."""
        self.settings = settings
        if locks:
            self._inner_folder_name = "lease-ascend"
            self._host_locks = locks
            self._card_locks = locks
        else:
            self._inner_folder_name = "lease-virtual"
            self._host_locks = LockFolder(Path(tempfile.gettempdir(), VIRTUAL_LOCK_FOLDER))
            self._card_locks = LockFolder(scratch / "cards")

        # A run inside a lease of the same backend divides that lease, whose cards have these ids.
        self.outer_ids: list[str] | None = None
        outer_folder = Path(env.get(INNER_FOLDER_VARIABLE, ""))
        if outer_folder.name == self._inner_folder_name and outer_folder.is_dir():
            self.outer_ids = env.get(CARDS_VARIABLE, "").split(",")
            self._host_locks = LockFolder(outer_folder)
            self._card_locks = self._host_locks

        self._queue = WaitQueue(self._host_locks)
        self._awaited_cards: tuple[Card, ...] = ()
        self._own_card_locks: set[str] = set()
        # When each card was last seen under any run's lease, by the name of its lock.
        self._last_leased: dict[str, float] = {}

        # What this round knows. `begin_round` replaces all three.
        self._availability = Availability(Host((), ()))
        self._promised: dict[str, str] = {}
        self._obstacles: dict[Need, _Obstacle] = {}

    def begin_round(self, host: Host) -> None:
        """Begin a round of leases, with the cards as they are now."""
        self._promised = self._queue.promised()
        self._obstacles = {}
        self._availability = check_availability(
            host, self.settings, self._card_locks, self._own_card_locks, self._promised
        )
        self._note_leased(_lock_names(self._availability.leased))

    def reachable_host(self) -> Host:
        """Return the host with only the cards that are free or this run's own."""
        return self._availability.reachable_host()

    def free_cards(self) -> list[Card]:
        return [card for card in self.reachable_host().visible if lock_name(card) not in self._own_card_locks]

    def is_occupied(self, card: Card) -> bool:
        """Tell whether the card is in use without a lease."""
        return card in self._availability.occupied

    def try_lease(self, need: Need, purpose: str) -> Lease | None:
        """Lease what the need asks for, or return None if that isn't possible now."""
        host = self._availability.host
        while True:
            free = self.free_cards()
            chosen = choose_cards(need, free, host)
            if not chosen:
                return None
            held = chosen
            if need.alone:
                if len(free) < len(host.visible):
                    return None
                held = tuple(free)
            locks = _LockSet(purpose, self._promised)
            with locks.release:
                if not self._lock_host_and_ports(need, locks):
                    return None
                # Where another run was quicker to one of the cards, others may still do.
                if self._lock_cards(held, locks):
                    return self._finish_lease(need, chosen[: need.cards], held, locks)

    def variables(self, lease: Lease, env: Mapping[str, str], folder: Path) -> dict[str, str]:
        """Return the variables that tell a process of its lease. A run that it starts keeps its locks in `folder`."""
        inner_folder = folder / self._inner_folder_name
        inner_folder.mkdir()
        ids = ",".join(str(card.id) for card in lease.cards)
        return {
            VISIBLE_DEVICES: ids,
            CARDS_VARIABLE: ids,
            INNER_FOLDER_VARIABLE: str(inner_folder),
            **lease.ports.variables(env),
        }

    def obstacles(self, need: Need) -> str:
        """Say why the need got no lease in this round."""
        if need in self._obstacles:
            return self._obstacles[need].description
        return self._availability.describe_busy_cards()

    def queue_for(self, need: Need, purpose: str) -> None:
        """Have later runs leave alone what the need waits for. Cards are never kept idle for one that can't be met."""
        names = self._locks_to_wait_for(need)
        if names:
            self._queue.join(names, purpose)
        else:
            self.leave_queue()

    def leave_queue(self) -> None:
        self._queue.leave()
        self._awaited_cards = ()

    def _lock_host_and_ports(self, need: Need, locks: _LockSet) -> bool:
        if not locks.take(self._host_locks, HOST_LOCK, shared=not need.alone):
            self._obstacles[need] = _Obstacle(f"the whole host: {self._why_taken(HOST_LOCK)}")
            return False
        for port in sorted(need.ports):
            name = _port_lock_name(port)
            if not locks.take(self._host_locks, name):
                self._obstacles[need] = _Obstacle(f"port {port}: {self._why_taken(name)}", is_users_port=True)
                return False
        return True

    def _why_taken(self, name: str) -> str:
        if name in self._promised:
            return describe_kept(self._promised[name])
        note = self._host_locks.note(name)
        if note is None:
            return "other jobs are running"
        return describe_leased(holder_in_words(note))

    def _lock_cards(self, cards: Sequence[Card], locks: _LockSet) -> bool:
        for card in cards:
            if not locks.take(self._card_locks, lock_name(card)):
                self._availability = self._availability.with_leased(card)
                return False
        return True

    def _finish_lease(
        self, need: Need, cards: tuple[Card, ...], held: tuple[Card, ...], locks: _LockSet
    ) -> Lease | None:
        """Add a block of ports, and hand the locks over to a lease."""
        ports = claim_ports(avoided=need.ports)
        if ports is None:
            self._obstacles[need] = _Obstacle("every block of ports has a port that is in use")
            return None
        locks.release.enter_context(ports.claim)
        names = _lock_names(held)
        self._own_card_locks.update(names)
        locks.release.callback(self._own_card_locks.difference_update, names)
        locks.release.callback(self._note_leased, names)
        # To the back of the queue, so that runs take turns.
        self.leave_queue()
        descriptors = (*locks.descriptors, ports.claim.fileno())
        return Lease(cards, held, ports, descriptors, locks.release.pop_all())

    def _note_leased(self, names: Sequence[str]) -> None:
        for name in names:
            self._last_leased[name] = time.monotonic()

    def _locks_to_wait_for(self, need: Need) -> list[str]:
        availability = self._availability
        if self._own_card_locks and not availability.leased and not availability.kept:
            # The need waits only for this run's own jobs.
            return []
        if need in self._obstacles and self._obstacles[need].is_users_port:
            return [_port_lock_name(port) for port in need.ports]
        candidates = [card for card in availability.host.visible if self._will_come_free(card)]
        if not need.alone:
            self._awaited_cards = self._choose_cards_to_wait_for(need, candidates)
            return _lock_names(self._awaited_cards)
        if len(candidates) < len(availability.host.visible):
            return []
        return [HOST_LOCK, *_lock_names(candidates)]

    def _will_come_free(self, card: Card) -> bool:
        """Tell whether waiting for a card makes sense. One in use without a lease counts only just after a lease."""
        if not self.is_occupied(card):
            return True
        last_leased = self._last_leased.get(lock_name(card), -math.inf)
        return time.monotonic() - last_leased < self.settings.drain_timeout

    def _choose_cards_to_wait_for(self, need: Need, candidates: Sequence[Card]) -> tuple[Card, ...]:
        """Choose the same cards as before if possible, or those that have been kept free would be lost again."""
        awaited = _lock_names(self._awaited_cards)
        same_as_before = [card for card in candidates if lock_name(card) in awaited]
        not_promised = [card for card in candidates if lock_name(card) not in self._promised]
        for cards in (same_as_before, not_promised, candidates):
            chosen = choose_cards(need, cards, self._availability.host)
            if chosen:
                return chosen
        return ()


def _lock_names(cards: Collection[Card]) -> list[str]:
    return [lock_name(card) for card in cards]


def _port_lock_name(port: int) -> str:
    return f"port-{port}"
