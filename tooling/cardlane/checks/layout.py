"""Tell which files are tests or their helpers, and which lanes they belong to."""

import dataclasses
import functools
import itertools
import posixpath

from cardlane.checks.files import ProjectFiles, folders_above
from cardlane.config import Project
from cardlane.lanes import Job, make_jobs
from cardlane.lanes.collection_rules import DEFAULT_FILE_NAMES, DEFAULT_SKIPPED_FOLDERS
from cardlane.lanes.discovery import TestFiles
from cardlane.lanes.patterns import covers_node, fits_name_patterns
from cardlane.lanes.pytest_settings import find_pytest_settings
from cardlane.node_id import NodeId

TEST_FOLDERS = ("tests", "test")


class Layout:
    """Where a project keeps its tests, going by its lanes, pytest's settings and the names of its folders."""

    def __init__(self, project: Project, project_files: ProjectFiles) -> None:
        self.project = project
        self.tree = project_files
        self.serves_tests = functools.cache(self._serves_tests)
        self._finder = TestFiles(project.root)
        _, self._pytest_settings = find_pytest_settings(project.root)

    def pytest_setting(self, name: str, *default: str) -> list[str]:
        """Return one of pytest's settings as a list of words."""
        value = self._pytest_settings.get(name, default)
        if isinstance(value, str):
            return value.split()
        return [str(word) for word in value]

    @functools.cached_property
    def testpaths(self) -> list[str]:
        return [posixpath.normpath(path) for path in self.pytest_setting("testpaths")]

    @functools.cached_property
    def areas(self) -> set[str]:
        """The outermost folders that contain tests."""
        entries = [*self.project.unit.paths, *self.testpaths]
        for lane in self.project.lanes.values():
            entries += lane.paths
        folders = {self._folder_of(entry) for entry in entries} & self.tree.folders
        folders |= {folder for folder in self.tree.folders if posixpath.basename(folder) in TEST_FOLDERS}
        if "." in folders:
            return {"."}
        return {folder for folder in folders if folders.isdisjoint(folders_above(folder))}

    @functools.cached_property
    def jobs(self) -> dict[str, list[Job]]:
        """The lanes' jobs for each test file. A lane's missing path is left out: `missing-target` reports it."""
        lanes = {}
        for name, lane in self.project.lanes.items():
            paths = tuple(filter(self._entry_exists, lane.paths))
            lanes[name] = dataclasses.replace(lane, suites=(), paths=paths)
        project = dataclasses.replace(self.project, lanes=lanes)
        jobs: dict[str, list[Job]] = {}
        for job in make_jobs(project, list(lanes.values())):
            jobs.setdefault(job.file, []).append(job)
        return jobs

    def jobs_running(self, file: str, test: str) -> list[Job]:
        """Return the jobs that run at least one case of a test."""
        node_id = str(NodeId(file, test))
        return [job for job in self.jobs.get(file, ()) if _runs_a_case(job, node_id)]

    def may_be_a_list(self, path: str) -> bool:
        """Tell whether a file may be a list of tests: the config says so, or the file names a folder of tests."""
        # Without its NUL bytes, a text in UTF-16 can be searched too.
        text = self.tree.text(path).replace("\0", "")
        if path in self.project.check.lists:
            return True
        return any(f"{area}/".removeprefix("./") in text for area in self.areas)

    def is_test_file(self, path: str) -> bool:
        """Tell whether a lane runs this file, or pytest would collect it."""
        if path in self.jobs:
            return True
        if not path.endswith(".py") or not self.serves_tests(path):
            return False
        if not fits_name_patterns(path, self.pytest_setting("python_files", *DEFAULT_FILE_NAMES)):
            return False
        skipped_folders = self.pytest_setting("norecursedirs", *DEFAULT_SKIPPED_FOLDERS)
        inner_folders = itertools.takewhile(lambda folder: folder not in self.areas, folders_above(path))
        return not any(fits_name_patterns(folder, skipped_folders) for folder in inner_folders)

    def _serves_tests(self, path: str) -> bool:
        """Tell whether a file is a test, or a helper or data for tests."""
        return not self.areas.isdisjoint(folders_above(path)) or posixpath.basename(path) == "conftest.py"

    def _folder_of(self, entry: str) -> str:
        """Return the folder that contains all tests of a path, a glob or a node id."""
        start = self._finder.start_of(NodeId.parse(entry).path)
        if start in self.tree.files:
            return next(folders_above(start))
        return start

    def _entry_exists(self, entry: str) -> bool:
        path = NodeId.parse(entry).path
        start = self.project.root / self._finder.start_of(path)
        return start.is_dir() or (self.project.root / path).is_file()


def overlap(one: str, other: str) -> bool:
    """Tell whether two node ids have a test in common."""
    return covers_node(one, other) or covers_node(other, one)


def _runs_a_case(job: Job, node_id: str) -> bool:
    if job.only and not any(overlap(selected, node_id) for selected in job.only):
        return False
    return not any(covers_node(excluded, node_id) for excluded in job.without)
