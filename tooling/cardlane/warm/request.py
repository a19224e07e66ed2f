"""What a client asks of a server, and how messages travel between the two."""

import pickle
import socket
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

# Linux passes no more than 253 in one message.
MOST_DESCRIPTORS = 250
_LENGTH = struct.Struct("!I")


class NeedsColdStart(Exception):
    """A fork of the server would not behave as a fresh interpreter does. The message says why."""


@dataclass(frozen=True)
class Request:
    """A process to start. Its open files travel beside the request."""

    # As after `exec`: the interpreter, then its arguments.
    command: Sequence[str]
    env: dict[str, str]
    cwd: str
    # The number that each of the open files is to have.
    descriptors: Sequence[int]
    # The session and the process group to be in, or None for a new session.
    session_and_group: tuple[int, int] | None
    umask: int
    # Whether it then leaves that group for a new one of its own.
    leads_group: bool = False
    blocked_signals: frozenset[int] = frozenset()
    ignored_signals: frozenset[int] = frozenset()
    # Folders that the program may put on `sys.path` later, as pytest does.
    later_import_folders: Sequence[str] = ()


def send(channel: socket.socket, message: object, descriptors: Sequence[int] = ()) -> None:
    """Send a message. pickle is safe here, because only our own processes hold the two ends of a socket pair."""
    body = pickle.dumps(message)
    socket.send_fds(channel, [_LENGTH.pack(len(body))], descriptors, socket.MSG_NOSIGNAL)
    channel.sendall(body, socket.MSG_NOSIGNAL)


def receive(channel: socket.socket) -> tuple[Any, list[int]]:
    """Return the next message and the open files that came with it."""
    header, descriptors, _, _ = socket.recv_fds(channel, _LENGTH.size, MOST_DESCRIPTORS)
    if not header:
        raise ConnectionError("The other side has gone")
    [length] = _LENGTH.unpack(header)
    body = b""
    while len(body) < length:
        part = channel.recv(length - len(body))
        if not part:
            raise ConnectionError("The other side has gone")
        body += part
    return pickle.loads(body), descriptors
