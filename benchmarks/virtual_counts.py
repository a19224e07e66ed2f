"""How many of vllm-ascend's own test files pass on the virtual device, right after `cardlane init`.

    python benchmarks/virtual_counts.py CLONE FOLDER [--commit COMMIT] [--groups GROUP...]

Each lane runs through `nox -s e2e-LANE`. FOLDER keeps the checkout and the runs. A lane whose run is there already
isn't run again, so delete a run's folder to repeat it.
"""

import argparse
import dataclasses
import json
import statistics
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from adopted import COMMIT, NOX, adopt
from cardlane.config import load_project
from cardlane.results.job import JobResult
from cardlane.store.read_run import read_run
from process_memory import Measurement, measure

TRITON_TESTS = "tests/e2e/nightly/single_node/ops/singlecard_ops/triton"
VERDICTS = ("pass whole", "pass in part", "need a card", "skipped", "red")


@dataclass(frozen=True)
class Group:
    lanes: tuple[str, ...]
    selection: tuple[str, ...] = ()


GROUPS = {
    "pull-request": Group(("2cards", "1card", "4cards", "8cards")),
    "device-unit": Group(("ut-1card", "ut-2cards")),
    "triton": Group(("nightly-1card",), (TRITON_TESTS,)),
}


def judge_file(job: JobResult) -> str:
    """A file passes whole if a test of it passed, and none failed or was set aside. Its own skips don't matter."""
    outcomes = {case.outcome for case in job.cases}
    if job.blocked or outcomes & {"failed", "error"}:
        return "red"
    needs_card = bool(job.plan.needs_card) or "needs-card" in outcomes
    if "passed" in outcomes:
        return "pass in part" if needs_card else "pass whole"
    return "need a card" if needs_card else "skipped"


def run_lane(checkout: Path, lane: str, selection: tuple[str, ...], out: Path) -> Measurement:
    """Run a lane, or read the measurement of its earlier run."""
    record = out / "measurement.json"
    if not record.exists():
        command = [*NOX, "-s", f"e2e-{lane}", "--", "--backend=virtual", f"--out={out}", *selection]
        measured = measure(command, checkout, out.with_suffix(".log"))
        record.write_text(json.dumps(dataclasses.asdict(measured)))
    return Measurement(**json.loads(record.read_text()))


def count_group(name: str, checkout: Path, folder: Path) -> None:
    group = GROUPS[name]
    verdicts: dict[str, str] = {}
    for lane in group.lanes:
        if lane not in load_project(checkout).lanes:
            continue
        measured = run_lane(checkout, lane, group.selection, folder / lane)
        jobs = read_run(folder / lane).jobs
        verdicts |= {job.plan.target: judge_file(job) for job in jobs}
        seconds = [job.seconds for job in jobs if judge_file(job).startswith("pass")]
        print(
            f"lane {lane}: exit {measured.status} after {measured.seconds:.0f} s, at most {measured.gigabytes:.1f} GB; "
            f"{len(seconds)} files pass, in a median of {statistics.median(seconds or [0]):.0f} s",
            flush=True,
        )
    counts = Counter(verdicts.values())
    print(f"{name}, {len(verdicts)} files: " + ", ".join(f"{counts[verdict]} {verdict}" for verdict in VERDICTS))
    for file, verdict in verdicts.items():
        if verdict == "red":
            print(f"  red: {file}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clone")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--commit", default=COMMIT)
    parser.add_argument("--groups", nargs="+", choices=GROUPS, default=list(GROUPS))
    options = parser.parse_args()
    folder = options.folder.absolute() / options.commit
    checkout = adopt(options.clone, options.commit, folder / "checkout").folder
    for name in options.groups:
        count_group(name, checkout, folder)


if __name__ == "__main__":
    main()
