"""Narrow the jobs to the paths and node ids among pytest's arguments.

Those words must not reach pytest: every job would then run the tests that they name.
"""

import dataclasses
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath

from cardlane.config.argument_files import expand_argument_files
from cardlane.errors import UsageError, suggest_name
from cardlane.lanes.discovery import contains_tests
from cardlane.lanes.jobs import Job
from cardlane.lanes.patterns import covers_file, covers_node, is_glob
from cardlane.lanes.pytest_args import LAST_FAILED_OPTIONS, PATH_OPTIONS, Argument, read_pytest_args
from cardlane.lanes.pytest_call import ADDOPTS_VARIABLE
from cardlane.lanes.pytest_settings import split_words
from cardlane.lanes.variants import is_named
from cardlane.node_id import NodeId

NO_LANE_CURE = "Name the lane that contains it, add it to a lane's paths, or run it with `cardlane exec --cards N`."


@dataclasses.dataclass(frozen=True)
class Selection:
    """The paths and node ids that the user chose or left out, relative to the root."""

    wanted: tuple[str, ...] = ()
    ignored: tuple[str, ...] = ()
    deselected: tuple[str, ...] = ()
    # Whether the user gave an option that is known to filter tests, such as `-k`. What it leaves out, pytest tells.
    filters_tests: bool = False
    # Whether the user gave pytest's `--last-failed`.
    last_failed: bool = False
    # The names or globs of the only variants to run.
    variants: tuple[str, ...] = ()
    # Whether a path of `--tests-from` that doesn't exist is only a warning.
    allows_stale: bool = False
    # Whether `wanted` may name unit tests. A matrix has a row for them, and a run hasn't.
    allows_unit_tests: bool = False

    @property
    def unwanted(self) -> tuple[str, ...]:
        return self.ignored + self.deselected


def split_pytest_args(words: Sequence[str], root: Path) -> tuple[Selection, list[str]]:
    """Split the words into the selection and the words for each job's pytest.

    The user's paths are relative to the current folder. pytest starts in another folder, so it gets absolute ones.
    """
    wanted = []
    ignored = []
    deselected = []
    pytest_words: list[str] = []
    arguments = list(read_pytest_args(expand_argument_files(words)))
    # Jobs that run at once overwrite each other's entries in pytest's cache, so the run's own history answers this.
    last_failed = any(argument.option in LAST_FAILED_OPTIONS for argument in arguments)
    for argument in arguments:
        if argument.option in LAST_FAILED_OPTIONS:
            continue
        if argument.value is None:
            pytest_words += argument.words
        elif argument.option == "--ignore":
            ignored.append(make_relative(argument.value, root))
        elif argument.option == "--deselect":
            deselected.append(make_relative(argument.value, root))
            # To pytest it is also the beginning of node ids.
            pytest_words += argument.words
        elif argument.option in PATH_OPTIONS:
            pytest_words += [argument.option, os.path.abspath(argument.value)]
        elif _names_tests(argument):
            wanted.append(make_relative(argument.value, root))
        else:
            pytest_words += argument.words
    from_variable = read_pytest_args(split_words(os.environ.get(ADDOPTS_VARIABLE, ""), ADDOPTS_VARIABLE))
    filters_tests = any(argument.filters_tests for argument in (*from_variable, *arguments))
    return Selection(tuple(wanted), tuple(ignored), tuple(deselected), filters_tests, last_failed), pytest_words


def _names_tests(argument: Argument) -> bool:
    if argument.option is not None:
        return False
    node = NodeId.parse(argument.words[0])
    if not node.path:
        return False
    if argument.may_belong_to_option:
        # It may be the value of an option that a conftest adds, so it has to look like a test.
        if not os.path.exists(node.path):
            return False
        return node.name is not None or contains_tests(Path(node.path).absolute())
    if node.path.endswith(".py") and not os.path.exists(node.path):
        raise UsageError(f"{node.path} doesn't exist. Paths are relative to the current folder, {os.getcwd()}.")
    return os.path.exists(node.path)


def make_relative(word: str, root: Path) -> str:
    """Turn a path or a node id that counts from the current folder into one that counts from the root."""
    node = NodeId.parse(word)
    path = Path(os.path.relpath(node.path or ".", root))
    return str(node.with_path(path.as_posix()))


def narrow_jobs(jobs: Sequence[Job], selection: Selection) -> list[Job]:
    """Keep only the selected part of each job. An entry that is wanted, but is in no job, is an error."""
    if selection.wanted:
        jobs = _keep_wanted(jobs, selection.wanted)
    if selection.variants:
        jobs = _keep_variants(jobs, selection.variants)
    narrowed = []
    for job, named in _pair_with_candidates(jobs, selection.wanted):
        named_paths = [NodeId.parse(entry).path for entry in named if _select_part(job, [entry])]
        # pytest ignores no path that it was given by name.
        ignored = [entry for entry in selection.ignored if not any(covers_file(entry, path) for path in named_paths)]
        unwanted = [*ignored, *selection.deselected]
        if any(_covers_job(entry, job) for entry in unwanted):
            continue
        unwanted_nodes = tuple(entry for entry in unwanted if covers_node(job.file, entry))
        narrowed.append(dataclasses.replace(job, without=job.without + unwanted_nodes))
    return narrowed


def start_at_named_paths(jobs: Sequence[Job], wanted: Sequence[str]) -> list[Job]:
    """Have each job's pytest start at the file or folder that the user named, and not at the lane's folder above it.

    pytest then finds the settings that it finds when the user calls it, and ignores nothing that the user named.
    """
    moved = []
    for job, named in _pair_with_candidates(jobs, wanted):
        folder = job.folder
        for path in named:
            if path == job.file:
                folder = None
            elif folder and PurePosixPath(job.file).is_relative_to(path) and PurePosixPath(path).is_relative_to(folder):
                folder = path
        moved.append(dataclasses.replace(job, folder=folder))
    return moved


def _keep_wanted(jobs: Sequence[Job], wanted: Sequence[str]) -> list[Job]:
    missing = list_unclaimed(wanted, jobs)
    if missing:
        raise UsageError(f"{missing[0]} is in none of the lanes of this run.", NO_LANE_CURE)
    parts = [_select_part(job, entries) for job, entries in _pair_with_candidates(jobs, wanted)]
    return [part for part in parts if part is not None]


def _keep_variants(jobs: Sequence[Job], patterns: Sequence[str]) -> list[Job]:
    names = list(dict.fromkeys(job.variant.name for job in jobs if job.variant))
    for pattern in patterns:
        if not any(is_named(name, [pattern]) for name in names):
            raise UsageError(f"No job of this run has the variant {pattern!r}.", suggest_name(pattern, names))
    return [job for job in jobs if job.variant and is_named(job.variant.name, patterns)]


def list_unclaimed(entries: Sequence[str], jobs: Sequence[Job]) -> list[str]:
    """List the entries that name no test of any job."""
    claimed = set()
    for job, candidates in _pair_with_candidates(jobs, entries):
        for entry in candidates:
            if _select_part(job, [entry]) is not None:
                claimed.add(entry)
    return [entry for entry in entries if entry not in claimed]


def _pair_with_candidates(jobs: Sequence[Job], entries: Sequence[str]) -> Iterator[tuple[Job, list[str]]]:
    """Yield each job with the entries that may name it, so that a long list isn't compared with every job."""
    entries_by_path = defaultdict(list)
    for entry in entries:
        path = NodeId.parse(entry).path
        if is_glob(path):
            # A glob may name any job, and the root is above every job.
            path = "."
        entries_by_path[path].append(entry)
    for job in jobs:
        candidates = list(entries_by_path.get(job.file, ()))
        for folder in PurePosixPath(job.file).parents:
            candidates += entries_by_path.get(str(folder), ())
        yield job, candidates


def _covers_job(entry: str, job: Job) -> bool:
    """Return whether the entry names the job's whole file."""
    if job.is_suite or NodeId.parse(entry).name is not None:
        return False
    return covers_file(entry, job.file)


def _select_part(job: Job, wanted: Sequence[str]) -> Job | None:
    """Return a job with only those of its tests that are wanted, or None if there are none."""
    if any(_covers_job(entry, job) for entry in wanted):
        return job
    common = []
    for entry in wanted:
        for target in job.targets:
            if covers_node(target, entry):
                common.append(entry)
            elif covers_node(entry, target):
                common.append(target)
    only = []
    for node in dict.fromkeys(common):
        if not any(covers_node(left_out, node) for left_out in job.without):
            only.append(node)
    if not only:
        return None
    return dataclasses.replace(job, only=tuple(only))
