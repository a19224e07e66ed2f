"""The Linux process controls that neither the standard library nor psutil offers."""

import contextlib
import ctypes
import struct
from collections.abc import Iterator, Sequence
from pathlib import Path

_PR_SET_PDEATHSIG = 1
_PR_SET_MM = 35
_PR_SET_MM_MAP = 14
_PR_SET_CHILD_SUBREAPER = 36
_PR_GET_CHILD_SUBREAPER = 37

# The kernel reads these whenever somebody looks, so they must live as long as the process.
_shown_in_proc: list[object] = []


def signal_when_parent_dies(signal_number: int) -> None:
    """Have the kernel send this process a signal when its parent ends."""
    _prctl(_PR_SET_PDEATHSIG, signal_number)


def adopt_orphans() -> None:
    """Keep descendants ours when their parent exits. They would go to init, where we can't tell them from others'."""
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)


@contextlib.contextmanager
def adopting_orphans() -> Iterator[None]:
    """Adopt orphans for the length of a block."""
    before = ctypes.c_int()
    _prctl(_PR_GET_CHILD_SUBREAPER, ctypes.addressof(before))
    adopt_orphans()
    try:
        yield
    finally:
        _prctl(_PR_SET_CHILD_SUBREAPER, before.value)


def show_in_proc(arguments: Sequence[bytes], variables: Sequence[bytes]) -> None:
    """Set what `/proc/PID/cmdline` and `/proc/PID/environ` contain, as an `exec` would have."""
    ranges = []
    for words in (arguments, variables):
        text = b"".join(word + b"\0" for word in words)
        buffer = ctypes.create_string_buffer(text)
        _shown_in_proc.append(buffer)
        ranges += [ctypes.addressof(buffer), ctypes.addressof(buffer) + len(text)]

    # The call sets the whole `struct prctl_mm_map`, so the other addresses are given as they are.
    after_name = Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()
    # Numbered as in proc(5), where the first field after the name is the third.
    fields = dict(enumerate(after_name, start=3))
    code_and_data = [int(fields[number]) for number in (26, 27, 45, 46)]
    heap_start = int(fields[47])
    stack_start = int(fields[28])
    sbrk = ctypes.CDLL(None).sbrk
    sbrk.restype = ctypes.c_void_p
    # No new auxiliary vector, and no new executable.
    unchanged = (0, 0, -1)
    memory_map = ctypes.create_string_buffer(struct.calcsize("11QPIi"))
    heap_end = sbrk(ctypes.c_long(0))
    struct.pack_into("11QPIi", memory_map, 0, *code_and_data, heap_start, heap_end, stack_start, *ranges, *unchanged)
    _prctl(_PR_SET_MM, _PR_SET_MM_MAP, ctypes.addressof(memory_map), len(memory_map))


def _prctl(option: int, *values: int) -> None:
    four_values = (*values, 0, 0, 0)[:4]
    if ctypes.CDLL(None, use_errno=True).prctl(option, *map(ctypes.c_ulong, four_values)):
        raise OSError(ctypes.get_errno(), f"prctl({option}) failed")
