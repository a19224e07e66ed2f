"""The project's tests, and the files that serve its CI, as `cardlane check` reads them."""

import functools
from collections.abc import Iterator, Mapping
from typing import Any

from cardlane.checks.documents import SUFFIXES, Documents
from cardlane.checks.files import ProjectFiles
from cardlane.checks.layout import TEST_FOLDERS
from cardlane.config import Project
from cardlane.errors import tell
from cardlane.lanes.discovery import TestFiles

CI_FOLDERS = ("ci", "scripts", "tools")


class Inventory:
    def __init__(self, project: Project) -> None:
        self.project, self.tree = project, ProjectFiles(project.root)
        self.files = sorted(filter(self.tree.has_file, self.tree.files))
        self.tests = sorted(self.tree.files.intersection(TestFiles(project.root).under(".") or ()))
        self.ci_files = list(filter(_may_serve_ci, self.files))

    @functools.cached_property
    def ci_tables(self) -> list[tuple[str, Mapping[str, Any]]]:
        """Every mapping in CI's YAML and JSON files, at any depth, with its file. Scalars are all strings."""
        documents, files = Documents(self.tree), (file for file in self.ci_files if file.endswith(SUFFIXES))
        tables = [(file, table) for file in files for table in _tables_in(documents.load(file))]
        for file, finding in self.tree.unusable.items():
            tell(f"Warning: nothing is taken from {file}: {finding.message}")
        return tables


def _may_serve_ci(file: str) -> bool:
    first, *rest = file.split("/")
    return not rest or first.startswith(".") or first in CI_FOLDERS or (first in TEST_FOLDERS and len(rest) == 1)


def _tables_in(value: Any) -> Iterator[Mapping[str, Any]]:
    if isinstance(value, dict):
        yield value
    for part in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from _tables_in(part)
