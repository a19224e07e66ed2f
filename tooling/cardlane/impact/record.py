"""The record of one job of a run with `--coverage`. docs/formats.md describes the file."""

import dataclasses
import functools
import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from cardlane.config import Lane, read_text
from cardlane.errors import UsageError
from cardlane.lanes import Job
from cardlane.lanes.pytest_args import read_pytest_args
from cardlane.paths import PACKAGE_FOLDER

FORMAT_VERSION = 1
RECORD_SUFFIX = ".record.json"
MAX_RECORD_BYTES = 1 << 26
DIGEST_LENGTH = 16
# These keys of a lane say which files it has, and how CI splits them. The record has the job's own part of that.
KEYS_OF_OTHER_JOBS = (
    *("name", "paths", "exclude", "suites", "variants", "default", "shards", "watch"),
    *("skip", "needs_card", "exclusive"),
)
# These arguments of pytest change only what it prints, and when it stops after a failure.
DISPLAY_OPTIONS = ("--verbose", "--quiet", "--tb", "--color", "--durations", "--maxfail", "--exitfirst", "--showlocals")
DISPLAY_FLAGS = frozenset("-vqsxl")


@dataclass(frozen=True)
class Usage:
    """What a job has used of the project. The paths count from the root."""

    # For each Python file that it loaded, the functions that ran. None stands for all, in a file that wasn't measured.
    functions: dict[str, list[str] | None] = field(default_factory=dict)
    # As in `mentions.Mentions`.
    names: list[str] = field(default_factory=list)
    imports: list[str] = field(default_factory=list)
    # Those of the imports that have surely worked.
    working_imports: list[str] = field(default_factory=list)
    # For each module of the project that it loaded, the modules which that one imports under no condition.
    loads: dict[str, list[str]] = field(default_factory=dict)
    # The files that it opened other than to import them, and the folders that it listed.
    read: list[str] = field(default_factory=list)
    listed: list[str] = field(default_factory=list)
    runs_doctests: bool = False
    # Why this is incomplete, if it is.
    gap: str | None = None


@dataclass(frozen=True)
class Record:
    """One job of an earlier run: on which files and settings it ran, how it ended, and what it used."""

    # As in `Job`.
    group: str
    file: str
    only: list[str]
    without: list[str]
    searches: list[str]
    # The node ids of the tests that have a result.
    tests: list[str]
    backend: str
    label: str | None
    # As in `work_tree.Snapshot`.
    commit: str | None
    uncommitted: dict[str, str]
    # From `describe_settings`.
    settings: dict[str, str]
    # Why the job counts as not passed, if it does.
    failure: str | None
    usage: Usage
    version: int = FORMAT_VERSION


def describe_settings(job: Job, pytest_args: Sequence[str]) -> dict[str, str]:
    """Return a digest of each setting that shapes the job, by its name. A value itself may be a secret."""
    values: dict[str, object] = {
        "pytest's arguments": _keep_shaping_arguments(pytest_args),
        "the key `skip`": dict(job.skips),
        "the key `needs-card`": dict(job.needs_card),
        "the key `exclusive`": job.exclusive,
    }
    # A key that has its default is left out, so that a release with a new key can use older records.
    plain_lane = Lane(job.lane.name, cards=0)
    for key in dataclasses.fields(Lane):
        value = getattr(job.lane, key.name)
        if key.name not in KEYS_OF_OTHER_JOBS and value != getattr(plain_lane, key.name):
            values[f"the key `{key.name.replace('_', '-')}`"] = value
    if job.is_suite:
        values["cardlane's suites"] = _digest_suites()
    return {name: _digest(json.dumps(value, sort_keys=True, default=repr)) for name, value in values.items() if value}


def _keep_shaping_arguments(words: Sequence[str]) -> list[str]:
    """Drop the arguments that only choose tests or change the display."""
    kept: list[str] = []
    for argument in read_pytest_args(words, ("--tb", "--color", "--durations", "--maxfail")):
        option = argument.option or ""
        is_display = option in DISPLAY_OPTIONS or option.startswith("-r") or (option and set(option) <= DISPLAY_FLAGS)
        if not is_display and not argument.filters_tests:
            kept += argument.words
    return kept


@functools.cache
def _digest_suites() -> str:
    files = [*PACKAGE_FOLDER.glob("suites/*.py"), *PACKAGE_FOLDER.glob("testing/*.py")]
    return _digest("".join(file.read_text(encoding="utf-8") for file in sorted(files)))


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:DIGEST_LENGTH]


def write_record(record: Record, file: Path) -> None:
    file.write_text(json.dumps({**vars(record), "usage": vars(record.usage)}), encoding="utf-8")


def read_record(file: Path) -> Record:
    """Read a record. Raise UsageError if the file is none, or is of a later release."""
    import cattrs

    try:
        fields: Mapping[str, Any] = json.loads(read_text(file, MAX_RECORD_BYTES))
        if fields["version"] > FORMAT_VERSION:
            raise UsageError(f"{file} has format version {fields['version']}, which needs a newer cardlane.")
        record = cattrs.structure(fields, Record)
        if record.commit is not None and not record.commit.isalnum():
            raise ValueError(record.commit)
        return record
    except (ValueError, LookupError, TypeError, RecursionError, OSError, cattrs.BaseValidationError):
        raise UsageError(f"{file} is damaged.") from None
