"""The project's files, and what went wrong in reading them."""

import functools
import os
import posixpath
import re
from collections.abc import Collection, Iterator
from pathlib import Path

from cardlane.checks.values import Location
from cardlane.findings import Finding
from cardlane.git import Repository

LARGEST_FILE_BYTES = 1 << 20
WARNINGS = ("stale-skip", "stale-guard")


def make_finding(rule: str, place: Location, subject: str, cause: str, cure: str) -> Finding:
    """The message opens with its subject, by which the baseline knows it."""
    name = subject.replace("`", "'")[:200]
    return Finding(rule, "warning" if rule in WARNINGS else "error", *place, f"`{name}` {cause}. {cure}.")


class ProjectFiles:
    """Tracked and new files, without those that git ignores or that belong to another repository."""

    def __init__(self, root: Path) -> None:
        self.root, self.repository = root, Repository(root)
        self.unusable: dict[str, Finding] = {}
        self.unknown: dict[tuple[Location, str], None] = {}
        self._contents: dict[str, bytes | None] = {}
        listing = self.repository.attempt("ls-files", "-z", "--cached", "--others", "--exclude-standard")
        self.is_in_git = listing.returncode == 0
        listed = os.fsdecode(listing.stdout).split("\0")[:-1] if self.is_in_git else self._walk()
        # git lists another repository as its folder.
        self.files = {path for path in listed if not path.endswith("/")}

    @functools.cached_property
    def folders(self) -> set[str]:
        folders = {"."}
        for path in self.files:
            while (path := path.rpartition("/")[0]) and path not in folders:
                folders.add(path)
        return folders

    def has_file(self, path: str) -> bool:
        return path in self.files and os.path.isfile(os.path.join(self.root, path))

    def exists(self, path: str) -> bool:
        """Also true below a submodule or a link, where git lists nothing."""
        if path in self.files or path in self.folders:
            return os.path.lexists(os.path.join(self.root, path))
        return any(folder in self.files and (self.root / folder).is_dir() for folder in folders_above(path))

    def is_deep_within(self, path: str) -> bool:
        """Another repository may well have a `tests`, but hardly the same folders below it."""
        return any("/" in folder and folder in self.folders for folder in folders_above(path))

    def namesakes(self, path: str) -> list[str]:
        return self._by_name.get(posixpath.basename(path), [])

    @functools.cached_property
    def _by_name(self) -> dict[str, list[str]]:
        by_name: dict[str, list[str]] = {}
        for path in self.files:
            by_name.setdefault(posixpath.basename(path), []).append(path)
        return by_name

    def ignored(self, paths: Collection[str]) -> set[str]:
        """Those that git ignores, as it does what a build or a test makes."""
        if not paths or not self.is_in_git:
            return set()
        asked = os.fsencode("".join(f"./{path}\0./{path}/\0" for path in paths))
        answer = self.repository.attempt("check-ignore", "-z", "--stdin", data=asked).stdout
        return {posixpath.normpath(path) for path in os.fsdecode(answer).split("\0")[:-1]}

    def content(self, path: str) -> bytes | None:
        if path not in self._contents:
            self._contents[path] = self._read(path) if self.has_file(path) else None
        return self._contents[path]

    def text(self, path: str) -> str:
        """For searching: what matters is ASCII, whatever the encoding of the comments."""
        return (self.content(path) or b"").decode("utf-8-sig", "replace").replace("\r\n", "\n").replace("\r", "\n")

    def refuse(self, place: Location, cause: str, cure: str) -> None:
        self.unusable[place.path] = make_finding("unusable-file", place, posixpath.basename(place.path), cause, cure)

    def note(self, place: Location, what: str) -> None:
        self.unknown[place, what] = None

    def _read(self, path: str) -> bytes | None:
        try:
            with open(os.path.join(self.root, path), "rb") as file:
                if os.fstat(file.fileno()).st_size <= LARGEST_FILE_BYTES:
                    return file.read()
            cause = f"is larger than the limit of {LARGEST_FILE_BYTES >> 20} MiB"
            self.refuse(Location(path, 1), cause, "Split it, or turn the rule off for its path")
        except OSError as error:
            self.refuse(Location(path, 1), f"can't be read: {error.strerror}", "Check its permissions")
        return None

    def _walk(self) -> Iterator[str]:
        for folder, subfolders, files in os.walk(self.root):
            if "pyvenv.cfg" in files or (".git" in (*subfolders, *files) and Path(folder) != self.root):
                subfolders.clear()
                continue
            subfolders[:] = (name for name in subfolders if name not in (".git", ".nox", "__pycache__"))
            yield from (Path(folder, name).relative_to(self.root).as_posix() for name in files)


def names_an_output(option: str) -> bool:
    """The file that such an option, keyword or key is given needn't exist yet."""
    return re.search(r"out|save|log|result|report|dest|dst|cache|dump|^-o$", option, re.IGNORECASE) is not None


def folders_above(path: str) -> Iterator[str]:
    """From the nearest to the root."""
    while path := path.rpartition("/")[0]:
        yield path
    yield "."


@functools.lru_cache(1 << 14)
def joined(folder: str, path: str) -> str:
    return posixpath.normpath(posixpath.join(folder, path))
