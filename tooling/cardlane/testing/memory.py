"""Wait for device memory to drain. It comes back some time after the process that held it has gone."""

import subprocess
import sys

# In a process of its own: asking for memory initialises the device, which would break the test's later forks.
_WATCH = """\
import sys, time
import torch, torch_npu
share, deadline = float(sys.argv[1]), time.monotonic() + float(sys.argv[2])
while True:
    memory = {index: torch.npu.mem_get_info(index) for index in range(torch.npu.device_count())}
    short = [f"npu:{index} has {free >> 20} of {total >> 20} MB free" for index, (free, total) in memory.items()
             if free < share * total]
    if not memory:
        sys.exit("torch sees no NPU")
    if not short:
        break
    if time.monotonic() > deadline:
        print(", ".join(short))
        sys.exit(75)
    time.sleep(0.5)
"""
_STILL_IN_USE = 75
START_UP_SECONDS = 300


def wait_for_free_memory(share: float = 0.8, timeout: float = 60) -> None:
    """Return once this share of each visible card's memory is free, or raise `TimeoutError`."""
    __tracebackhide__ = True
    if not 0 < share <= 1:
        raise ValueError(f"share is a fraction above 0 and up to 1, not {share}.")
    command = [sys.executable, "-c", _WATCH, str(share), str(timeout)]
    done = subprocess.run(
        command, capture_output=True, errors="replace", timeout=timeout + START_UP_SECONDS, check=False
    )
    if done.returncode == _STILL_IN_USE:
        raise TimeoutError(
            f"After {timeout:g} s, less than {share:.0%} is free: {done.stdout.strip().splitlines()[-1]}."
        )
    if done.returncode:
        raise RuntimeError(f"Device memory can't be read:\n{done.stderr[-4000:]}")
