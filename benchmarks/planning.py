"""How near `cardlane plan` comes to the shortest possible run: `python benchmarks/planning.py WORKLOAD.json`.

The workload is a list of test files, each with `cards` and `seconds`. The peers' lengths are worked out from the same
times: one file after another, and pytest-xdist's `--dist loadfile`, which hands the next file to the first free worker.
A worker keeps its cards, so it has to have as many as the widest file needs.
"""

import heapq
import json
import random
import statistics
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from clones import CARDLANE
from made_up import File, lower_bound, project_of

PICKS, PICKED_FILES, MANY_FILES = 100, 30, 1500


def plan(files: Sequence[File], cards: int) -> tuple[float, float]:
    """The planned length, and the seconds that the command took."""
    with project_of(files) as root:
        began = time.monotonic()
        planned = json.loads(subprocess.check_output([*CARDLANE, "plan", f"--cards={cards}", "--json"], cwd=root))
        took = time.monotonic() - began
    if sorted(job["target"] for job in planned["jobs"]) != sorted(file.path for file in files):
        sys.exit("The plan doesn't hold each file once, so its length would mean nothing.")
    return planned["seconds"], took


def xdist_length(files: Sequence[File], cards: int) -> float:
    ends = [0.0] * (cards // max(file.cards for file in files))
    for file in sorted(files, key=lambda file: file.path):
        heapq.heapreplace(ends, ends[0] + file.seconds)
    return max(ends)


def ratios(files: Sequence[File], cards: int) -> list[float]:
    lengths = plan(files, cards)[0], xdist_length(files, cards), sum(file.seconds for file in files)
    return [length / lower_bound(files, cards) for length in lengths]


def collecting_seconds(files: Sequence[File]) -> float:
    with project_of(files) as root:
        began = time.monotonic()
        subprocess.run([sys.executable, "-m", "pytest", "--collect-only"], cwd=root, capture_output=True, check=True)
        return time.monotonic() - began


def main(workload: str) -> None:
    files = [File(at, it["cards"], it["seconds"]) for at, it in enumerate(json.loads(Path(workload).read_bytes()))]
    chance = random.Random(0)
    print(f"{'ratio to the bound':44}{'cardlane':>9}{'xdist':>9}{'serial':>9}")
    for cards in (8, 16):
        picks = [ratios(chance.sample(files, PICKED_FILES), cards) for _ in range(PICKS)]
        rows = {
            f"all {len(files)} files": ratios(files, cards),
            f"median of {PICKS} picks of {PICKED_FILES}": list(map(statistics.median, zip(*picks, strict=True))),
            "worst of those picks": list(map(max, zip(*picks, strict=True))),
        }
        for title, row in rows.items():
            print(f"{f'{title}, {cards} cards':44}" + "".join(f"{ratio:9.3f}" for ratio in row))
    for count in (MANY_FILES, 10 * MANY_FILES):
        many = [File(at, file.cards, file.seconds) for at, file in enumerate(chance.choices(files, k=count))]
        ours, peer = plan(many, 8)[1], collecting_seconds(many)
        print(f"Planning {count} files takes {ours:.2f} s, {ours / peer:.2f} of `pytest --collect-only`.")


if __name__ == "__main__":
    main(*sys.argv[1:])
