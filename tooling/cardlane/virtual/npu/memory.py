"""`torch.npu.memory`, and the allocator behind vllm-ascend's sleep mode.

As on a card, memory that sleeps keeps its addresses and loses its contents.
"""

import contextlib
import ctypes
import mmap
import weakref
from collections.abc import Callable, Iterator
from typing import Any

from .. import devices
from ..usage import usage

ACL_SUCCESS = 0

# The device, the size, the address, and the driver's own handle.
Handle = tuple[int, int, int, int]

_callbacks: dict[str, Callable[..., Any]] = {}
_sleeping_addresses: set[int] = set()


class NPUPluggableAllocator:
    """Whatever library it names, the allocator is the one that `init_module` has set up."""

    def __init__(self, library: str | None, allocate: str, free: str) -> None:
        self._allocator = self


class MemPool:
    def __init__(self, allocator: NPUPluggableAllocator | None = None) -> None:
        self.allocator = allocator


@contextlib.contextmanager
def use_mem_pool(pool: MemPool) -> Iterator[None]:
    """Report each allocation in this block to the pool's allocator, if it has one."""
    before = usage.on_allocation
    if pool.allocator is not None:
        usage.on_allocation = _report_allocation
    try:
        yield
    finally:
        usage.on_allocation = before


def init_module(on_allocation: Callable[[Handle], None], on_free: Callable[[int], Handle]) -> None:
    """Keep vllm-ascend's two callbacks, as its compiled extension does."""
    _callbacks.update(on_allocation=on_allocation, on_free=on_free)


def python_unmap_and_release(device: int, size: int, address: int, handle: int) -> None:
    """Put an allocation to sleep."""
    if address not in _sleeping_addresses:
        _sleeping_addresses.add(address)
        _discard(address, size)
        usage.add(-size)


def python_create_and_map(device: int, size: int, address: int, handle: int) -> None:
    """Wake an allocation up."""
    if address in _sleeping_addresses:
        _sleeping_addresses.remove(address)
        usage.add(size)


def memcpy(target: int, room: int, source: int, size: int, direction: int) -> int:
    """Copy bytes, as `acl.rt.memcpy` does. Both sides are host memory, so the direction makes no difference."""
    if size > room:
        raise ValueError(f"acl.rt.memcpy was asked to copy {size} bytes into {room}")
    ctypes.memmove(target, source, size)
    return ACL_SUCCESS


def _discard(address: int, size: int) -> None:
    """Make these bytes zero. Whole pages go back to the kernel, because most of a KV cache was never touched."""
    head = min(-address % mmap.PAGESIZE, size)
    tail = (size - head) % mmap.PAGESIZE
    pages = ctypes.c_void_p(address + head)
    if ctypes.CDLL(None).madvise(pages, ctypes.c_size_t(size - head - tail), mmap.MADV_DONTNEED):
        head = size
    ctypes.memset(address, 0, head)
    ctypes.memset(address + size - tail, 0, tail)


def _report_allocation(host_bytes: Any) -> None:
    if host_bytes.nbytes() == 0:
        return
    handle = (devices.current_device(), host_bytes.nbytes(), host_bytes.data_ptr(), 0)
    _callbacks["on_allocation"](handle)
    weakref.finalize(host_bytes, _report_free, handle).atexit = False


def _report_free(handle: Handle) -> None:
    # `usage` is about to take the size off, and must not take it off twice.
    python_create_and_map(*handle)
    _callbacks["on_free"](handle[2])


def __getattr__(name: str) -> Any:
    raise AttributeError(f"torch.npu.memory.{name} has no stand-in on the virtual device")
