"""A block of ports for each job.

A block is claimed by binding its last port. That works across users, and across containers on the host's network,
with no folder to share, and it ends with the last process that keeps the socket.
"""

import errno
import re
import socket
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

BLOCK_SIZE = 96
# Above Linux's usual automatic ports, HCCL's default block, and the ranges that Mooncake and vLLM's tests draw from.
PREFERRED_STARTS = range(61000, 65500 - BLOCK_SIZE, BLOCK_SIZE)
SPARE_STARTS = range(10000, 20000 - BLOCK_SIZE, BLOCK_SIZE)
# The ports that the kernel hands to outgoing connections.
AUTOMATIC_RANGE_FILE = Path("/proc/sys/net/ipv4/ip_local_port_range")
USUAL_AUTOMATIC_RANGE = (32768, 60999)

# How many ports each variable takes from its value upwards. vLLM's scan from VLLM_PORT takes a few for each engine.
PORT_COUNTS = {"HCCL_IF_BASE_PORT": 32, "MASTER_PORT": 1, "VLLM_DP_MASTER_PORT": 10, "VLLM_PORT": 10}
# Where in a block each variable's ports begin.
# VLLM_PORT stays unset. With it, vLLM's get_open_port() gives every caller the same port until one binds it.
OFFSETS = {"HCCL_IF_BASE_PORT": 0, "MASTER_PORT": 32, "VLLM_DP_MASTER_PORT": 33}
# The rest of the block is for the harness's `free_port`.
HARNESS_OFFSET = 43
HARNESS_VARIABLE = "CARDLANE_PORTS"


@dataclass(frozen=True)
class PortBlock:
    first: int
    # The socket that is bound to the last port.
    claim: socket.socket

    @property
    def last(self) -> int:
        return self.first + BLOCK_SIZE - 1

    def variables(self, env: Mapping[str, str]) -> dict[str, str]:
        """Return the variables that give the block's ports to a job. A value that the user set stays."""
        harness_ports = f"{self.first + HARNESS_OFFSET}-{self.last - 1}"
        return {**_variables_of_block(self.first), **_variables_set_by_user(env), HARNESS_VARIABLE: harness_ports}


def ports_set_in(env: Mapping[str, str]) -> frozenset[int]:
    """Return the ports that the user's own values take."""
    ports: set[int] = set()
    for name, value in _variables_set_by_user(env).items():
        if not re.fullmatch(r"\s*[0-9]{1,5}\s*", value):
            continue
        first = int(value)
        # With 0, the kernel chooses a free port.
        if first != 0:
            ports.update(range(first, first + PORT_COUNTS[name]))
    return frozenset(ports)


def claim_ports(avoided: frozenset[int]) -> PortBlock | None:
    """Claim a block in which every port is free and none is to be avoided. Return None if there is no such block."""
    for first in _list_block_starts():
        ports = range(first, first + BLOCK_SIZE)
        if not avoided.isdisjoint(ports):
            continue
        claim = socket.socket()
        if _try_bind(claim, "127.0.0.1", ports[-1]) and all(_is_free(port) for port in ports[:-1]):
            return PortBlock(first, claim)
        claim.close()
    return None


def _variables_of_block(first: int) -> dict[str, str]:
    return {name: str(first + offset) for name, offset in OFFSETS.items()}


def _variables_set_by_user(env: Mapping[str, str]) -> dict[str, str]:
    """Return the port variables that are set, less those that came with a lease around this run."""
    inherited = {}
    outer_harness_port = re.match(r"[0-9]{1,5}", env.get(HARNESS_VARIABLE, ""))
    if outer_harness_port:
        inherited = _variables_of_block(int(outer_harness_port[0]) - HARNESS_OFFSET)
    return {name: env[name] for name in PORT_COUNTS if env.get(name) and env[name] != inherited.get(name)}


def _list_block_starts() -> list[int]:
    """Return the first port of every block. Blocks that the kernel doesn't hand to outgoing connections come first."""
    low, high = USUAL_AUTOMATIC_RANGE
    if AUTOMATIC_RANGE_FILE.exists():
        low, high = map(int, AUTOMATIC_RANGE_FILE.read_text().split())

    def overlaps_automatic_range(first: int) -> bool:
        return first <= high and first + BLOCK_SIZE > low

    return sorted([*PREFERRED_STARTS, *SPARE_STARTS], key=overlaps_automatic_range)


def _is_free(port: int) -> bool:
    with socket.socket() as probe:
        return _try_bind(probe, "", port)


def _try_bind(sock: socket.socket, host: str, port: int) -> bool:
    try:
        sock.bind((host, port))
    except OSError as error:
        if error.errno != errno.EADDRINUSE:
            raise
        return False
    return True
