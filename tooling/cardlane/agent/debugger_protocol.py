"""What the runner and a debugger in a job's process share.

For each prompt, the process connects to the socket and sends a line with its rank, which may be empty. The runner
answers with one byte and the descriptor of a terminal. When the user has left the prompt, the process sends one byte
that says what it does next, and disconnects.
"""

import contextlib
import os
import socket
from collections.abc import Iterator

# These are in the job's folder. The socket is there only if the run has a terminal.
SOCKET_FILE = "debugger"
# Once it exists, the job's supervisor applies no timeout.
NO_TIMEOUT_FILE = "no-timeout"
# It has a line for each breakpoint that a run without a terminal has reached.
REFUSALS_FILE = "refused-breakpoints"

YOUR_TURN = b"t"
# Another prompt follows soon, as after `next`.
STEP = b"s"
CONTINUE = b"c"
QUIT = b"q"


def make_socket() -> socket.socket:
    """Make a socket that delivers each message whole."""
    return socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)


@contextlib.contextmanager
def socket_address(job_folder: str) -> Iterator[str]:
    """Give an address for the socket. An address has at most 107 bytes, and the folder's own path may be longer."""
    folder = os.open(job_folder, os.O_PATH)
    try:
        yield f"/proc/self/fd/{folder}/{SOCKET_FILE}"
    finally:
        os.close(folder)
