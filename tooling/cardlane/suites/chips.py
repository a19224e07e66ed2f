"""What the suites can't do on some chips. The 310P is the only such chip that vllm-ascend supports."""

import os

import pytest

# The runner names the chip. Asking torch_npu would start the device in pytest's own process.
_IS_310P = os.environ.get("CARDLANE_CHIP") == "310p"

HAS_BFLOAT16 = not _IS_310P
HAS_BROADCAST = not _IS_310P

needs_broadcast = pytest.mark.skipif(not HAS_BROADCAST, reason="HCCL has no HcclBroadcast on 310P")
needs_data_and_expert_parallelism = pytest.mark.skipif(
    _IS_310P, reason="vllm-ascend refuses data parallelism with expert parallelism on 310P"
)
