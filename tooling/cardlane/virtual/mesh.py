"""Sockets between every two ranks of a group, for the small messages of a decode step.

gloo hands each message through two more threads, which spin when the host has fewer cores than ranks. Here the calling
thread does the work, and sleeps while it waits. `process_group` decides what goes this way.
"""

import ctypes
import socket
import struct
import uuid
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor

import torch

from .storage import CPU

NUMBER = struct.Struct("q")


class Mesh:
    """One rank's connections. All ranks of the group must make theirs at the same point."""

    def __init__(self, gloo: torch.distributed.ProcessGroup, timeout: float) -> None:
        self.rank: int = gloo.rank()
        self.timeout = timeout
        self.peers: dict[int, socket.socket] = {}
        self._connect(gloo)
        for connection in self.peers.values():
            connection.settimeout(timeout)
        with socket.socket(socket.AF_UNIX) as probe:
            # A peer is at most two messages behind, so one of this size never waits for room.
            self.small_size = probe.getsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF) // 4
        self.senders = ThreadPoolExecutor(max(1, len(self.peers)), "virtual-hccl")

    def _connect(self, gloo: torch.distributed.ProcessGroup) -> None:
        own_name = uuid.uuid4().bytes
        with socket.socket(socket.AF_UNIX) as listener:
            listener.bind(_make_address(own_name))
            listener.listen(gloo.size())
            listener.settimeout(self.timeout)
            own = torch.tensor(list(own_name), dtype=torch.uint8, device=CPU)
            names = [torch.empty_like(own) for _ in range(gloo.size())]
            gloo.allgather([names], [own]).wait()
            for rank in range(self.rank):
                connection = socket.socket(socket.AF_UNIX)
                connection.connect(_make_address(bytes(names[rank].tolist())))
                connection.sendall(NUMBER.pack(self.rank))
                self.peers[rank] = connection
            for _ in range(self.rank + 1, gloo.size()):
                connection, _ = listener.accept()
                self.peers[_receive_number(connection)] = connection

    def exchange(self, outgoing: Sequence[torch.Tensor], incoming: Sequence[torch.Tensor]) -> None:
        """Send each rank its tensor of `outgoing`, and fill its contiguous tensor of `incoming` with what it sends."""
        try:
            sendings = [self._send(connection, outgoing[rank]) for rank, connection in self.peers.items()]
            incoming[self.rank].copy_(outgoing[self.rank])
            for rank, connection in self.peers.items():
                room = _view_bytes(incoming[rank])
                size = _receive_number(connection)
                if size != len(room):
                    raise RuntimeError(f"Rank {rank} sent {size} bytes where rank {self.rank} expected {len(room)}")
                _receive_into(connection, room)
            for sending in filter(None, sendings):
                sending.result()
        except OSError as error:
            raise RuntimeError(f"An HCCL collective failed on rank {self.rank}: {error}") from error

    def _send(self, connection: socket.socket, tensor: torch.Tensor) -> Future[None] | None:
        tensor = tensor.contiguous()
        message = NUMBER.pack(tensor.nbytes) + _view_bytes(tensor)
        if len(message) > self.small_size:
            # Two ranks that both waited for room would never get to read.
            return self.senders.submit(connection.sendall, message)
        connection.sendall(message)
        return None


def _make_address(name: bytes) -> str:
    """Return an address in Linux's abstract namespace, which leaves no file behind."""
    return f"\0cardlane-hccl-{name.hex()}"


def _view_bytes(tensor: torch.Tensor) -> memoryview:
    """Return a contiguous host tensor's memory. The caller must keep the tensor alive."""
    if not tensor.nbytes:
        return memoryview(b"")
    return memoryview((ctypes.c_char * tensor.nbytes).from_address(tensor.data_ptr())).cast("B")


def _receive_number(connection: socket.socket) -> int:
    room = bytearray(NUMBER.size)
    _receive_into(connection, memoryview(room))
    return int(NUMBER.unpack(room)[0])


def _receive_into(connection: socket.socket, room: memoryview) -> None:
    while room:
        size = connection.recv_into(room)
        if not size:
            raise ConnectionError("Connection closed by peer")
        room = room[size:]
