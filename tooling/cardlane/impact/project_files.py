"""Name the project's files as git and Python do."""

import functools
import os
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

INIT_FILE = "__init__.py"
LIBRARY_FOLDERS = ("site-packages", "dist-packages")


class ProjectFiles:
    """The files that git tracks or could track. Their paths count from the project's root."""

    def __init__(self, root: Path, paths: Iterable[str]) -> None:
        self.root = root
        self._real_root = os.path.realpath(root)
        self._paths = set(paths)
        self._located: dict[str, str | None] = {}
        self.name_module = functools.cache(self._name_module_anew)

    def __contains__(self, path: object) -> bool:
        return path in self._paths

    def make_relative(self, absolute: str) -> str | None:
        """Return the path from the root to a file or folder, or None if it lies elsewhere. Links are followed."""
        if absolute not in self._located:
            real = PurePosixPath(os.path.realpath(absolute))
            self._located[absolute] = None
            if real.is_relative_to(self._real_root):
                self._located[absolute] = str(real.relative_to(self._real_root))
        return self._located[absolute]

    def _name_module_anew(self, path: str) -> str:
        """Return the dotted name of a Python file, counted from the highest package above it."""
        file = PurePosixPath(path)
        start = file.parent
        for folder in file.parents[:-1]:
            if str(folder / INIT_FILE) in self._paths:
                start = folder.parent
        parts = file.relative_to(start).with_suffix("").parts
        if file.name == INIT_FILE:
            parts = parts[:-1]
        return ".".join(parts)

    def find_module(self, dotted: str) -> str | None:
        """Return the file of a module, or None if the project has no such module, or several."""
        paths = self._paths_by_module.get(dotted, [])
        if len(paths) == 1:
            return paths[0]
        return None

    def find_originals(self, absolute: str) -> list[str]:
        """List the project's files of which a file that lies elsewhere may be an installed or a compiled copy."""
        *folders, name = absolute.split("/")
        parts = [*folders, name.partition(".")[0]]
        if name == INIT_FILE:
            parts.pop()
        originals = []
        for start in range(1, len(parts)):
            is_in_package = start < len(parts) - 1 or name == INIT_FILE
            if is_in_package or parts[start - 1] in LIBRARY_FOLDERS or name.endswith(".so"):
                originals += self._paths_by_module.get(".".join(parts[start:]), [])
        return originals

    @functools.cached_property
    def _paths_by_module(self) -> dict[str, list[str]]:
        paths: dict[str, list[str]] = {}
        for path in self._paths:
            if path.endswith(".py"):
                paths.setdefault(self.name_module(path), []).append(path)
        return paths
