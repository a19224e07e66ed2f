"""Wait until device memory is free. A card frees memory some time after the process that used it has ended."""

import subprocess
import sys

# The time that the child may take to import torch, beyond the caller's timeout.
START_UP_SECONDS = 300
QUOTED_CHARACTERS = 4000

_STILL_IN_USE_STATUS = 75
# This runs in a child process: asking for memory initialises the device, which would break the test's later forks.
_WAIT_SCRIPT = """\
import sys
import time

import torch
import torch_npu

share = float(sys.argv[1])
deadline = time.monotonic() + float(sys.argv[2])
still_in_use_status = int(sys.argv[3])

if torch.npu.device_count() == 0:
    sys.exit("torch sees no NPU")
while True:
    shortages = []
    for index in range(torch.npu.device_count()):
        free, total = torch.npu.mem_get_info(index)
        if free < share * total:
            shortages.append(f"npu:{index} has {free // 2**20} of {total // 2**20} MB free")
    if not shortages:
        break
    if time.monotonic() > deadline:
        print(", ".join(shortages))
        sys.exit(still_in_use_status)
    time.sleep(0.5)
"""


def wait_for_free_memory(share: float = 0.8, timeout: float = 60) -> None:
    """Return once this share of each visible card's memory is free, or raise `TimeoutError`."""
    __tracebackhide__ = True
    if not 0 < share <= 1:
        raise ValueError(f"share must be a fraction above 0 and up to 1, not {share}.")
    child = subprocess.run(
        [sys.executable, "-c", _WAIT_SCRIPT, str(share), str(timeout), str(_STILL_IN_USE_STATUS)],
        capture_output=True,
        errors="replace",
        timeout=timeout + START_UP_SECONDS,
        check=False,
    )
    if child.returncode == _STILL_IN_USE_STATUS:
        shortages = child.stdout.strip().splitlines()[-1]
        raise TimeoutError(f"After {timeout:g} s, less than {share:.0%} of the memory is free: {shortages}.")
    if child.returncode != 0:
        raise RuntimeError(f"Device memory can't be read:\n{child.stderr[-QUOTED_CHARACTERS:]}")
