"""Cut the chosen jobs into the rows of a GitHub Actions matrix."""

import dataclasses
import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from cardlane.config import Lane, Project
from cardlane.errors import UsageError, tell
from cardlane.events import Shard
from cardlane.lanes import Job
from cardlane.lanes.durations import estimates, read_durations
from cardlane.lanes.shards import count_shards_within, split_into_shards
from cardlane.phrases import clock, name_some
from cardlane.runner.choose import Choice
from cardlane.runner.matrix_row import Row, describe_job, encode_row, make_paths_relative

MOST_ROWS = 256
# Linux starts no program that has a variable or an argument of more than 128 KiB.
LONGEST_ROW_TEXT = 120_000
# GitHub allows 1 MB for all outputs of a job, and counts two bytes for each character.
LONGEST_MATRIX_TEXT = 480_000
UNIT_NAME = "unit"
DIGEST_LENGTH = 8
LONGEST_LABEL_IN_NAME = 64
MOST_NAMED_JOBS = 5


@dataclass(frozen=True)
class MatrixRequest:
    """What the user asks of a matrix, beside the choice of its jobs."""

    backend: str = "ascend"
    pytest_args: Sequence[str] = ()
    # Whether an option such as `-k` may leave a row without a test.
    is_selective: bool = False
    # Each of these two replaces the lanes' own `shards`.
    most_shards: int | None = None
    shard_seconds: float | None = None
    # The matrix has all its rows once for each label.
    labels: Sequence[str] = ()
    runs_all_unit_tests: bool = False


@dataclass(frozen=True)
class Entry:
    """A row, with what a workflow must know to find a runner for it."""

    name: str
    row: Row
    cards: int
    runner: Sequence[str]
    image: str | None = None
    chip: str | None = None


def build_matrix(project: Project, choice: Choice, request: MatrixRequest) -> list[Entry]:
    """List the rows: the shards of each lane that has something to run, and the unit tests."""
    has_unit_row = request.runs_all_unit_tests or bool(choice.left_to_unit)
    labels = list(dict.fromkeys(request.labels))
    durations = read_durations(project.root)
    jobs_by_lane = _group_jobs_of_busy_lanes(choice)
    wanted = {name: _count_shards(jobs, durations, request) for name, jobs in jobs_by_lane.items()}
    counts = _fit_counts(wanted, MOST_ROWS // max(1, len(labels)) - has_unit_row)

    entries = []
    for name, jobs in jobs_by_lane.items():
        entries += _cut_lane(project, choice, request, jobs, counts[name], durations)
    if has_unit_row:
        entries.append(_make_unit_entry(project, choice, request))
    if not labels:
        return entries
    return [_add_label(entry, label) for label in labels for entry in entries]


def format_matrix(entries: Sequence[Entry]) -> str:
    """Write the matrix as one line of JSON. Raise if a workflow couldn't pass it on."""
    cure = "Plan fewer lanes or labels at once, or name folders in place of many single tests."
    fields = [_list_fields(entry) for entry in entries]
    for entry_fields in fields:
        length = len(str(entry_fields["row"]))
        if length > LONGEST_ROW_TEXT:
            raise UsageError(
                f"Row {entry_fields['name']} takes {length:,} characters, and the limit is {LONGEST_ROW_TEXT:,}.",
                "Give its lane more shards, or name folders in place of many single tests.",
            )
    text = json.dumps({"include": fields})
    if len(text) > LONGEST_MATRIX_TEXT:
        raise UsageError(f"The matrix takes {len(text):,} characters, and the limit is {LONGEST_MATRIX_TEXT:,}.", cure)
    return text


def _group_jobs_of_busy_lanes(choice: Choice) -> dict[str, list[Job]]:
    """Group the jobs by lane, for the lanes that start a process."""
    busy = {job.lane.name for job in choice.jobs if job.starts_process}
    jobs_by_lane: dict[str, list[Job]] = {lane.name: [] for lane in choice.lanes if lane.name in busy}
    for job in choice.jobs:
        if job.lane.name in busy:
            jobs_by_lane[job.lane.name].append(job)
    return jobs_by_lane


def _count_shards(jobs: Sequence[Job], durations: Mapping[str, float], request: MatrixRequest) -> int:
    """Return the number of shards that the user wants for one lane's jobs. No shard is empty."""
    running = sum(job.starts_process for job in jobs)
    if request.shard_seconds is None:
        return min(running, request.most_shards or jobs[0].lane.shards or 1)
    _warn_of_long_jobs(jobs, durations, request.shard_seconds)
    most = min(running, request.most_shards or MOST_ROWS, MOST_ROWS)
    return count_shards_within(request.shard_seconds, jobs, durations, most)


def _warn_of_long_jobs(jobs: Sequence[Job], durations: Mapping[str, float], shard_seconds: float) -> None:
    long_jobs = []
    for job, seconds in zip(jobs, estimates(jobs, durations, {}), strict=True):
        if job.starts_process and seconds > shard_seconds:
            long_jobs.append(f"{job.file} ({clock(seconds)})")
    if long_jobs:
        names = name_some(long_jobs, MOST_NAMED_JOBS)
        tell(f"Warning: a job is never split, and these take longer than --shard-seconds: {names}.")


def _fit_counts(wanted: Mapping[str, int], most_rows: int) -> dict[str, int]:
    """Where the lanes' shards would be too many for GitHub, shrink the largest numbers."""
    if len(wanted) > most_rows:
        raise UsageError(
            f"A matrix may have {MOST_ROWS} jobs, and there are {len(wanted)} lanes with room for {max(0, most_rows)}.",
            "Name some of the lanes or labels, and make a second matrix for the others.",
        )
    counts = dict(wanted)
    excess = sum(counts.values()) - most_rows
    for _ in range(excess):
        counts[max(counts, key=counts.__getitem__)] -= 1
    if excess > 0:
        tell(f"GitHub allows {MOST_ROWS} jobs in a matrix, so some lanes get fewer shards. Every test still runs.")
    return counts


def _cut_lane(
    project: Project,
    choice: Choice,
    request: MatrixRequest,
    jobs: Sequence[Job],
    count: int,
    durations: Mapping[str, float],
) -> list[Entry]:
    """Make the rows of one lane. They have the same jobs as `cardlane run LANE --shard I/N` with that selection."""
    lane: Lane = project.lanes[jobs[0].lane.name]
    shard_of_each_job, split = split_into_shards(jobs, durations, count)
    unaffected = [job for job in choice.unaffected if job.lane == lane.name]
    cards = max(job.lane.cards for job in jobs if job.starts_process)
    # The user's filter may empty one lane of several. Only the report of all rows can tell whether that is wrong.
    may_run_no_test = request.is_selective and len(jobs) < len(choice.jobs)
    divided_lanes: tuple[str, ...] = ()
    if count > 1 or may_run_no_test:
        divided_lanes = (lane.name,)

    entries = []
    for index in range(1, count + 1):
        own_jobs = [job for job, shard in zip(jobs, shard_of_each_job, strict=True) if shard == index]
        row = Row(
            lane=lane.name,
            shard=Shard(index, count, split, divided_lanes),
            backend=request.backend,
            jobs=tuple(map(describe_job, own_jobs)),
            pytest_args=make_paths_relative(request.pytest_args, project.root),
            since=choice.since,
            # Each row lists a part of them, so that the matrix doesn't grow with the number of shards.
            unaffected=tuple(unaffected[index - 1 :: count]),
        )
        entries.append(Entry(f"{lane.name}-{index}", row, cards, lane.runner or ["self-hosted"], lane.image, lane.chip))
    return entries


def _make_unit_entry(project: Project, choice: Choice, request: MatrixRequest) -> Entry:
    selected = tuple(choice.left_to_unit)
    if request.runs_all_unit_tests:
        selected = ()
    split = _digest(json.dumps([UNIT_NAME, selected]))
    row = Row(lane=None, shard=Shard(1, 1, split, ()), unit_entries=selected)
    return Entry(UNIT_NAME, row, 0, project.unit.runner or ["ubuntu-latest"], project.unit.image)


def _add_label(entry: Entry, label: str) -> Entry:
    """Put the label into the row and into its name. The name must suit an artifact and a folder."""
    suffix = re.sub(r"[^\w.-]", "_", label, flags=re.ASCII)[:LONGEST_LABEL_IN_NAME]
    if suffix != label:
        suffix += f"-{_digest(ascii(label))}"
    # No lane's name has an `@`, so no two rows get the same name.
    return dataclasses.replace(entry, name=f"{entry.name}@{suffix}", row=dataclasses.replace(entry.row, label=label))


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:DIGEST_LENGTH]


def _list_fields(entry: Entry) -> dict[str, object]:
    row = entry.row
    kind = "lane"
    if row.lane is None:
        kind = UNIT_NAME
    runs_on: str | Sequence[str] = entry.runner
    if len(entry.runner) == 1:
        runs_on = entry.runner[0]
    return {
        "lane": row.lane or "",
        "cards": entry.cards,
        "chip": entry.chip or "",
        "runner": runs_on,
        "image": entry.image or "",
        "shard": f"{row.shard.index}/{row.shard.count}",
        "name": entry.name,
        "kind": kind,
        "label": row.label or "",
        "row": encode_row(row),
    }
