"""Split the jobs of a run into shards of about equal card-seconds, in the same way on every host."""

import hashlib
import heapq
import json
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence

from cardlane.lanes.durations import estimates
from cardlane.lanes.jobs import Job

FIRST_SHARD = 1
DIGEST_LENGTH = 16


def split_into_shards(jobs: Sequence[Job], durations: Mapping[str, float], count: int) -> tuple[list[int], str]:
    """Return each job's shard, counted from 1, and a digest that tells this split from any other."""
    # The history differs from host to host, so it must not count here.
    seconds = estimates(jobs, durations, {})
    weights = [job_seconds * job.lane.cards for job, job_seconds in zip(jobs, seconds, strict=True)]
    heaviest_first = sorted(range(len(jobs)), key=lambda index: (-weights[index], jobs[index].key))

    # Each job goes to the shard with the least load so far.
    loads = [(0.0, shard) for shard in range(FIRST_SHARD, FIRST_SHARD + count)]
    shard_by_job = {}
    first_shard_by_lane: dict[str, int] = {}
    for index in heaviest_first:
        if jobs[index].starts_process:
            load, shard = heapq.heappop(loads)
            heapq.heappush(loads, (load + weights[index], shard))
            shard_by_job[index] = shard
            first_shard_by_lane.setdefault(jobs[index].lane.name, shard)

    # A job that starts no process joins a job of its lane. Alone in a shard, it would make a lane that ran no test.
    shards = []
    for index, job in enumerate(jobs):
        if job.starts_process:
            shards.append(shard_by_job[index])
        else:
            shards.append(first_shard_by_lane.get(job.lane.name, FIRST_SHARD))
    return shards, _digest_split(jobs, shards, count)


def count_shards_within(longest: float, jobs: Sequence[Job], durations: Mapping[str, float], most: int) -> int:
    """Return the fewest shards, up to `most`, of which none takes more than `longest` seconds.

    A shard's jobs are taken to run one after another. A job that is longer by itself gets a shard of its own.
    """
    seconds = []
    for job, job_seconds in zip(jobs, estimates(jobs, durations, {}), strict=True):
        if job.starts_process:
            seconds.append(min(job_seconds, longest))
        else:
            seconds.append(0)
    fewest = max(1, math.floor(math.fsum(seconds) / longest))
    for count in range(fewest, most):
        shard_of_each_job, _ = split_into_shards(jobs, durations, count)
        loads: dict[int, float] = defaultdict(float)
        for shard, job_seconds in zip(shard_of_each_job, seconds, strict=True):
            loads[shard] += job_seconds
        if max(loads.values()) <= longest:
            return count
    return most


def _digest_split(jobs: Sequence[Job], shards: Sequence[int], count: int) -> str:
    keys = [job.key for job in jobs]
    listing = sorted(zip(keys, shards, strict=True))
    return hashlib.sha256(json.dumps([count, listing]).encode()).hexdigest()[:DIGEST_LENGTH]
