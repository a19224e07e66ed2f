"""A block of ports for each job.

A block is claimed by binding its last port. That holds across users, and across containers on the host's network,
with no folder to share, and it ends with the last process that keeps the socket.
"""

import errno
import re
import socket
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

BLOCK_SIZE = 96
# Above Linux's usual automatic ports, HCCL's default block, and the ranges that Mooncake and vLLM's tests draw from.
PREFERRED = range(61000, 65500 - BLOCK_SIZE, BLOCK_SIZE)
SPARE = range(10000, 20000 - BLOCK_SIZE, BLOCK_SIZE)
AUTOMATIC_RANGE_FILE = Path("/proc/sys/net/ipv4/ip_local_port_range")

# HCCL takes 32 ports from its base, and vLLM ten from its data-parallel master's.
HCCL_OFFSET, RENDEZVOUS_OFFSET, DATA_PARALLEL_OFFSET, HARNESS_OFFSET = 0, 32, 33, 43
# VLLM_PORT stays unset. With it, vLLM's get_open_port() gives every caller the same port until one binds it.
GIVEN = {
    "HCCL_IF_BASE_PORT": HCCL_OFFSET,
    "MASTER_PORT": RENDEZVOUS_OFFSET,
    "VLLM_DP_MASTER_PORT": DATA_PARALLEL_OFFSET,
}
# How many ports each variable takes from its value upwards. vLLM's scan from VLLM_PORT takes a few for each engine.
SPANS = {"HCCL_IF_BASE_PORT": 32, "MASTER_PORT": 1, "VLLM_DP_MASTER_PORT": 10, "VLLM_PORT": 10}
HARNESS_VARIABLE = "CARDLANE_PORTS"


@dataclass(frozen=True)
class PortBlock:
    first: int
    claim: socket.socket

    @property
    def last(self) -> int:
        return self.first + BLOCK_SIZE - 1

    def variables(self, env: Mapping[str, str]) -> dict[str, str]:
        """A value that the user set stays."""
        harness = f"{self.first + HARNESS_OFFSET}-{self.last - 1}"
        return {**_given(self.first), **_set_by_user(env), HARNESS_VARIABLE: harness}


def ports_set_in(env: Mapping[str, str]) -> frozenset[int]:
    """The ports that the user's own values take."""
    starts = {name: int(value) for name, value in _set_by_user(env).items() if re.fullmatch(r"\s*[0-9]{1,5}\s*", value)}
    return frozenset(port for name, start in starts.items() if start for port in range(start, start + SPANS[name]))


def _given(first: int) -> dict[str, str]:
    return {name: str(first + offset) for name, offset in GIVEN.items()}


def _set_by_user(env: Mapping[str, str]) -> dict[str, str]:
    """Inside a lease, the values that came with it are not the user's."""
    outer = re.match(r"[0-9]{1,5}", env.get(HARNESS_VARIABLE, ""))
    inherited = _given(int(outer[0]) - HARNESS_OFFSET) if outer else {}
    return {name: env[name] for name in SPANS if env.get(name) and env[name] != inherited.get(name)}


def claim_ports(avoided: frozenset[int]) -> PortBlock | None:
    for first in _candidates():
        if not avoided.isdisjoint(range(first, first + BLOCK_SIZE)):
            continue
        claim = socket.socket()
        if _binds(claim, "127.0.0.1", first + BLOCK_SIZE - 1) and all(
            map(_is_free, range(first, first + BLOCK_SIZE - 1))
        ):
            return PortBlock(first, claim)
        claim.close()
    return None


def _candidates() -> Iterator[int]:
    """Blocks that the kernel doesn't hand to outgoing connections come first."""
    low, high = map(int, AUTOMATIC_RANGE_FILE.read_text().split()) if AUTOMATIC_RANGE_FILE.exists() else (32768, 60999)
    yield from sorted((*PREFERRED, *SPARE), key=lambda first: first <= high and first + BLOCK_SIZE > low)


def _is_free(port: int) -> bool:
    with socket.socket() as probe:
        return _binds(probe, "", port)


def _binds(probe: socket.socket, host: str, port: int) -> bool:
    try:
        probe.bind((host, port))
    except OSError as error:
        if error.errno != errno.EADDRINUSE:
            raise
        return False
    return True
