"""Time and peak memory of one of cardlane's own lanes on the virtual backend, beside an earlier commit's.

    .ci/loopback-only .venv/bin/python benchmarks/virtual_lane.py [COMMIT [LANE]]

The Python needs cardlane installed (`pip install -e .`). The lane must have run once before, with a network.
"""

import sys
import tempfile
from pathlib import Path

from clones import copy_of
from process_memory import Measurement, measure

REPOSITORY = Path(__file__).resolve().parents[1]
FIRST_RELEASE = "3d2bc46"


def measure_lane(checkout: Path, lane: str) -> Measurement:
    """Run the lane with that checkout's own cardlane and suites."""
    cardlane = [sys.executable, str(checkout / "tooling/cardlane/launch.py"), "cardlane"]
    with tempfile.TemporaryDirectory() as scratch:
        log = Path(scratch, "log")
        measured = measure([*cardlane, "run", lane, "--backend=virtual", f"--out={scratch}/out"], checkout, log)
        if measured.status:
            sys.exit(f"{log.read_text()}\nThe run failed, so its figures would mean nothing.")
    return measured


def main(commit: str = FIRST_RELEASE, lane: str = "2cards") -> None:
    ours = measure_lane(REPOSITORY, lane)
    with copy_of(str(REPOSITORY)) as copy:
        copy.start_at(commit)
        earlier = measure_lane(copy.folder, lane)
    print(f"{'':14}{'seconds':>8}{'peak GB':>9}")
    print(f"{'this checkout':14}{ours.seconds:8.0f}{ours.gigabytes:9.1f}")
    print(f"{commit:14}{earlier.seconds:8.0f}{earlier.gigabytes:9.1f}")
    print(f"{'ratio':14}{ours.seconds / earlier.seconds:8.2f}{ours.gigabytes / earlier.gigabytes:9.2f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
