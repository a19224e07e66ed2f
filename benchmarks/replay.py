"""How many card-seconds `--since` leaves out of vllm-ascend's last 100 commits that change its package.

    python benchmarks/replay.py CLONE FOLDER

Each commit is judged by its own diff, against one record at the newest commit. The peer is the project's own map of
paths, on the same jobs. FOLDER keeps the checkout and the record.
"""

import dataclasses
import functools
import random
import re
import statistics
import sys
import time
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from adopted import COMMIT
from cardlane.backends.virtual.environment import build_virtual_python
from cardlane.git import Entry, Repository
from cardlane.impact.effects import Effects
from cardlane.impact.job_usage import JobUsage
from cardlane.impact.outline import read_outline
from cardlane.impact.record import Usage
from cardlane.impact.work_tree import FileChange, WorkTree
from clones import CARDLANE
from recording import LANES, Recording, record

PACKAGE = "vllm_ascend"
COMMITS = 100
OWN_SELECTOR = ".github/workflows/scripts/select_tests.py"
# The numbers of files to edit. None stands for the whole package.
EDITED_FILES = (30, None)
SEED = 1
TIMED_ROUNDS = 3
MOST_REASONS = 12


def list_changes(repository: Repository, commit: str) -> list[FileChange]:
    changes = []
    for change in repository.changes(f"{commit}^", commit):
        if change.old_path != change.path:
            changes += [FileChange(change.old_path, is_deleted=True), FileChange(change.path, is_added=True)]
        elif change.before and change.after and change.before.mode == change.after.mode:
            reader = functools.partial(read_both, repository, change.before, change.after)
            changes.append(FileChange(change.path, read_versions=reader))
        else:
            changes.append(FileChange(change.path, is_added=not change.before, is_deleted=not change.after))
    return changes


def read_both(repository: Repository, before: Entry, after: Entry) -> tuple[bytes, bytes]:
    return repository.read(before), repository.read(after)


def name_functions(source: bytes) -> set[str]:
    return {function.name for function in read_outline(source, "", "").functions}


def find_lost_functions(changes: Sequence[FileChange], root: Path) -> dict[str, set[str]] | None:
    """Find the functions that a commit had and the record's commit lacks. Return None if it lacks a whole module."""
    lost = {}
    for change in changes:
        if not (change.path.startswith(f"{PACKAGE}/") and change.path.endswith(".py")) or change.is_added:
            continue
        if not (root / change.path).exists():
            return None
        if change.read_versions:
            old_source, _ = change.read_versions()
            lost[change.path] = name_functions(old_source) - name_functions((root / change.path).read_bytes())
    return lost


def assume_ran(usage: Usage, lost: dict[str, set[str]]) -> Usage:
    """The record can't speak of a function that was renamed or deleted since, so each importer counts as its caller."""
    functions = dict(usage.functions)
    for path, names in lost.items():
        ran = functions.get(path)
        if ran is not None:
            functions[path] = [*ran, *names]
    return dataclasses.replace(usage, functions=functions)


def choose(recording: Recording, effects: Effects, changes: Sequence[FileChange]) -> dict[str, str]:
    """Return the reason of each job that must run, by its key."""
    reasons = {}
    for job, job_record in recording.jobs:
        usage = job_record.usage
        reason = usage.gap or effects.find_reason(JobUsage(job, usage), changes)
        if reason:
            reasons[job.key] = reason
    return reasons


def choose_for_lost_code(recording: Recording, effects: Effects, changes: Sequence[FileChange]) -> set[str]:
    """Return the keys of the jobs that must run if all code that the record's commit lacks counts as run."""
    lost = find_lost_functions(changes, recording.project.root)
    keys = set()
    for job, job_record in recording.jobs:
        if lost is None or effects.find_reason(JobUsage(job, assume_ran(job_record.usage, lost)), changes):
            keys.add(job.key)
    return keys


def choose_by_own_map(recording: Recording, changes: Sequence[FileChange]) -> set[str]:
    paths = [change.path for change in changes]
    # That Python has the packages which the script imports.
    python = str(build_virtual_python(recording.project))
    output = recording.copy.run(python, OWN_SELECTOR, "--pr-labels=", "--changed-files", *paths)
    groups = next(line for line in output.splitlines() if line.startswith("test_groups="))
    files = set(re.findall(r"tests/[\w/.-]+\.py", groups))
    return {job.key for job, _ in recording.jobs if job.file in files}


def generalize(reason: str) -> str:
    """Take the names out of a reason."""
    return re.sub(r"\S*[./_]\S*|(?<=class )\w+|(?<=function )\w+", "X", reason)


def time_plan(recording: Recording, *options: str) -> float:
    rounds = []
    for _ in range(TIMED_ROUNDS):
        start = time.perf_counter()
        recording.copy.run(*CARDLANE, "plan", *LANES, "--cards=8", "--backend=virtual", *options)
        rounds.append(time.perf_counter() - start)
    return statistics.median(rounds)


def time_choosing(recording: Recording) -> None:
    """Time the worst kind of change. A comment affects no job, so each job must be compared with each file."""
    print(f"plan takes {time_plan(recording):.1f} s")
    files = sorted((recording.project.root / PACKAGE).rglob("*.py"))
    for count in EDITED_FILES:
        edited = random.Random(SEED).sample(files, count or len(files))
        try:
            for file in edited:
                file.write_bytes(b"# A new first line.\n" + file.read_bytes())
            seconds = time_plan(recording, "--since=HEAD", f"--coverage-from={recording.runs}")
        finally:
            recording.copy.run("git", "checkout", "--", PACKAGE)
        print(f"  {seconds:.1f} s with --since and {len(edited)} edited files")


def main(clone: str, folder: str) -> None:
    recording = record(clone, Path(folder).resolve())
    root = recording.project.root
    repository = Repository(root)
    effects = Effects(recording.project, WorkTree(root).files)
    weights = recording.weigh_jobs()
    commits = repository.text("log", f"-{COMMITS}", "--format=%H", COMMIT, "--", PACKAGE).split()
    by_reason: dict[str, float] = defaultdict(float)
    by_own_map = 0.0
    for_lost_code = 0.0
    for commit in commits:
        changes = list_changes(repository, commit)
        reasons = choose(recording, effects, changes)
        for key, reason in reasons.items():
            by_reason[generalize(reason)] += weights[key]
        for_lost_code += sum(weights[key] for key in choose_for_lost_code(recording, effects, changes) - set(reasons))
        by_own_map += sum(weights[key] for key in choose_by_own_map(recording, changes))

    total = sum(weights.values()) * len(commits)
    print(f"{len(weights)} jobs of {total / len(commits) / 3600:.1f} card-hours, {len(commits)} commits")
    left_out = 1 - sum(by_reason.values()) / total
    print(f"left out: {left_out:.1%} by --since, {1 - by_own_map / total:.1%} by its map of paths")
    print(f"  {left_out - for_lost_code / total:.1%} if the code that the record's commit lacks counts as run")
    for reason, card_seconds in sorted(by_reason.items(), key=lambda item: -item[1])[:MOST_REASONS]:
        print(f"  {card_seconds / total:5.1%} {reason}")
    time_choosing(recording)


if __name__ == "__main__":
    main(*sys.argv[1:])
