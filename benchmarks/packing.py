"""A real run of sleeping files on 8 made-up cards, beside pytest-xdist and one file at a time.

    python benchmarks/packing.py

It then shows what 200 MB of a test's output costs each of them. The Python needs pytest-xdist.
"""

import contextlib
import random
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

import psutil

from clones import CARDLANE
from made_up import File, host_in, lower_bound, project_of

CARDS, FILES, SHORTEST, LONGEST = 8, 24, 2, 25
# vllm-ascend's mix, without the files that take a whole host and so leave a schedule nothing to choose.
WIDTHS = {1: 86, 2: 25, 4: 20}
PYTEST = (sys.executable, "-m", "pytest", "-p", "no:cacheprovider")
RUN = (*CARDLANE, "run", "--backend=ascend", f"--python={sys.executable}")
XDIST = (*PYTEST, "-p", "xdist.plugin", "--dist=loadfile", f"--numprocesses={CARDS // max(WIDTHS)}")
LOUD = "def test_loud():\n    for _ in range(200_000):\n        print('x' * 999)\n    assert False\n"
SAMPLE_SECONDS = 0.05


def measure(command: Sequence[str], root: Path, env: Mapping[str, str], status: int = 0) -> tuple[float, float]:
    """Seconds, and the peak resident MiB of the command's own process."""
    began, peak = time.monotonic(), 0
    with subprocess.Popen(command, cwd=root, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        watched = psutil.Process(process.pid)
        while process.poll() is None:
            peak = max(peak, watched.memory_info().rss)
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(SAMPLE_SECONDS)
    if process.returncode != status:
        sys.exit(f"{' '.join(command)} ended with {process.returncode}, so its figures would mean nothing.")
    return time.monotonic() - began, peak / 2**20


def main() -> None:
    chance = random.Random(0)
    widths = chance.choices(list(WIDTHS), list(WIDTHS.values()), k=FILES)
    files = [File(at, cards, chance.randint(SHORTEST, LONGEST)) for at, cards in enumerate(widths)]
    bound = lower_bound(files, CARDS)
    print(f"The bound is {bound:.1f} s.\n{'':16}{'seconds':>8}{'ratio':>8}{'MiB':>6}")
    with project_of(files) as root:
        env = host_in(root, CARDS)
        serial: list[Sequence[str]] = [(*PYTEST, file.path) for file in files]
        runs: dict[str, list[Sequence[str]]] = {"cardlane run": [RUN], "pytest-xdist": [XDIST], "one at a time": serial}
        for name, commands in runs.items():
            times, peaks = zip(*(measure(command, root, env) for command in commands), strict=True)
            print(f"{name:16}{sum(times):8.1f}{sum(times) / bound:8.2f}{max(peaks):6.0f}", flush=True)
    with project_of(files[:1]) as root:
        env = host_in(root, CARDS)
        (root / files[0].path).write_text(LOUD)
        for name, command in {"cardlane run": RUN, "pytest-xdist": XDIST, "pytest": PYTEST}.items():
            print(f"With 200 MB of output, {name} takes {measure(command, root, env, status=1)[1]:.0f} MiB.")


if __name__ == "__main__":
    main()
