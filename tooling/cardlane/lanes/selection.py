"""Paths and node ids among pytest's arguments choose jobs. Passed on, they would run once more in every job."""

import dataclasses
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath

from cardlane.errors import UsageError
from cardlane.lanes.discovery import holds_tests
from cardlane.lanes.jobs import Job
from cardlane.lanes.patterns import covers_file, covers_node, is_glob

# pytest's and its common plugins' options whose value could be mistaken for a test's path.
PATH_OPTIONS = {
    "-c",
    "--config-file",
    "--basetemp",
    "--confcutdir",
    "--rootdir",
    "--junitxml",
    "--junit-xml",
    "--log-file",
}
OTHER_VALUE_OPTIONS = {"-k", "-m", "-p", "-o", "-W", "-r", "--override-ini", "--cov", "--cov-config", "--ignore-glob"}
LEAVING_OUT_OPTIONS = {"--ignore", "--deselect"}
_ENDS_IN_FILTER = re.compile(r"-[xvsql]+[km]")
_FILTER = re.compile(r"-[xvsql]*[km]|--ignore-glob|--lf$|--last-failed$")


@dataclasses.dataclass(frozen=True)
class Selection:
    wanted: tuple[str, ...] = ()
    unwanted: tuple[str, ...] = ()
    # Whether pytest will leave out tests at the user's word.
    filters_tests: bool = False


def split_pytest_args(words: Sequence[str], root: Path) -> tuple[Selection, list[str]]:
    """The selection, counted from the root, and the words for each pytest. Paths count from the current folder."""
    wanted, unwanted, rest = [], [], []
    pending = list(words)
    while pending:
        word = pending.pop(0)
        option, equals, value = word.partition("=")
        if option in PATH_OPTIONS | LEAVING_OUT_OPTIONS and (equals or pending):
            value = value if equals else pending.pop(0)
            if option in LEAVING_OUT_OPTIONS:
                unwanted.append(_from_root(value, root))
            else:
                rest += [option, os.path.abspath(value)]
        elif (word in OTHER_VALUE_OPTIONS or _ENDS_IN_FILTER.fullmatch(word)) and pending:
            rest += [word, pending.pop(0)]
        elif _is_test_path(word, follows_option=bool(rest) and rest[-1].startswith("--") and "=" not in rest[-1]):
            wanted.append(_from_root(word, root))
        else:
            rest.append(word)
    filters_tests = bool(unwanted) or any(_FILTER.match(word) for word in rest)
    return Selection(tuple(wanted), tuple(unwanted), filters_tests), rest


def narrow(jobs: Sequence[Job], selection: Selection) -> list[Job]:
    for entry in unclaimed(selection.wanted, jobs):
        raise UsageError(f"{entry} is in none of the lanes that this run takes.", "Name the lane that holds it.")
    parts = [_part_of(job, entries) for job, entries in _near(jobs, selection.wanted)] if selection.wanted else jobs
    return [
        dataclasses.replace(job, without=job.without + tuple(e for e in selection.unwanted if covers_node(job.file, e)))
        for job in parts
        if job and not any(_covers_job(entry, job) for entry in selection.unwanted)
    ]


def unclaimed(entries: Sequence[str], jobs: Sequence[Job]) -> list[str]:
    """The entries that name nothing of any job."""
    claimed = {entry for job, near in _near(jobs, entries) for entry in near if _part_of(job, [entry])}
    return [entry for entry in entries if entry not in claimed]


def _near(jobs: Sequence[Job], entries: Sequence[str]) -> Iterator[tuple[Job, list[str]]]:
    """Each job with the entries that may name it, so that a long list isn't held against every job."""
    by_path = defaultdict(list)
    for entry in entries:
        path = entry.partition("::")[0]
        by_path["." if is_glob(path) else path].append(entry)
    for job in jobs:
        paths = (job.file, *map(str, PurePosixPath(job.file).parents))
        yield job, [entry for path in paths for entry in by_path.get(path, ())]


def _covers_job(entry: str, job: Job) -> bool:
    return not job.is_suite and "::" not in entry and covers_file(entry, job.file)


def _part_of(job: Job, wanted: Sequence[str]) -> Job | None:
    if any(_covers_job(entry, job) for entry in wanted):
        return job
    shared = [
        max(entry, own, key=len)
        for entry in wanted
        for own in job.only or (job.file,)
        if covers_node(own, entry) or covers_node(entry, own)
    ]
    only = tuple(node for node in dict.fromkeys(shared) if not any(covers_node(gone, node) for gone in job.without))
    return dataclasses.replace(job, only=only) if only else None


def _is_test_path(word: str, follows_option: bool) -> bool:
    path = word.partition("::")[0]
    if word.startswith("-") or not path:
        return False
    if follows_option:
        # It may be the value of an option that a conftest adds, so it has to look like a test.
        return os.path.exists(path) and (word != path or holds_tests(Path(path).absolute()))
    if path.endswith(".py") and not os.path.exists(path):
        raise UsageError(f"{path} doesn't exist. Paths count from the current folder, {os.getcwd()}.")
    return os.path.isdir(path) or path.endswith(".py")


def _from_root(word: str, root: Path) -> str:
    path, mark, node = word.partition("::")
    return Path(os.path.relpath(path or ".", root)).as_posix() + mark + node
