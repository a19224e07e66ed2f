"""A block of ports for each job.

A block is claimed by binding its last port. That holds across users, and across containers on the host's network,
with no folder to share, and it ends with the last process that keeps the socket.
"""

import errno
import socket
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

BLOCK_SIZE = 96
# Above Linux's usual automatic ports, HCCL's default block, and the ranges that Mooncake and vLLM's tests draw from.
PREFERRED = range(61000, 65500 - BLOCK_SIZE, BLOCK_SIZE)
SPARE = range(10000, 20000 - BLOCK_SIZE, BLOCK_SIZE)
AUTOMATIC_RANGE_FILE = Path("/proc/sys/net/ipv4/ip_local_port_range")

# HCCL takes 32 ports from its base, and vLLM ten from its data-parallel master's.
HCCL_OFFSET, RENDEZVOUS_OFFSET, DATA_PARALLEL_OFFSET, HARNESS_OFFSET = 0, 32, 33, 43


@dataclass(frozen=True)
class PortBlock:
    first: int
    claim: socket.socket

    @property
    def last(self) -> int:
        return self.first + BLOCK_SIZE - 1

    def default_variables(self) -> dict[str, str]:
        # VLLM_PORT stays unset. With it, vLLM's get_open_port() gives every caller the same port until one binds it.
        return {
            "HCCL_IF_BASE_PORT": str(self.first + HCCL_OFFSET),
            "MASTER_PORT": str(self.first + RENDEZVOUS_OFFSET),
            "VLLM_DP_MASTER_PORT": str(self.first + DATA_PARALLEL_OFFSET),
        }

    def harness_range(self) -> str:
        return f"{self.first + HARNESS_OFFSET}-{self.last - 1}"


def claim_ports() -> PortBlock | None:
    for first in _candidates():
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
