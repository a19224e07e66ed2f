"""The folder that a CI job works in, and how its paths relate to the project's files."""

import posixpath
from dataclasses import dataclass, field
from typing import NamedTuple

from cardlane.checks.files import ProjectFiles, folders_above, join_path
from cardlane.checks.values import HOLE

# Stands for `$GITHUB_WORKSPACE`. It is an absolute path that no script can contain by chance.
WORKSPACE = "/\2"


class ResolvedPath(NamedTuple):
    """A path from the project's root."""

    path: str
    # The job surely means this path in this project, and doesn't create it. So the path must exist.
    is_certain: bool


@dataclass
class Workspace:
    """What the steps of one job leave for the next step."""

    # Whether each folder contains this project. It is None where that isn't known.
    checkouts: dict[str, bool | None] = field(default_factory=dict)
    # The files and folders that the job creates.
    created: set[str] = field(default_factory=set)
    # The variables that were written to `$GITHUB_ENV`.
    exported: dict[str, list[str]] = field(default_factory=dict)
    # The variables and the folder of the container that the job started last. Only `tracing` keeps them.
    container_env: dict[str, str] = field(default_factory=dict)
    container_folder: str = HOLE
    # The project's files and folders that the job has deleted so far. Only `tracing` keeps them.
    deleted: tuple[str, ...] = ()

    def record_created(self, absolute_path: str) -> None:
        path = absolute_path.removeprefix(f"{WORKSPACE}/")
        if path != WORKSPACE:
            self.created.add(path)

    def resolve(self, absolute_path: str, files: ProjectFiles) -> ResolvedPath | None:
        """Find the project's path for a path of the job. Return None for a path in another repository."""
        if absolute_path != WORKSPACE and not absolute_path.startswith(f"{WORKSPACE}/"):
            return self._guess(absolute_path, files, is_created=False)

        path = join_path(".", f".{absolute_path.removeprefix(WORKSPACE)}")
        path_and_parents = (path, *folders_above(path))
        checkout, is_ours = self._find_checkout(path_and_parents)
        if is_ours is False:
            return None

        is_created = not self.created.isdisjoint(path_and_parents)
        path = posixpath.relpath(f"/{path}", f"/{checkout}")
        is_certain = bool(is_ours) and not is_created and HOLE not in path
        if files.exists(path) or (is_certain and not path.startswith("..")):
            return ResolvedPath(path, is_certain)
        return self._guess(path, files, is_created=is_created)

    def _find_checkout(self, folders: tuple[str, ...]) -> tuple[str, bool | None]:
        """Return the first of the folders that is a checkout, and whether it contains this project."""
        for folder in folders:
            if folder in self.checkouts:
                return folder, self.checkouts[folder]
        if self.checkouts:
            return ".", None
        return ".", True

    def _guess(self, path: str, files: ProjectFiles, *, is_created: bool) -> ResolvedPath | None:
        """Take the longest end of the path that starts in the project. An image or a clone may have a copy of it."""
        parts = path.split("/")
        for index, part in enumerate(parts):
            if part in files.folders or part in files.files:
                end = "/".join(parts[index:])
                is_likely = HOLE not in end and files.is_deep_within(end)
                return ResolvedPath(end, is_likely and not is_created and end not in self.created)
        return None
