"""Whether `--since` chooses every test that one of the planted bugs turns red.

    python benchmarks/missed_bugs.py CLONE FOLDER [LANE...]

The bugs are those of `planted_bugs.py`, and the record is that of `replay.py` in the same FOLDER. `cardlane plan`
chooses for each bug alone. Then each job of the lanes runs with all the bugs for which it was left out, and must pass.
"""

import contextlib
import json
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from adopted import LOOPBACK_ONLY
from cardlane.store.read_run import read_run
from clones import CARDLANE
from planted_bugs import AREAS, Bug, draw_bugs, record_coverage
from recording import LANES, Recording, record


@contextlib.contextmanager
def planted(bugs: Sequence[Bug]) -> Iterator[None]:
    sources = {bug.file: bug.file.read_text(encoding="utf-8") for bug in bugs}
    try:
        for bug in bugs:
            bug.file.write_text(bug.mutation.apply(bug.file.read_text(encoding="utf-8")), encoding="utf-8")
        yield
    finally:
        for file, source in sources.items():
            file.write_text(source, encoding="utf-8")


def choose_files(recording: Recording, bug: Bug) -> set[str]:
    options = ("--cards=8", "--backend=virtual", "--json", "--since=HEAD", f"--coverage-from={recording.runs}")
    with planted([bug]):
        plan = json.loads(recording.copy.run(*CARDLANE, "plan", *LANES, *options))
    return {job["target"].partition("::")[0] for job in plan["jobs"]}


def list_red_files(recording: Recording, files: Sequence[str], bugs: Sequence[Bug], out: Path) -> list[str]:
    """Run the files with the bugs, unless the run's folder is there already."""
    if not out.exists():
        with planted(bugs):
            recording.copy.attempt(LOOPBACK_ONLY, *CARDLANE, "run", "--backend=virtual", f"--out={out}", *files)
    jobs = [job for job in read_run(out).jobs if job.plan.starts_process]
    return [job.plan.target for job in jobs if job.end is None or job.has_failure]


def main(clone: str, folder_name: str, *lanes: str) -> None:
    folder = Path(folder_name).resolve()
    recording = record(clone, folder)
    by_file = record_coverage(recording.copy, folder / "coverage")
    bugs = [bug for area in AREAS for bug in draw_bugs(area, recording.copy.folder, by_file)]
    chosen = [choose_files(recording, bug) for bug in bugs]
    weights = recording.weigh_jobs()
    for bug, files in zip(bugs, chosen, strict=True):
        missed = [test for test in bug.tests if test.partition("::")[0] not in files]
        share = sum(weights[job.key] for job, _ in recording.jobs if job.file in files) / sum(weights.values())
        print(
            f"{bug.file.name}:{bug.mutation.line}: {len(files)} jobs, {share:.0%} of the card-seconds; missed: {missed}"
        )

    for lane in lanes or LANES:
        files_by_bugs = defaultdict(list)
        for job, _ in recording.jobs:
            numbers = tuple(number for number, files in enumerate(chosen) if job.file not in files)
            if numbers and job.lane.name == lane:
                files_by_bugs[numbers].append(job.file)
        red = []
        for numbers, group in files_by_bugs.items():
            out = folder / "left-out" / lane / "-".join(map(str, numbers))
            red += list_red_files(recording, group, [bugs[number] for number in numbers], out)
        pairs = sum(len(numbers) * len(group) for numbers, group in files_by_bugs.items())
        print(f"lane {lane}: {pairs} pairs of a bug and a job that was left out; red: {red}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
