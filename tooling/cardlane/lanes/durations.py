"""How long jobs take: `.test_durations` in pytest-split's format, where a key may also be a whole file."""

import json
import math
import posixpath
import statistics
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from cardlane.errors import UsageError
from cardlane.lanes.jobs import Job
from cardlane.lanes.patterns import covers_node

FILE_NAME = ".test_durations"
LARGEST_FILE_BYTES = 1 << 26
LONGEST_SECONDS = 1e9
# Where nothing at all is known. Starting vLLM alone takes about this long.
GUESS_SECONDS = 60.0
SHORTEST_SECONDS = 0.001


def read_durations(root: Path) -> dict[str, float]:
    file = root / FILE_NAME
    if not file.exists():
        return {}
    if file.stat().st_size > LARGEST_FILE_BYTES:
        raise UsageError(f"{file} is larger than the limit of {LARGEST_FILE_BYTES >> 20} MiB.")
    cure = 'It maps files or node ids to seconds, as in {"tests/test_a.py": 12.5}.'
    try:
        data = file.read_bytes()
        # Older releases of pytest-split wrote a list of pairs.
        entries = dict(json.loads(data)) if data.strip() else {}
    except (ValueError, TypeError, RecursionError) as error:
        raise UsageError(f"{file} can't be read: {error}.", cure) from None
    for key, seconds in entries.items():
        if type(seconds) not in (int, float) or not 0 <= seconds <= LONGEST_SECONDS or not isinstance(key, str):
            raise UsageError(f"{file}: {key!r:.200} has {seconds!r:.80}, which is no number of seconds.", cure)
    return {_spelled(key): float(seconds) for key, seconds in entries.items()}


def estimates(jobs: Sequence[Job], durations: Mapping[str, float], measured: Mapping[str, float]) -> list[float]:
    """`measured` goes by a job's key, and comes first. A job that neither knows is taken to be its lane's median."""
    by_file: dict[str, dict[str, float]] = defaultdict(dict)
    for key, seconds in durations.items():
        by_file[key.partition("::")[0]][key] = seconds
    known = [measured.get(job.key, _recorded(job, by_file[job.file])) for job in jobs]
    by_lane = defaultdict(list)
    for job, estimate in zip(jobs, known, strict=True):
        if estimate is not None:
            by_lane[job.lane.name].append(estimate)
    overall = statistics.median([seconds for listed in by_lane.values() for seconds in listed] or [GUESS_SECONDS])
    medians = {lane: statistics.median(listed) for lane, listed in by_lane.items()}
    return [
        max(
            SHORTEST_SECONDS,
            min(medians.get(job.lane.name, overall), job.lane.timeout) if estimate is None else estimate,
        )
        for job, estimate in zip(jobs, known, strict=True)
    ]


def _recorded(job: Job, entries: Mapping[str, float]) -> float | None:
    tests = [
        seconds
        for key, seconds in entries.items()
        if key != job.file
        and any(covers_node(node, key) for node in job.only or (job.file,))
        and not any(covers_node(node, key) for node in (*job.without, *job.skips, *job.needs_card))
    ]
    # A file's own figure holds its start-up too, which the tests' figures lack.
    if not tests or (job.file in entries and not job.only):
        return entries.get(job.file)
    return math.fsum(tests)


def _spelled(key: str) -> str:
    file, mark, node = key.strip().partition("::")
    return posixpath.normpath(file.replace("\\", "/")) + mark + node
