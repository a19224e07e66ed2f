"""Keep the run that `--resume` names inside the new run's folder, until the new run has taken what it needs.

So the two folders may be the same one. And if the new run dies early, as in `prepare`, resuming it resumes that copy.
"""

import os
import shutil
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from pathlib import Path

from cardlane.errors import UsageError
from cardlane.events import EVENTS_FILE, FINGERPRINT_FILE, RunStarted
from cardlane.results.run import RunResult
from cardlane.store.fingerprint import Fingerprint, read_fingerprint
from cardlane.store.read_run import read_run
from cardlane.store.run_folder import RESUMED_FOLDER, list_job_files, lock_folder, remove_resumed_run

_CopyFile = Callable[[Path, Path], None]


@dataclass(frozen=True)
class ResumedRun:
    """What was found in the folder that `--resume` names."""

    # The folder, as the user wrote it.
    name: str
    # The first events of the runs in it. There are two if its run died before it had taken what it needs.
    starts: tuple[RunStarted, ...] = ()
    # These two are set only if the run can be resumed. The result's folder is the copy.
    result: RunResult | None = None
    fingerprint: Fingerprint | None = None
    # Why a run that is there can't be resumed.
    problem: str | None = None


def copy_resumed_run(named: Path, out: Path) -> ResumedRun:
    """Read the run in a folder, and copy it into `out`, which the caller has locked."""
    if not named.exists():
        remove_resumed_run(out)
        return ResumedRun(str(named))
    if not named.is_dir():
        raise UsageError(f"--resume names {named}, which is not a folder.", "Name the folder of an earlier run.")
    if named.samefile(out):
        return _read_and_copy(str(named), out, out)
    remove_resumed_run(out)
    with lock_folder(named):
        return _read_and_copy(str(named), named, out)


def take_job_files(out: Path, whole_stems: Collection[str], partial_stems: Collection[str]) -> None:
    """Give the new run the files of the jobs that it carries over, whole or in part. The copy stays whole."""
    copy = out / RESUMED_FOLDER
    files = list_job_files(copy, whole_stems)
    # The earlier coverage of a job that runs again would not be that of the job's results.
    files += [file for file in list_job_files(copy, partial_stems) if file.parent.name == "logs"]
    _copy_files(files, copy, out, _link_or_copy)


def _read_and_copy(name: str, folder: Path, out: Path) -> ResumedRun:
    sources = [source for source in (folder / RESUMED_FOLDER, folder) if (source / EVENTS_FILE).is_file()]
    if not sources:
        return ResumedRun(name)
    try:
        result = read_run(sources[0])
    except UsageError as error:
        return ResumedRun(name, problem=error.cause)
    starts = (result.run, *_read_starts(sources[1:]))
    try:
        fingerprint = read_fingerprint(sources[0])
    except UsageError as error:
        return ResumedRun(name, starts, problem=error.cause)
    if fingerprint is None:
        problem = "It has no fingerprint: it is from an earlier release, it used --ray, or it never got to its jobs."
        return ResumedRun(name, starts, problem=problem)

    copy = out / RESUMED_FOLDER
    if sources[0] != copy:
        remove_resumed_run(out)
        _copy_run(result, copy, is_replaced=folder == out)
    result.folder = copy
    return ResumedRun(name, starts, result, fingerprint)


def _read_starts(folders: Iterable[Path]) -> list[RunStarted]:
    try:
        return [read_run(folder).run for folder in folders]
    except UsageError:
        # That run died before its first event was whole.
        return []


def _copy_run(result: RunResult, copy: Path, *, is_replaced: bool) -> None:
    # The new run appends to logs. So only files that are about to be removed may be shared with it.
    copy_file: _CopyFile = _copy_plain_file
    if is_replaced:
        copy_file = _link_or_copy
    source = result.folder
    stems = {Path(job.log).stem for job in result.run.jobs}
    _copy_files([*list_job_files(source, stems), source / FINGERPRINT_FILE], source, copy, copy_file)
    # Last and in one step, because the events show that the copy is whole.
    draft = copy / f"{EVENTS_FILE}.draft"
    shutil.copyfile(source / EVENTS_FILE, draft)
    draft.replace(copy / EVENTS_FILE)


def _copy_files(files: Iterable[Path], source: Path, target: Path, copy_file: _CopyFile) -> None:
    for file in files:
        # A link in a folder from elsewhere could bring any file of this host into the new run's logs.
        if file.is_symlink():
            continue
        if file.is_dir():
            _copy_files(file.iterdir(), source, target, copy_file)
        elif file.is_file():
            destination = target / file.relative_to(source)
            destination.parent.mkdir(parents=True, exist_ok=True)
            destination.unlink(missing_ok=True)
            copy_file(file, destination)


def _copy_plain_file(file: Path, destination: Path) -> None:
    # Without its mode: the files of a downloaded run may be read-only.
    shutil.copyfile(file, destination)


def _link_or_copy(file: Path, destination: Path) -> None:
    try:
        os.link(file, destination)
    except OSError:
        _copy_plain_file(file, destination)
