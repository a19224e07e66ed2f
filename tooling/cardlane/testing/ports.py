"""Find TCP ports that nothing else is using."""

import contextlib
import os
import socket

HIGHEST_PORT = 65535
KERNEL_ATTEMPTS = 1000

# A port stays reserved for as long as this process lives.
_reservations: list[contextlib.ExitStack] = []


def free_port() -> int:
    """Return a free TCP port from the job's own block.

    The kernel chooses the port once that block is used up, and under plain pytest.
    """
    return find_free_ports(1)


def find_free_ports(count: int) -> int:
    """Return the first of `count` free ports in a row."""
    leased = _read_leased_ports()
    for first in range(leased.start, leased.stop - count + 1):
        if _reserve_all(range(first, first + count)):
            return first
    for _ in range(KERNEL_ATTEMPTS):
        first = _ask_kernel_for_port()
        end = first + count
        if end <= HIGHEST_PORT and all(_is_free(port) for port in range(first, end)):
            return first
    raise OSError(f"There are no {count} free ports in a row.")


def _read_leased_ports() -> range:
    block = os.environ.get("CARDLANE_PORTS")
    if not block:
        return range(0)
    first, last = block.split("-")
    return range(int(first), int(last) + 1)


def _reserve_all(ports: range) -> bool:
    """Reserve all the ports or none, so that ranks which ask at the same moment get different ports."""
    with contextlib.ExitStack() as reservation:
        for port in ports:
            try:
                # Only one process at a time can bind a socket to this name.
                lock = reservation.enter_context(socket.socket(socket.AF_UNIX))
                lock.bind(f"\0cardlane-port-{port}")
            except OSError:
                return False
            if not _is_free(port):
                return False
        _reservations.append(reservation.pop_all())
    return True


def _ask_kernel_for_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        _host, port = probe.getsockname()
    return int(port)


def _is_free(port: int) -> bool:
    try:
        with socket.socket() as probe:
            probe.bind(("", port))
    except OSError:
        return False
    return True
