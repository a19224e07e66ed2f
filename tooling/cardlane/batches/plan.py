"""Cut what is left into batches along folders."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from cardlane.batches.conversion import ExcludedFiles
from cardlane.config import Project
from cardlane.findings import Finding


@dataclass(frozen=True)
class Batch:
    paths: tuple[str, ...]
    files: tuple[str, ...]
    lines: int
    findings: tuple[Finding, ...]


def plan(project: Project, size: int) -> tuple[list[Batch], list[Finding]]:
    """The batches, and a finding for each file that can't be converted. A file above `size` is a batch by itself."""
    backlog = ExcludedFiles(project)
    conversions, unusable = backlog.convert(backlog.excluded)
    files = [Batch((it.path,), (it.path,), it.changed_lines(), tuple(it.findings)) for it in conversions]
    return list(_cut(files, depth=0, size=size)), unusable


def _cut(files: Sequence[Batch], depth: int, size: int) -> Iterator[Batch]:
    """Within one folder, whole subfolders and then files share batches. A subfolder that is too large gets its own."""
    children = defaultdict(list)
    for file in sorted(files, key=lambda it: it.files[0].count("/") == depth):
        children["/".join(file.files[0].split("/")[: depth + 1])].append(file)
    filling: list[Batch] = []
    for path, members in children.items():
        child = _joined(members, (path,))
        if child.lines > size and len(members) > 1:
            yield from _cut(members, depth + 1, size)
            continue
        if filling and child.lines + sum(part.lines for part in filling) > size:
            yield _joined(filling)
            filling = []
        filling.append(child)
    if filling:
        yield _joined(filling)


def _joined(parts: Sequence[Batch], paths: tuple[str, ...] = ()) -> Batch:
    return Batch(
        paths=paths or tuple(path for part in parts for path in part.paths),
        files=tuple(file for part in parts for file in part.files),
        lines=sum(part.lines for part in parts),
        findings=tuple(finding for part in parts for finding in part.findings),
    )
