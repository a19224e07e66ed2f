"""Run a command, and measure its time and the peak memory of its whole process tree."""

import contextlib
import subprocess
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import psutil

SAMPLE_SECONDS = 5


@dataclass(frozen=True)
class Measurement:
    status: int
    seconds: float
    gigabytes: float


def measure(command: Sequence[str], cwd: Path, log: Path, env: Mapping[str, str] | None = None) -> Measurement:
    """Run the command with its output going to the log."""
    began = time.monotonic()
    peak = 0
    with open(log, "w") as output, subprocess.Popen(command, cwd=cwd, env=env, stdout=output, stderr=output) as process:
        root = psutil.Process(process.pid)
        while process.poll() is None:
            peak = max(peak, _tree_bytes(root))
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(SAMPLE_SECONDS)
    return Measurement(process.returncode, time.monotonic() - began, peak / 1e9)


def _tree_bytes(root: psutil.Process) -> int:
    """Add up the proportional set sizes, which count a page that forked workers share once."""
    total = 0
    with contextlib.suppress(psutil.Error):
        for process in (root, *root.children(recursive=True)):
            with contextlib.suppress(psutil.Error):
                total += process.memory_full_info().pss
    return total
