"""How many bytes this process's `npu` tensors hold. vLLM sizes its cache by how that changes."""

import weakref
from typing import Any


class Usage:
    def __init__(self) -> None:
        self.current = self.peak = 0

    def track(self, host_bytes: Any) -> None:
        if not hasattr(host_bytes, "is_tracked"):
            host_bytes.is_tracked = True
            self._add(size := host_bytes.nbytes())
            weakref.finalize(host_bytes, self._add, -size).atexit = False

    def _add(self, size: int) -> None:
        self.current += size
        self.peak = max(self.peak, self.current)


usage = Usage()
