"""Say what differs between a run and the earlier run that it resumes."""

import os
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from cardlane.events import RunStarted
from cardlane.phrases import name_some
from cardlane.results.run import RunResult
from cardlane.runner.resume.tree import is_code, list_tracked, pick_ignored
from cardlane.store.fingerprint import Fingerprint, LaneFingerprint

MOST_NAMES = 8
# The jobs of a killed run have some seconds to end, and may write files meanwhile.
SECONDS_AFTER_A_KILL = 15


def compare_arguments(earlier: RunStarted, now: RunStarted) -> list[str]:
    """Name the kinds of argument that differ."""
    differences = _list_changed_keys(earlier.arguments, now.arguments)
    details = {"the backend": (earlier.backend, now.backend), "the label": (earlier.label, now.label)}
    for position, kind in enumerate(differences):
        if kind in details:
            differences[position] = _describe_change(kind, *details[kind])
    return differences


def compare_fingerprints(earlier: Fingerprint, now: Fingerprint) -> list[str]:
    """Name all that differs. The `outputs` of the new fingerprint don't count."""
    differences = []
    if earlier.cardlane != now.cardlane:
        differences.append("cardlane's own code")
    if earlier.config != now.config:
        differences.append("the config")
    differences += _compare_files(earlier, now)
    # A lane that only one of the runs has got ready has no result to carry over.
    for name, lane in now.lanes.items():
        if name in earlier.lanes:
            differences += _compare_lanes(earlier.lanes[name], lane)
    return list(dict.fromkeys(differences))


def find_outputs(
    root: Path, run: RunResult, earlier: Fingerprint, now: Fingerprint, resumed_at: float
) -> tuple[str, ...]:
    """Find the files that the earlier runs have written, such as a test's results. They are no input of the tests.

    Such a file was last written during the run. But the user may have edited files then too. So it is neither code nor
    tracked, and it is new, or ignored by git, or known as an output already.

    `resumed_at` is the start of the new run. What its `prepare` has built is never an output of the earlier run.
    """
    end = run.last_time
    if run.end is None:
        end = min(end + SECONDS_AFTER_A_KILL, resumed_at)
    changed = {path for path, digest in now.files.items() if earlier.files.get(path) != digest}
    written = {path for path in changed if _is_data_written_between(root / path, earlier.time, end)}
    if written:
        written -= list_tracked(root)
    known = set(earlier.outputs)
    rewritten = {path for path in written if path in earlier.files and path not in known}
    edited = rewritten - pick_ignored(root, rewritten)
    return tuple(sorted((known - changed) | (written - edited)))


def _is_data_written_between(file: Path, start: float, end: float) -> bool:
    try:
        status = os.stat(file)
    except OSError:
        return False
    return start <= status.st_mtime <= end and not is_code(file.name, status)


def _compare_files(earlier: Fingerprint, now: Fingerprint) -> Iterator[str]:
    excused = {*now.outputs, *earlier.streams, *now.streams}
    paths = [path for path in _list_changed_keys(earlier.files, now.files) if path not in excused]
    yield from _name_kind("changed files", [path for path in paths if path in earlier.files and path in now.files])
    yield from _name_kind("new files", [path for path in paths if path not in earlier.files])
    yield from _name_kind("missing files", [path for path in paths if path not in now.files])


def _compare_lanes(earlier: LaneFingerprint, now: LaneFingerprint) -> Iterator[str]:
    yield from _describe_changes(earlier.platform, now.platform)
    yield from _name_kind("packages", _describe_changes(earlier.packages, now.packages))
    yield from _name_kind("variables", _list_changed_keys(earlier.variables, now.variables))


def _list_changed_keys(earlier: Mapping[str, str], now: Mapping[str, str]) -> list[str]:
    return sorted(key for key in {*earlier, *now} if earlier.get(key) != now.get(key))


def _describe_changes(earlier: Mapping[str, str], now: Mapping[str, str]) -> list[str]:
    return [_describe_change(key, earlier.get(key), now.get(key)) for key in _list_changed_keys(earlier, now)]


def _describe_change(name: str, earlier: str | None, now: str | None) -> str:
    return f"{name} (was {earlier or 'none'}, is {now or 'none'})"


def _name_kind(kind: str, names: Collection[str]) -> Iterator[str]:
    if names:
        yield f"{kind}: {name_some(list(names), MOST_NAMES)}"
