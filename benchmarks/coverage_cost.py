"""What `--coverage` adds to the time of vllm-ascend's jobs on the virtual device, on the Python that runs this script.

    python benchmarks/coverage_cost.py CLONE FOLDER

Each job runs alone: without coverage, with coverage of lines, and with the project's own settings, which add branches.
"""

import statistics
import sys
from pathlib import Path

from adopted import COMMIT, LOOPBACK_ONLY, adopt
from cardlane.store.read_run import read_run
from clones import CARDLANE, Copy

TESTS = (
    "tests/ut/ops/a2/test_token_dispatcher.py",
    "tests/e2e/pull_request/one_card/test_qwen3_0_6b.py",
)
SETTING = 'coverage-config = "tests/coveragerc"\n'
ROUNDS = 3


def time_job(copy: Copy, test: str, out: Path, *options: str) -> float:
    copy.run(LOOPBACK_ONLY, *CARDLANE, "run", test, "--backend=virtual", f"--out={out}", *options)
    return sum(job.seconds for job in read_run(out).jobs)


def time_with_lines_only(copy: Copy, test: str, out: Path) -> float:
    file = copy.folder / "pyproject.toml"
    config = file.read_text(encoding="utf-8")
    if SETTING not in config:
        sys.exit(f"{file} doesn't name the project's coverage settings.")
    file.write_text(config.replace(SETTING, ""), encoding="utf-8")
    try:
        return time_job(copy, test, out, "--coverage")
    finally:
        file.write_text(config, encoding="utf-8")


def main(clone: str, folder_name: str) -> None:
    folder = Path(folder_name).resolve()
    copy = adopt(clone, COMMIT, folder / "checkout")
    out = folder / "timed"
    for test in TESTS:
        # The first run builds models and bytecode.
        time_job(copy, test, out, "--coverage")
        plain = []
        lines = []
        branches = []
        for _ in range(ROUNDS):
            plain.append(time_job(copy, test, out))
            lines.append(time_with_lines_only(copy, test, out) / plain[-1])
            branches.append(time_job(copy, test, out, "--coverage") / plain[-1])
        print(
            f"{test}: {statistics.median(plain):.1f} s; times {statistics.median(lines):.2f} with lines, "
            f"and {statistics.median(branches):.2f} with branches",
            flush=True,
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
