"""List a project's tests and the files of its CI, as `cardlane check` reads them."""

import functools
import posixpath
import re
from collections.abc import Iterator, Mapping
from typing import Any

from cardlane.checks.documents import SUFFIXES, Documents, sequence
from cardlane.checks.files import ProjectFiles
from cardlane.checks.layout import TEST_FOLDERS
from cardlane.config import Project
from cardlane.errors import tell
from cardlane.lanes.discovery import TestFiles

CI_FOLDERS = ("ci", "scripts", "tools")

_SCRIPT_NAME = re.compile(r".*\.(ya?ml|sh|bash|mk|env|ini)|(GNUm|M|m)akefile|Jenkinsfile|.*(Docker|Container)file.*")
_COMMENT = re.compile(r"(^|\s)#.*")


class Inventory:
    """The files of a project. All paths count from the root, and each list is sorted."""

    def __init__(self, project: Project) -> None:
        self.project = project
        self.files = ProjectFiles(project.root)
        self.documents = Documents(self.files)
        self.paths = sorted(filter(self.files.has_file, self.files.files))
        self.tests = sorted(self.files.files.intersection(TestFiles(project.root).under(".") or ()))
        self.ci_files = [path for path in self.paths if _may_belong_to_ci(path)]

    @functools.cached_property
    def ci_tables(self) -> list[tuple[str, Mapping[str, Any]]]:
        """Every mapping in the YAML and JSON files of CI, at any depth, with its file. All scalars are strings."""
        tables = []
        for path in self.ci_files:
            if path.endswith(SUFFIXES):
                tables += [(path, table) for table in _find_tables(self.documents.load(path))]
        for path, finding in self.files.unusable.items():
            tell(f"Warning: init takes nothing from {path}: {finding.message}")
        return tables


def is_script_name(path: str) -> bool:
    """Tell whether a file is of a kind that may have shell commands in it."""
    return _SCRIPT_NAME.fullmatch(posixpath.basename(path)) is not None


def drop_comments(script: str) -> str:
    """Return a script without its comments."""
    return _COMMENT.sub("", script)


def _may_belong_to_ci(path: str) -> bool:
    top_folder, _, rest = path.partition("/")
    if not rest or top_folder.startswith(".") or top_folder in CI_FOLDERS:
        return True
    return top_folder in TEST_FOLDERS and "/" not in rest


def _find_tables(value: Any) -> Iterator[Mapping[str, Any]]:
    if isinstance(value, dict):
        yield value
        children = list(value.values())
    else:
        children = sequence(value)
    for child in children:
        yield from _find_tables(child)
