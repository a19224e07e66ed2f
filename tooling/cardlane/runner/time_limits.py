"""Work out how long one try of a job and its tests may take, and say in words which limit has struck."""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from cardlane.lanes import Job
from cardlane.lanes.durations import FILE_NAME, name_duration, read_durations
from cardlane.node_id import NodeId
from cardlane.processes.supervisor import LimitKind
from cardlane.results.job import JobResult


@dataclass(frozen=True)
class Limit:
    seconds: float = math.inf
    # Where the user can change it, such as "the lane's `timeout`".
    origin: str = ""


def choose_limits(job: Job, root: Path, *, is_simulated: bool) -> dict[LimitKind, Limit]:
    """Return the limits of a job, of each of its tests, and of the time in which no test starts or ends."""
    lane = job.lane
    limits: dict[LimitKind, Limit] = {
        "job": Limit(lane.timeout, "the lane's `timeout`"),
        "test": Limit(),
        "idle": Limit(),
    }
    if lane.test_timeout:
        limits["test"] = Limit(lane.test_timeout, "the lane's `test-timeout`")
    if lane.scaled_timeout is None:
        return limits
    recorded = find_recorded_seconds(job, read_durations(root))
    if recorded is None:
        return limits

    origin = f"the lane's `scaled-timeout`, for a file that has {recorded:g} s in {FILE_NAME}"
    scaled = Limit(math.ceil(lane.scaled_timeout.apply(recorded)), origin)
    if scaled.seconds > lane.timeout:
        limits["job"] = scaled
    # The times are those of real cards, so they can't show that a test on the CPU is late.
    if not is_simulated:
        limits["idle"] = scaled
        limits["test"] = min(limits["test"], scaled, key=lambda limit: limit.seconds)
    return limits


def find_recorded_seconds(job: Job, durations: Mapping[str, float]) -> float | None:
    """Return the time of the job's whole file. A variant may be far slower than its file, so it needs its own time."""
    paths = {name_duration(job.file, job)}
    if job.variant is None:
        paths.add(job.file)
    # The entry of a whole file is one total, and the entries of its tests add up to another.
    totals: dict[tuple[str, bool], float] = defaultdict(float)
    for key, seconds in durations.items():
        node = NodeId.parse(key)
        if node.path in paths:
            totals[node.path, node.name is None] += seconds
    return max(totals.values(), default=None)


def count_seconds_before_hangs(result: JobResult) -> float:
    """Add up the earlier tries that a hung test has ended. The rest of the file gets what they left of the limit."""
    return sum(attempt.end.seconds for attempt in result.standing_tries if attempt.end and attempt.end.hung_test)
