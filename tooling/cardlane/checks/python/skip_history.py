"""Follow a skip back through recent commits, by what it skips and not by its line."""

import functools
import os
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass

from cardlane.checks.python.skips import Skip
from cardlane.git import Entry, Repository

DAY_SECONDS = 24 * 3600
DIFF = ("--raw", "--no-abbrev", "--no-renames", "--relative", "-z")
Reader = Callable[[str, bytes], list[Skip]]


@dataclass(frozen=True)
class _Step:
    """A commit, or the work tree. By each changed path, its blob before; None where it was added."""

    before: dict[str, str | None]
    after: dict[str, str | None]
    has_parent: bool = True

    @functools.cached_property
    def tests(self) -> list[str]:
        """Those that it changes or deletes, from which a skip may have moved."""
        return [path for path, blob in self.before.items() if blob and path.endswith(".py") and "test" in path]


class SkipHistory:
    def __init__(self, repository: Repository, now: int, days: int, folders: Collection[str], skips_in: Reader) -> None:
        self.repository, self.since, self.skips_in = repository, now - days * DAY_SECONDS, skips_in
        self.folders = folders
        self.is_shallow = repository.text("rev-parse", "--is-shallow-repository") == "true"
        self._skips, self._content = functools.cache(self._parse), functools.cache(self._read)

    def is_old(self, path: str, skip: Skip) -> bool | None:
        """Whether it has held without a break for longer than the days. None where a shallow clone ends first."""
        for step in self._steps:
            if path not in step.before:
                continue
            if not step.has_parent:
                return None if self.is_shallow else False
            if not (earlier := next(self._forerunners(step, path, skip), None)):
                return False
            path, skip = earlier
        return True

    def _forerunners(self, step: _Step, path: str, skip: Skip) -> Iterator[tuple[str, Skip]]:
        """The same skip in the same file, else one that the step took from a renamed test or from another file."""
        # Most commits leave a skip's lines alone, and a search is far quicker than a parse.
        if skip.passage and skip.passage.encode() in self._content(path, step.before[path]):
            yield path, skip
        yield from ((path, old) for old in self._skips(path, step.before[path]) if old.owner == skip.owner)
        name = os.path.basename(path)
        others = sorted(step.tests, key=lambda it: (os.path.basename(it) != name, step.after[it] is not None))
        for other in dict.fromkeys([path, *others]):
            for old in self._skips(other, step.before[other]):
                is_alike = old.owner == skip.owner or (
                    old.reason == skip.reason and (other == path or not step.after[other])
                )
                if is_alike and not self._remains(other, step.after[other], old, skip):
                    yield other, old

    def _remains(self, path: str, blob: str | None, old: Skip, new: Skip) -> bool:
        """A test that is still there under its name wasn't renamed."""
        heading = f"def {old.owner.partition('[')[0].rpartition('::')[2]}(".encode()
        is_still_skipped = any(it.owner == old.owner for it in self._skips(path, blob))
        return is_still_skipped or (old.owner != new.owner and heading in self._content(path, blob))

    def _parse(self, path: str, blob: str | None) -> list[Skip]:
        return self.skips_in(path, self._content(path, blob))

    def _read(self, path: str, blob: str | None) -> bytes:
        if blob == "":
            return (self.repository.folder / path).read_bytes()
        return self.repository.read(Entry("", blob)) if blob else b""

    @functools.cached_property
    def _steps(self) -> list[_Step]:
        files = ("--", *(f":(literal){folder}" for folder in self.folders), "pyproject.toml")
        work = _steps_in(self.repository.output("diff", *DIFF, "HEAD", *files), _Step({}, {}))[0]
        for path in self.repository.untracked():
            work.before[path], work.after[path] = None, ""
        work.after.update({path: "" for path, blob in work.after.items() if blob is not None})
        options = (
            "--first-parent",
            "-m",
            "--root",
            "--no-show-signature",
            f"--max-age={self.since}",
            "--format=%x01%P",
        )
        return _steps_in(self.repository.output("log", *options, *DIFF, "HEAD", *files), work)


def _steps_in(output: bytes, first: _Step) -> list[_Step]:
    steps, fields = [first], iter(os.fsdecode(output).split("\0"))
    for field in map(str.strip, fields):
        if field.startswith("\1"):
            steps.append(_Step({}, {}, has_parent=field != "\1"))
        elif field:
            *_, before, after, kind = field.split()
            path = next(fields)
            steps[-1].before[path], steps[-1].after[path] = (
                None if kind == "A" else before,
                None if kind == "D" else after,
            )
    return steps
