"""Time and peak memory of a lane on the virtual backend, beside the same suites under plain pytest.

    .ci/loopback-only .venv/bin/python benchmarks/virtual_lane.py [LANE]

The Python needs cardlane installed (`pip install -e .`), and the lane must have run once before.
"""

import contextlib
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

import psutil

from cardlane.config import load_project
from cardlane.runner.backends.virtual import Virtual
from cardlane.runner.target import build_bridge, target_for

SAMPLE_SECONDS = 2


def tree_bytes(root: psutil.Process) -> int:
    """Proportional set size, which counts a page that forked workers share once."""
    total = 0
    with contextlib.suppress(psutil.Error):
        for process in (root, *root.children(recursive=True)):
            with contextlib.suppress(psutil.Error):
                total += process.memory_full_info().pss
    return total


def measure(command: Sequence[str], env: Mapping[str, str]) -> tuple[float, float]:
    """Seconds and peak gigabytes."""
    began, peak = time.monotonic(), 0
    with tempfile.TemporaryFile("w+") as log, subprocess.Popen(command, env=env, stdout=log, stderr=log) as process:
        root = psutil.Process(process.pid)
        while process.poll() is None:
            peak = max(peak, tree_bytes(root))
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(SAMPLE_SECONDS)
        if process.returncode:
            log.seek(0)
            sys.exit(f"{log.read()}\nThe run failed, so its figures would mean nothing.")
    return time.monotonic() - began, peak / 1e9


def main(name: str = "2cards") -> None:
    project = load_project(Path.cwd())
    lane, backend = project.lanes[name], Virtual(project, os.environ, emit=print)
    with tempfile.TemporaryDirectory() as scratch:
        ours = measure(
            [sys.executable, "-m", "cardlane", "run", name, "--backend=virtual", f"--out={scratch}"], os.environ
        )
        target = target_for(lane, None, backend, project.root, build_bridge(Path(scratch, "bridge"), backend))
        suites = target.bridge / "cardlane/suites"
        pytest = [target.python, "-m", "pytest", "-p", "cardlane.testing.plugin", "-p", "no:cacheprovider"]
        peer = measure(
            [*pytest, "-c", str(suites / "pytest.ini"), *(str(suites / f"test_{suite}.py") for suite in lane.suites)],
            {**target.job_env, "ASCEND_RT_VISIBLE_DEVICES": ",".join(map(str, range(lane.cards)))},
        )
    print(f"{'':14}{'seconds':>8}{'peak GB':>9}")
    print(f"{'cardlane run':14}{ours[0]:8.0f}{ours[1]:9.1f}")
    print(f"{'plain pytest':14}{peer[0]:8.0f}{peer[1]:9.1f}")
    print(f"{'ratio':14}{ours[0] / peer[0]:8.2f}{ours[1] / peer[1]:9.2f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
