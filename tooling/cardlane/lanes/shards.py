"""Cut a run's jobs into shards of about equal card-seconds, the same way on every host."""

import hashlib
import heapq
import json
from collections.abc import Mapping, Sequence

from cardlane.lanes.durations import estimates
from cardlane.lanes.jobs import Job


def cut(jobs: Sequence[Job], durations: Mapping[str, float], count: int) -> tuple[list[int], str]:
    """Each job's shard, counted from 1, and a digest that tells this split from any other."""
    weights = [seconds * job.lane.cards for job, seconds in zip(jobs, estimates(jobs, durations, {}), strict=True)]
    loads = [(0.0, shard) for shard in range(1, count + 1)]
    shards, first_of_lane = [0] * len(jobs), dict[str, int]()
    for at in sorted(range(len(jobs)), key=lambda at: (not jobs[at].starts_process, -weights[at], jobs[at].key)):
        if jobs[at].starts_process:
            load, shards[at] = loads[0]
            heapq.heapreplace(loads, (load + weights[at], shards[at]))
            first_of_lane.setdefault(jobs[at].lane.name, shards[at])
        else:
            # In a shard of its own it would make a lane that ran no test.
            shards[at] = first_of_lane.get(jobs[at].lane.name, 1)
    listing = sorted(zip((job.key for job in jobs), shards, strict=True))
    return shards, hashlib.sha256(json.dumps([count, listing]).encode()).hexdigest()[:16]
