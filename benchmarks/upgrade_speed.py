"""CPU time and memory of `cardlane upgrade`, beside its peers: `python benchmarks/upgrade_speed.py CLONE`.

The peers are one `ast.parse` of vllm-ascend's package, and a run of the type checker ty against each release.
"""

import os
import statistics
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from packaging.version import Version

from cardlane.pythons.cached_env import ensure_environment
from cardlane.upgrade.releases import fetch_release
from clones import CARDLANE, copy_of

COMMIT = "182b75ea84"
PACKAGE = "vllm_ascend"
OLD = "0.27.1"
NEW = "0.28.0"
ROUNDS = 5
PARSE_PACKAGE = f"""
import ast, pathlib
for file in pathlib.Path("{PACKAGE}").rglob("*.py"):
    ast.parse(file.read_bytes())
"""


class Cost(NamedTuple):
    seconds: float
    megabytes: int


def measure(commands: Sequence[Sequence[str]], folder: Path) -> Cost:
    """Run some commands, and return the sum of their CPU times with the largest memory."""
    seconds = 0.0
    kilobytes = 0
    for command in commands:
        process = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode not in (0, 1):
            sys.exit(f"{' '.join(command)} ended with status {process.returncode}.")
        seconds += usage.ru_utime + usage.ru_stime
        kilobytes = max(kilobytes, usage.ru_maxrss)
    return Cost(seconds, kilobytes >> 10)


def main(clone: str) -> None:
    ty = str(ensure_environment("ty", ["ty"]).with_name("ty"))
    releases = [fetch_release("vllm", Version(version)).root for version in (OLD, NEW)]
    tasks = {
        "ast.parse of the package": [[sys.executable, "-c", PARSE_PACKAGE]],
        "upgrade --to": [[*CARDLANE, "upgrade", "vllm", f"--from={OLD}", f"--to={NEW}"]],
        "upgrade, one version": [[*CARDLANE, "upgrade", "vllm", f"--from={OLD}"]],
        "ty, before and after": [[ty, "check", f"--extra-search-path={release}", PACKAGE] for release in releases],
    }
    with copy_of(clone) as copy:
        copy.start_at(COMMIT)
        # They take turns, so that each meets the same load.
        rounds = [[measure(commands, copy.folder) for commands in tasks.values()] for _ in range(ROUNDS)]
    for position, name in enumerate(tasks):
        seconds = statistics.median(costs[position].seconds for costs in rounds)
        ratio = statistics.median(costs[position].seconds / costs[0].seconds for costs in rounds)
        megabytes = max(costs[position].megabytes for costs in rounds)
        print(f"{name:26} {seconds:5.1f} s  {ratio:5.1f} times  {megabytes:5} MB")


if __name__ == "__main__":
    main(sys.argv[1])
