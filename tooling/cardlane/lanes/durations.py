"""Estimate how long jobs take, from `.test_durations` and from earlier runs.

That file has pytest-split's format, except that a key may also be a whole file. The keys of a variant have
`@LANE@VARIANT` after their file. A file that is in several lanes also has keys with `@LANE`.
"""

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
from cardlane.node_id import NodeId

FILE_NAME = ".test_durations"
MAX_FILE_BYTES = 1 << 26
MAX_SECONDS = 1e9
MIN_SECONDS = 0.001
# The estimate where nothing at all is known. Starting vLLM alone takes about this long.
GUESS_SECONDS = 60.0

_FORMAT_HINT = 'The file must map files or node ids to seconds, as in {"tests/test_a.py": 12.5}.'


def read_durations(root: Path) -> dict[str, float]:
    """Read the seconds by file or node id. A project without the file has none."""
    file = root / FILE_NAME
    if not file.exists():
        return {}
    if file.stat().st_size > MAX_FILE_BYTES:
        raise UsageError(f"{file} is larger than the limit of {MAX_FILE_BYTES >> 20} MiB.")
    content = file.read_bytes()
    if not content.strip():
        return {}
    try:
        # Older releases of pytest-split wrote a list of pairs.
        entries = dict(json.loads(content))
    except (ValueError, TypeError, RecursionError) as error:
        raise UsageError(f"{file} can't be read: {error}.", _FORMAT_HINT) from None

    durations = {}
    for key, seconds in entries.items():
        is_duration = type(seconds) in (int, float) and 0 <= seconds <= MAX_SECONDS
        if not is_duration or not isinstance(key, str):
            problem = f"{key!r:.200} has {seconds!r:.80}, which is not a number of seconds."
            raise UsageError(f"{file}: {problem}", _FORMAT_HINT)
        durations[normalize_key(key)] = float(seconds)
    return durations


def normalize_key(key: str) -> str:
    """Return a file or a node id in its usual spelling, with forward slashes."""
    node = NodeId.parse(key.strip())
    path = posixpath.normpath(node.path.replace("\\", "/"))
    return str(node.with_path(path))


def name_duration(test: str, job: Job) -> str:
    """Return the key for the seconds that a job's file, or one of its tests, takes in the job's lane and variant."""
    return name_lane_duration(test, job.lane.name, _name_variant(job))


def _name_variant(job: Job) -> str | None:
    if job.variant is None:
        return None
    return job.variant.name


def name_lane_duration(test: str, lane: str, variant: str | None) -> str:
    """Return the key for the seconds that a file or a test takes in one lane, or in one of its variants."""
    node = NodeId.parse(test)
    path = f"{node.path}@{lane}"
    if variant is not None:
        path += f"@{variant}"
    return str(node.with_path(path))


def list_duration_paths(file: str, lane: str, variant: str | None) -> list[str]:
    """List the paths that the keys for a job's file may have. The first path that gives a time decides."""
    return [name_lane_duration(file, lane, variant), name_lane_duration(file, lane, None), file]


def estimates(jobs: Sequence[Job], durations: Mapping[str, float], measured: Mapping[str, float]) -> list[float]:
    """Estimate the seconds of each job.

    `measured` has seconds by job key, and wins over `durations`. A job that is in neither gets the median of its lane.
    """
    known = _look_up_seconds(jobs, durations, measured)
    known_by_lane = defaultdict(list)
    for job, seconds in zip(jobs, known, strict=True):
        if seconds is not None:
            known_by_lane[job.lane.name].append(seconds)
    median_by_lane = {lane: statistics.median(values) for lane, values in known_by_lane.items()}
    all_known = [seconds for seconds in known if seconds is not None]
    overall_median = statistics.median(all_known or [GUESS_SECONDS])

    estimated = []
    for job, seconds in zip(jobs, known, strict=True):
        if seconds is None:
            median = median_by_lane.get(job.lane.name, overall_median)
            seconds = min(median, job.lane.timeout)
        estimated.append(max(MIN_SECONDS, seconds))
    return estimated


def _look_up_seconds(
    jobs: Sequence[Job], durations: Mapping[str, float], measured: Mapping[str, float]
) -> list[float | None]:
    durations_by_file: dict[str, dict[str, float]] = defaultdict(dict)
    for key, seconds in durations.items():
        durations_by_file[NodeId.parse(key).path][key] = seconds
    known: list[float | None] = []
    for job in jobs:
        if job.key in measured:
            known.append(measured[job.key])
        else:
            known.append(_find_stored_seconds(job, durations_by_file))
    return known


def _find_stored_seconds(job: Job, durations_by_file: Mapping[str, Mapping[str, float]]) -> float | None:
    for path in list_duration_paths(job.file, job.lane.name, _name_variant(job)):
        entries = durations_by_file.get(path, {})
        plain = {str(NodeId.parse(key).with_path(job.file)): seconds for key, seconds in entries.items()}
        seconds = _add_up_durations(job, plain)
        if seconds is not None:
            return seconds
    return None


def _add_up_durations(job: Job, durations: Mapping[str, float]) -> float | None:
    """Return the job's seconds according to the entries for its file, or None if they say nothing about the job."""
    # The entry for a whole file includes the start-up, which the entries for its tests lack.
    if job.file in durations and job.runs_whole_file:
        return durations[job.file]
    test_seconds = [seconds for test, seconds in durations.items() if test != job.file and _runs_test(job, test)]
    if test_seconds:
        return math.fsum(test_seconds)
    return durations.get(job.file)


def _runs_test(job: Job, test: str) -> bool:
    if not any(covers_node(target, test) for target in job.targets):
        return False
    left_out = (*job.without, *job.skips, *job.needs_card)
    return not any(covers_node(node, test) for node in left_out)
