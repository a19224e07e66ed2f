"""How many bytes this process's `npu` tensors use. vLLM sizes its cache by how that changes."""

from collections.abc import Callable
from typing import Any


class Usage:
    def __init__(self) -> None:
        self.current = 0
        self.peak = 0
        self.on_allocation: Callable[[Any], None] | None = None

    def track(self, host_bytes: Any) -> None:
        """Count a host storage as device memory for as long as it lives."""
        if hasattr(host_bytes, "share_of_usage"):
            return
        host_bytes.share_of_usage = _Share(self, host_bytes.nbytes())
        if self.on_allocation:
            self.on_allocation(host_bytes)

    def add(self, size: int) -> None:
        self.current += size
        if self.current > self.peak:
            self.peak = self.current


class _Share:
    """Bytes that count for as long as this object lives. `weakref.finalize` would cost more than most ops."""

    __slots__ = ("size", "usage")

    def __init__(self, usage: Usage, size: int) -> None:
        self.usage = usage
        self.size = size
        usage.add(size)

    def __del__(self) -> None:
        self.usage.current -= self.size


usage = Usage()
