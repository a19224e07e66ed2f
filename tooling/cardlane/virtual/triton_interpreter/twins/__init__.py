"""Plain torch in place of the slowest kernels of an engine's step. `launch` asks here before it interprets a kernel.

`registry` ties each twin to the source of its kernel. The other modules have the twins, by topic.
"""

from . import elementwise, matmul, mrope, rope
from .registry import prepare

__all__ = ["elementwise", "matmul", "mrope", "prepare", "rope"]
