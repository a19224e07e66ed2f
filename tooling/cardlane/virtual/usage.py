"""How many bytes this process's `npu` tensors hold. vLLM sizes its cache by how that changes."""

import weakref
from collections.abc import Callable
from typing import Any


class Usage:
    def __init__(self) -> None:
        self.current = 0
        self.peak = 0
        self.on_allocation: Callable[[Any], None] | None = None

    def track(self, host_bytes: Any) -> None:
        """Count a host storage as device memory for as long as it lives."""
        if hasattr(host_bytes, "is_tracked"):
            return
        host_bytes.is_tracked = True
        size = host_bytes.nbytes()
        self.add(size)
        weakref.finalize(host_bytes, self.add, -size).atexit = False
        if self.on_allocation:
            self.on_allocation(host_bytes)

    def add(self, size: int) -> None:
        self.current += size
        self.peak = max(self.peak, self.current)


usage = Usage()
