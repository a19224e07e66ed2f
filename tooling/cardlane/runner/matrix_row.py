"""What one row of a job matrix is to run, and its form as the text of `--row`.

`plan` chooses the jobs once. So a row needs no list, no git history and no record, and all rows agree on the split.
"""

import base64
import dataclasses
import itertools
import json
import os
import re
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from cardlane.config import Project, Variant
from cardlane.errors import UsageError
from cardlane.events import Shard, UnaffectedJob
from cardlane.lanes import Job, set_aside_what_needs_a_card
from cardlane.lanes.jobs import finish_job
from cardlane.lanes.pytest_args import PATH_OPTIONS
from cardlane.lanes.variants import apply_variant, list_variants
from cardlane.runner.choose import Choice

FORMAT_VERSION = 1
LARGEST_UNPACKED_BYTES = 1 << 26

# The version, a dot, and compressed JSON in base64. No shell and no workflow gives a meaning to these characters.
_TEXT = re.compile(r"(?P<version>[0-9]{1,9})\.(?P<packed>[\w=-]+)", re.ASCII)
_NOT_A_ROW = "--row didn't get the text of a row."
_PASS_THE_FIELD = "Pass the whole field `row` of an entry that `cardlane plan --format github` printed."
_SAME_COMMIT = "Run the row on the commit for which the matrix was planned."


@dataclass(frozen=True)
class RowJob:
    """What the plan decided about a job. The fields are those of `Job`, and the config has all the others."""

    file: str
    cards: int
    args: tuple[str, ...] = ()
    variant: str | None = None
    is_suite: bool = False
    folder: str | None = None
    only: tuple[str, ...] = ()
    without: tuple[str, ...] = ()
    searches: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    known_tests: tuple[str, ...] = ()
    chosen_because: str | None = None


@dataclass(frozen=True)
class Row:
    """One shard of a lane, or the unit tests."""

    # It is None for the row of the unit tests.
    lane: str | None
    shard: Shard
    label: str | None = None
    backend: str = "ascend"
    jobs: tuple[RowJob, ...] = ()
    # The values of pytest's path options count from the root, because a row has its checkout in another place.
    pytest_args: tuple[str, ...] = ()
    since: str | None = None
    unaffected: tuple[UnaffectedJob, ...] = ()
    # The selected unit tests. If there are none, the row of the unit tests runs all of them.
    unit_entries: tuple[str, ...] = ()


def describe_job(job: Job) -> RowJob:
    """Return what a row must know to make the same job again."""
    variant = None
    if job.variant:
        variant = job.variant.name
    return RowJob(
        file=job.file,
        cards=job.lane.cards,
        args=job.lane.args,
        variant=variant,
        is_suite=job.is_suite,
        folder=job.folder,
        only=job.only,
        without=job.without,
        searches=job.searches,
        known_tests=job.known_tests,
        chosen_because=job.chosen_because,
    )


def make_paths_relative(pytest_args: Sequence[str], root: Path) -> tuple[str, ...]:
    """Make the values of pytest's path options relative, where they are inside the root."""
    words = []
    for previous, word in itertools.pairwise(["", *pytest_args]):
        if previous in PATH_OPTIONS and Path(word).is_relative_to(root):
            words.append(os.path.relpath(word, root))
        else:
            words.append(word)
    return tuple(words)


def make_paths_absolute(pytest_args: Sequence[str], root: Path) -> list[str]:
    """Undo `make_paths_relative`, for the root of this checkout."""
    words = []
    for previous, word in itertools.pairwise(["", *pytest_args]):
        if previous in PATH_OPTIONS:
            words.append(str(root / word))
        else:
            words.append(word)
    return words


def encode_row(row: Row) -> str:
    """Write a row as the text for `--row`."""
    content = json.dumps(dataclasses.asdict(row), separators=(",", ":")).encode()
    packed = base64.urlsafe_b64encode(zlib.compress(content, zlib.Z_BEST_COMPRESSION))
    return f"{FORMAT_VERSION}.{packed.decode()}"


def decode_row(text: str) -> Row:
    """Read the text of `--row`."""
    import cattrs

    match = _TEXT.fullmatch(text.strip().removeprefix("\ufeff"))
    if match is None:
        raise UsageError(_NOT_A_ROW, _PASS_THE_FIELD)
    if int(match["version"]) != FORMAT_VERSION:
        raise UsageError(
            f"--row has format version {match['version']}, and this cardlane reads version {FORMAT_VERSION}.",
            "Install the same cardlane for the plan and for its rows.",
        )
    try:
        return cattrs.structure(json.loads(_unpack(match["packed"])), Row)
    except (ValueError, TypeError, RecursionError, zlib.error, cattrs.BaseValidationError):
        raise UsageError(f"{_NOT_A_ROW} It may have been cut short.", _PASS_THE_FIELD) from None


def _unpack(packed: str) -> bytes:
    decompressor = zlib.decompressobj()
    content = decompressor.decompress(base64.urlsafe_b64decode(packed), LARGEST_UNPACKED_BYTES)
    if not decompressor.eof:
        raise ValueError("the text is incomplete, or too large")
    return content


def choose_row(project: Project, row: Row) -> Choice:
    """Make the jobs of a lane's row, with the config of this checkout."""
    if row.lane is None:
        raise UsageError("This is the row of the unit tests.", "Run it with `cardlane unit --row`.")
    if row.lane not in project.lanes:
        raise UsageError(f"The row is for lane {row.lane!r}, which {project.config_file} doesn't have.", _SAME_COMMIT)
    lane = project.lanes[row.lane]
    variants = {variant.name: variant for variant in list_variants(project, lane)}
    jobs = [_make_job(project, row.lane, planned, variants) for planned in row.jobs]
    if row.backend == "virtual":
        jobs = set_aside_what_needs_a_card(jobs)
    return Choice([lane], jobs, lanes_are_named=True, shard=row.shard, since=row.since, unaffected=row.unaffected)


def _make_job(project: Project, lane_name: str, planned: RowJob, variants: Mapping[str, Variant]) -> Job:
    lane = project.lanes[lane_name]
    if lane.paths and not planned.is_suite and not (project.root / planned.file).exists():
        raise UsageError(f"The row has {planned.file}, which doesn't exist.", _SAME_COMMIT)
    variant = None
    if planned.variant is not None:
        if planned.variant not in variants:
            raise UsageError(
                f"The row has the variant {planned.variant!r}, which lane {lane.name} lacks.", _SAME_COMMIT
            )
        variant = variants[planned.variant]
        lane = apply_variant(lane, variant)
    job = Job(
        lane,
        planned.file,
        is_suite=planned.is_suite,
        folder=planned.folder,
        only=planned.only,
        without=planned.without,
        searches=planned.searches,
        variant=variant,
        known_tests=planned.known_tests,
        chosen_because=planned.chosen_because,
    )
    job = finish_job(job)
    return dataclasses.replace(job, lane=dataclasses.replace(job.lane, cards=planned.cards, args=planned.args))
