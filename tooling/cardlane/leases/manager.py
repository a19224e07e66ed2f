"""Taking the cards and ports for one job, all or nothing, and in turn with the host's other runs."""

import contextlib
import math
import os
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from cardlane.config import AscendSettings
from cardlane.devices.cards import Card, is_healthy, why_not_free
from cardlane.devices.locks import LockFolder, holder_in_words, lock_name, write_note
from cardlane.devices.visibility import VISIBLE_DEVICES
from cardlane.leases.ports import PortBlock, claim_ports
from cardlane.leases.wait_queue import WaitQueue
from cardlane.scheduling.needs import Host, Need, choose_cards

CARDS_VARIABLE = "CARDLANE_CARDS"
INNER_FOLDER_VARIABLE = "CARDLANE_LEASE"
# Every job shares this lock, so one that holds it alone is alone on the host.
HOST = "host"


@dataclass(frozen=True)
class Lease:
    cards: tuple[Card, ...]
    # With the cards that the job keeps from others and doesn't use.
    held: tuple[Card, ...]
    ports: PortBlock
    descriptors: tuple[int, ...]
    release: contextlib.ExitStack


class LeaseManager:
    def __init__(
        self, settings: AscendSettings, locks: LockFolder | None, env: Mapping[str, str], scratch: Path
    ) -> None:
        """Without `locks` the cards are virtual: each run has its own, and runs share only the host and its ports."""
        self.settings = settings
        self._inner_name = "lease-ascend" if locks else "lease-virtual"
        outer = Path(env.get(INNER_FOLDER_VARIABLE, ""))
        self.outer_ids: list[str] | None = None
        if outer.name == self._inner_name and outer.is_dir():
            locks, self.outer_ids = LockFolder(outer), env.get(CARDS_VARIABLE, "").split(",")
        self._locks = locks or LockFolder(Path(tempfile.gettempdir(), "cardlane-virtual-leases"))
        self._card_locks = locks or LockFolder(scratch / "cards")
        self._line = WaitQueue(self._locks)
        self._ours: set[str] = set()
        self._promised: dict[str, str] = {}
        self._last_leased: dict[str, float] = {}
        self._wanted: tuple[Card, ...] = ()
        self._host = Host((), ())
        # What stands in the way of each card that this run doesn't hold, and of each need that it has tried.
        self._leased: dict[Card, str] = {}
        self._occupied: dict[Card, str] = {}
        self._other_obstacles: dict[Need, tuple[str, str]] = {}

    def look_at(self, host: Host) -> None:
        """Call it with a new survey before each round of leases."""
        self._host = Host(host.cards, [card for card in host.visible if is_healthy(card, self.settings)])
        self._promised, self._leased, self._occupied, self._other_obstacles = self._line.promised(), {}, {}, {}
        for card in self._host.visible:
            if (name := lock_name(card)) in self._ours:
                continue
            if (note := self._card_locks.note(name)) is not None:
                self._leased[card], self._last_leased[name] = f"leased by {holder_in_words(note)}", time.monotonic()
            elif reason := why_not_free(card, self.settings):
                self._occupied[card] = reason
            elif name in self._promised:
                self._leased[card] = f"kept for {self._promised[name]}, which has waited longer"

    def within_reach(self) -> Host:
        """The cards that are free or this run's own."""
        return Host(
            self._host.cards, [card for card in self._host.visible if card not in self._leased | self._occupied]
        )

    def free_cards(self) -> list[Card]:
        return [card for card in self.within_reach().visible if lock_name(card) not in self._ours]

    def is_occupied(self, card: Card) -> bool:
        """Whether it is in use, and not under a lease."""
        return card in self._occupied

    def try_lease(self, need: Need, purpose: str) -> Lease | None:
        while chosen := choose_cards(need, free := self.free_cards(), self._host):
            if need.alone and len(free) < len(self._host.visible):
                break
            held = tuple(free) if need.alone else chosen
            with contextlib.ExitStack() as stack:
                descriptors: list[int] = []
                for name in (HOST, *_port_names(need)):
                    if not self._take(self._locks, name, name == HOST and not need.alone, purpose, descriptors, stack):
                        self._other_obstacles[need] = name, self._in_use_by(name)
                        return None
                for card in held:
                    if not self._take(self._card_locks, lock_name(card), False, purpose, descriptors, stack):
                        self._leased[card] = "leased by another run"
                        break
                else:
                    return self._complete(need, chosen[: need.cards], held, descriptors, stack)
        return None

    def variables(self, lease: Lease, env: Mapping[str, str], folder: Path) -> dict[str, str]:
        """What tells a process of its lease. A run that it starts keeps its own locks in a part of `folder`."""
        (folder / self._inner_name).mkdir()
        ids = ",".join(str(card.id) for card in lease.cards)
        inner = {INNER_FOLDER_VARIABLE: str(folder / self._inner_name)}
        return {VISIBLE_DEVICES: ids, CARDS_VARIABLE: ids, **inner, **lease.ports.variables(env)}

    def obstacles(self, need: Need) -> str:
        busy = sorted((card.id, reason) for card, reason in (self._leased | self._occupied).items())
        _, other = self._other_obstacles.get(need, ("", ""))
        return other or "; ".join(f"card {number}: {reason}" for number, reason in busy)

    def queue_for(self, need: Need, purpose: str) -> None:
        """Have later runs leave alone what the need waits for. Cards are never kept idle for one that can't be met."""
        recently = time.monotonic() - self.settings.drain_timeout
        coming = [
            card
            for card in self._host.visible
            if card not in self._occupied or self._last_leased.get(lock_name(card), -math.inf) > recently
        ]
        blocked_at, _ = self._other_obstacles.get(need, (HOST, ""))
        if self._ours and not self._leased:
            wanted = []  # It waits for this run's own jobs.
        elif blocked_at != HOST:
            wanted = _port_names(need)
        elif need.alone:
            wanted = [HOST, *map(lock_name, coming)] if len(coming) == len(self._host.visible) else []
        else:
            wanted = list(map(lock_name, self._cards_to_wait_for(need, coming)))
        if wanted:
            self._line.join(wanted, purpose)
        else:
            self.leave_queue()

    def leave_queue(self) -> None:
        self._line.leave()
        self._wanted = ()

    def _cards_to_wait_for(self, need: Need, coming: Sequence[Card]) -> tuple[Card, ...]:
        """The same ones as before where that can be, or those that had been kept free would be lost again."""
        same = [card for card in coming if lock_name(card) in map(lock_name, self._wanted)]
        unpromised = [card for card in coming if lock_name(card) not in self._promised]
        choices = (choose_cards(need, cards, self._host) for cards in (same, unpromised, coming))
        self._wanted = next(filter(None, choices), ())
        return self._wanted

    def _take(
        self, locks: LockFolder, name: str, shared: bool, purpose: str, taken: list[int], stack: contextlib.ExitStack
    ) -> bool:
        if name in self._promised or (descriptor := locks.take(name, shared=shared)) is None:
            return False
        stack.callback(os.close, descriptor)
        taken.append(descriptor)
        if not shared:
            write_note(descriptor, purpose)
        return True

    def _in_use_by(self, name: str) -> str:
        what = "the whole host" if name == HOST else name.replace("-", " ")
        if name in self._promised:
            return f"{what}: kept for {self._promised[name]}, which has waited longer"
        note = self._locks.note(name)
        return f"{what}: " + ("other jobs are running" if note is None else f"leased by {holder_in_words(note)}")

    def _complete(
        self,
        need: Need,
        cards: tuple[Card, ...],
        held: tuple[Card, ...],
        descriptors: list[int],
        stack: contextlib.ExitStack,
    ) -> Lease | None:
        if (ports := claim_ports(avoided=need.ports)) is None:
            self._other_obstacles[need] = HOST, "every block of ports has one in use"
            return None
        stack.enter_context(ports.claim)
        names = set(map(lock_name, held))
        self._ours |= names
        stack.callback(self._ours.difference_update, names)
        stack.callback(lambda: self._last_leased.update(dict.fromkeys(names, time.monotonic())))
        # To the back of the line, so that runs take turns.
        self.leave_queue()
        return Lease(cards, held, ports, (*descriptors, ports.claim.fileno()), stack.pop_all())


def _port_names(need: Need) -> list[str]:
    return [f"port-{port}" for port in sorted(need.ports)]
