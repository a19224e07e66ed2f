"""List and read the project's files, and remember what went wrong in reading them.

All paths here are texts with `/`, relative to the root. The root itself is `.`.
"""

import functools
import os
import posixpath
import re
from collections.abc import Collection, Iterator
from pathlib import Path

from cardlane.checks.rule import make_finding
from cardlane.checks.values import Location
from cardlane.findings import Finding
from cardlane.git import Repository

MAX_FILE_BYTES = 1 << 20
# Without git, nothing else says that these aren't the project's.
GENERATED_FOLDERS = (".git", ".nox", "__pycache__")


class ProjectFiles:
    """The tracked and the new files, without those that git ignores or that belong to another repository."""

    def __init__(self, root: Path, files: set[str] | None = None) -> None:
        """List the files below `root`, unless the caller has a list."""
        self.root = root
        self.repository = Repository(root)
        # The `unusable-file` finding of each file that was refused.
        self.unusable: dict[str, Finding] = {}
        # What couldn't be determined, and where.
        self.unknown: set[tuple[Location, str]] = set()
        self._contents: dict[str, bytes | None] = {}

        if files is not None:
            self._is_in_git = (root / ".git").exists()
            self.files = files
            return
        listing = self.repository.attempt("ls-files", "-z", "--cached", "--others", "--exclude-standard")
        self._is_in_git = listing.returncode == 0
        if self._is_in_git:
            # git lists another repository as its folder.
            self.files = {path for path in _split_paths(listing.stdout) if not path.endswith("/")}
        else:
            self.files = set(self._list_without_git())

    @functools.cached_property
    def folders(self) -> set[str]:
        """Every folder that has a file somewhere below it."""
        folders = {"."}
        for path in self.files:
            folder = path.rpartition("/")[0]
            while folder and folder not in folders:
                folders.add(folder)
                folder = folder.rpartition("/")[0]
        return folders

    def has_file(self, path: str) -> bool:
        """Tell whether the path is one of the project's files, and hasn't been deleted."""
        return path in self.files and os.path.isfile(os.path.join(self.root, path))

    def exists(self, path: str) -> bool:
        """Tell whether a file or a folder exists. Below a submodule or a link git lists nothing, so all paths do."""
        if path in self.files or path in self.folders:
            return os.path.lexists(os.path.join(self.root, path))
        return any(folder in self.files and (self.root / folder).is_dir() for folder in folders_above(path))

    def is_deep_within(self, path: str) -> bool:
        """Tell whether at least the first two folders of a path are the project's.

        Another repository may well have a `tests`, but hardly the same folders below it.
        """
        return any("/" in folder and folder in self.folders for folder in folders_above(path))

    def files_with_same_name(self, path: str) -> list[str]:
        """Return the files, in any folder, whose name is the last part of the path."""
        return self._files_by_name.get(posixpath.basename(path), [])

    def select_ignored(self, paths: Collection[str]) -> set[str]:
        """Return the paths that git ignores. A build or a test usually makes such a path."""
        if not paths or not self._is_in_git:
            return set()
        # Each path is given as a file and as a folder, because a pattern may match only folders.
        question = "".join(f"./{path}\0./{path}/\0" for path in paths)
        answer = self.repository.attempt("check-ignore", "-z", "--stdin", data=os.fsencode(question))
        return {posixpath.normpath(path) for path in _split_paths(answer.stdout)}

    def content(self, path: str) -> bytes | None:
        """Return the bytes of a file, or None if the file is missing or unusable."""
        if path not in self._contents:
            self._contents[path] = self._read(path)
        return self._contents[path]

    def text(self, path: str) -> str:
        """Return the text of a file for searching. What matters is ASCII, so a comment may have any encoding."""
        content = self.content(path) or b""
        text = content.decode("utf-8-sig", "replace")
        return text.replace("\r\n", "\n").replace("\r", "\n")

    def refuse(self, location: Location, cause: str, cure: str) -> None:
        """Report that a file can't be used."""
        name = posixpath.basename(location.path)
        self.unusable[location.path] = make_finding("unusable-file", location, name, cause, cure)

    def note(self, location: Location, what: str) -> None:
        """Remember, for `--verbose`, that something couldn't be determined."""
        self.unknown.add((location, what))

    @functools.cached_property
    def _files_by_name(self) -> dict[str, list[str]]:
        files_by_name: dict[str, list[str]] = {}
        for path in self.files:
            files_by_name.setdefault(posixpath.basename(path), []).append(path)
        return files_by_name

    def _read(self, path: str) -> bytes | None:
        if not self.has_file(path):
            return None
        try:
            with open(os.path.join(self.root, path), "rb") as file:
                if os.fstat(file.fileno()).st_size <= MAX_FILE_BYTES:
                    return file.read()
        except OSError as error:
            self.refuse(Location(path, 1), f"can't be read: {error.strerror}", "Check the file's permissions")
            return None
        cause = f"is larger than the limit of {MAX_FILE_BYTES >> 20} MiB"
        self.refuse(Location(path, 1), cause, "Split the file, or turn off this rule for its path")
        return None

    def _list_without_git(self) -> Iterator[str]:
        for folder, subfolders, names in os.walk(self.root):
            is_virtualenv = "pyvenv.cfg" in names
            is_other_repository = ".git" in (*subfolders, *names) and Path(folder) != self.root
            if is_virtualenv or is_other_repository:
                subfolders.clear()
                continue
            subfolders[:] = [name for name in subfolders if name not in GENERATED_FOLDERS]
            for name in names:
                yield Path(folder, name).relative_to(self.root).as_posix()


def names_an_output(option: str) -> bool:
    """Tell whether an option, a keyword or a key takes an output file, which doesn't need to exist yet."""
    return re.search(r"out|save|log|result|report|dest|dst|cache|dump|^-o$", option, re.IGNORECASE) is not None


def folders_above(path: str) -> Iterator[str]:
    """Yield the folders that contain a path, from the nearest one to the root."""
    folder = path.rpartition("/")[0]
    while folder:
        yield folder
        folder = folder.rpartition("/")[0]
    yield "."


@functools.lru_cache(maxsize=1 << 14)
def join_path(folder: str, path: str) -> str:
    """Join two paths, and remove `.` and `..` from the result."""
    return posixpath.normpath(posixpath.join(folder, path))


def _split_paths(output: bytes) -> list[str]:
    """Split the output of a git command that got `-z`."""
    return os.fsdecode(output).split("\0")[:-1]
