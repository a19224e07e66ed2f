"""Group the files that are still excluded into batches, by folder."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from cardlane.batches.conversion import Converter
from cardlane.findings import Finding


@dataclass(frozen=True)
class Batch:
    """Files to convert together. The fields are the keys of a batch in `batch plan --json`."""

    # The arguments for `batch apply`: files, and folders that stand for their files.
    paths: tuple[str, ...]
    files: tuple[str, ...]
    # The number of changed lines.
    lines: int
    findings: tuple[Finding, ...]


def plan_batches(converter: Converter, size: int) -> tuple[list[Batch], list[Finding]]:
    """Return batches of at most `size` changed lines, and a finding for each file that can't be converted.

    A file with more changed lines than that is a batch by itself.
    """
    conversions, unusable = converter.convert(converter.excluded_files)
    batch_by_file = {}
    for conversion in conversions:
        batch_by_file[conversion.path] = Batch(
            paths=(conversion.path,),
            files=(conversion.path,),
            lines=conversion.changed_lines,
            findings=tuple(conversion.findings),
        )
    return _group_folder(batch_by_file, depth=0, size=size), unusable


def _group_folder(batch_by_file: dict[str, Batch], depth: int, size: int) -> list[Batch]:
    """Fill batches with a folder's whole subfolders, and then with its files.

    A subfolder that is too large for one batch gets batches of its own. The root has `depth` 0.
    """
    batches = []
    pending: list[Batch] = []
    for path, members in _group_by_child(batch_by_file, depth).items():
        child = _merge(list(members.values()), paths=(path,))
        if child.lines > size and len(members) > 1:
            batches += _group_folder(members, depth + 1, size)
            continue
        pending_lines = sum(batch.lines for batch in pending)
        if pending and pending_lines + child.lines > size:
            batches.append(_merge(pending))
            pending = []
        pending.append(child)
    if pending:
        batches.append(_merge(pending))
    return batches


def _group_by_child(batch_by_file: dict[str, Batch], depth: int) -> dict[str, dict[str, Batch]]:
    """Group the files below a folder by the folder's direct children. Subfolders come before files."""
    subfolders: dict[str, dict[str, Batch]] = defaultdict(dict)
    own_files = {}
    for file, batch in batch_by_file.items():
        child = "/".join(file.split("/")[: depth + 1])
        if child == file:
            own_files[file] = {file: batch}
        else:
            subfolders[child][file] = batch
    return {**subfolders, **own_files}


def _merge(batches: Sequence[Batch], paths: tuple[str, ...] = ()) -> Batch:
    """Make one batch of several. If `paths` is given, it takes the place of their paths."""
    return Batch(
        paths=paths or tuple(path for batch in batches for path in batch.paths),
        files=tuple(file for batch in batches for file in batch.files),
        lines=sum(batch.lines for batch in batches),
        findings=tuple(finding for batch in batches for finding in batch.findings),
    )
