"""Ports that nothing else is using."""

import contextlib
import os
import socket
from collections.abc import Iterator

HIGHEST_PORT = 65535
AUTOMATIC_TRIES = 1000

_reservations: list[contextlib.ExitStack] = []


def free_port() -> int:
    """A free TCP port from the job's own block; from the kernel once that is used up, or under plain pytest."""
    return free_ports(1)


def free_ports(span: int) -> int:
    """The first of `span` free ports in a row."""
    for first in _leased_starts(span):
        with contextlib.ExitStack() as reservation:
            if all(_reserve(port, reservation) and _is_free(port) for port in range(first, first + span)):
                _reservations.append(reservation.pop_all())
                return first
    for _ in range(AUTOMATIC_TRIES):
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            first = int(probe.getsockname()[1])
        if first + span <= HIGHEST_PORT and all(map(_is_free, range(first, first + span))):
            return first
    raise OSError(f"There are no {span} free ports in a row.")


def _leased_starts(span: int) -> Iterator[int]:
    if leased := os.environ.get("CARDLANE_PORTS"):
        first, last = map(int, leased.split("-"))
        yield from range(first, last - span + 2)


def _reserve(port: int, reservation: contextlib.ExitStack) -> bool:
    """A name that only one process can hold, so that ranks which ask at the same moment get different ports."""
    try:
        reservation.enter_context(socket.socket(socket.AF_UNIX)).bind(f"\0cardlane-port-{port}")
    except OSError:
        return False
    return True


def _is_free(port: int) -> bool:
    try:
        with socket.socket() as probe:
            probe.bind(("", port))
    except OSError:
        return False
    return True
