"""Tell which files are tests or their helpers, and which lanes they belong to."""

import dataclasses
import functools
import itertools
import posixpath
import re
from collections.abc import Sequence

from cardlane.checks import keywords
from cardlane.checks.files import ProjectFiles, folders_above
from cardlane.config import Lane, Project, Variant
from cardlane.lanes import Job, make_jobs
from cardlane.lanes.collection_rules import DEFAULT_FILE_NAMES, DEFAULT_SKIPPED_FOLDERS
from cardlane.lanes.commands import runs_pytest
from cardlane.lanes.discovery import TestFiles, list_matching_files
from cardlane.lanes.patterns import covers_node, fits_name_patterns, is_covered
from cardlane.lanes.pytest_args import read_pytest_args
from cardlane.lanes.pytest_call import PytestCall
from cardlane.lanes.pytest_settings import find_pytest_settings
from cardlane.node_id import NodeId

TEST_FOLDERS = ("tests", "test")
_KEYWORD_OPTION = re.compile(r"-[xvsql]*k")


class Layout:
    """Where a project keeps its tests, going by its lanes, pytest's settings and the names of its folders."""

    def __init__(self, project: Project, project_files: ProjectFiles) -> None:
        self.project = project
        self.tree = project_files
        self.serves_tests = functools.cache(self._serves_tests)
        self.has_name_of_test = functools.cache(self._has_name_of_test)
        variants = [variant for lane in project.lanes.values() for variant in lane.variants]
        self._variant_patterns = [pattern for variant in variants for pattern in variant.files]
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
    def all_jobs(self) -> list[Job]:
        """The jobs of all lanes. A lane's missing path is left out: `missing-target` reports it."""
        lanes = {}
        for name, lane in self.project.lanes.items():
            paths = tuple(filter(self._entry_exists, lane.paths))
            # Without any path, a lane's command would have another meaning.
            if paths or not lane.paths:
                lanes[name] = dataclasses.replace(lane, suites=(), paths=paths, variants=self._keep_existing(lane))
        project = dataclasses.replace(self.project, lanes=lanes)
        return make_jobs(project, list(lanes.values()))

    @functools.cached_property
    def jobs(self) -> dict[str, list[Job]]:
        """The lanes' jobs for each file that they run."""
        jobs: dict[str, list[Job]] = {}
        for job in self.all_jobs:
            jobs.setdefault(job.file, []).append(job)
        return jobs

    @functools.cached_property
    def lane_targets(self) -> list[str]:
        """The paths and node ids that belong to lanes, and so aren't unit tests."""
        targets: list[str] = []
        for lane in self.project.lanes.values():
            if not lane.exclude:
                targets += lane.paths
        for job in self.all_jobs:
            if job.lane.exclude or not job.lane.paths:
                targets += job.targets
        return list(dict.fromkeys(targets))

    def jobs_running(self, file: str, test: str) -> list[Job]:
        """Return the jobs that run at least one case of a test."""
        node_id = str(NodeId(file, test))
        return [job for job in self.jobs.get(file, ()) if _runs_a_case(job, node_id)]

    def is_lane_script(self, file: str) -> bool:
        """Tell whether a lane runs this file as its main program."""
        # Finding the jobs takes a walk through the lanes' folders, which a hook mostly doesn't need.
        if not any(lane.command for lane in self.project.lanes.values()):
            return False
        return any(not runs_pytest(job.lane) for job in self.jobs.get(file, ()))

    def may_be_a_list(self, path: str) -> bool:
        """Tell whether a file may be a list of tests: the config says so, or the file names a folder of tests."""
        # Without its NUL bytes, a text in UTF-16 can be searched too.
        text = self.tree.text(path).replace("\0", "")
        if path in self.project.check.lists:
            return True
        return any(f"{area}/".removeprefix("./") in text for area in self.areas)

    def is_test_file(self, path: str) -> bool:
        """Tell whether a lane runs this file, or pytest would collect it."""
        return path in self.jobs or self.has_name_of_test(path)

    def _has_name_of_test(self, path: str) -> bool:
        """Tell whether pytest would collect this file, going by its name and its folders."""
        if not path.endswith(".py") or not self.serves_tests(path):
            return False
        if not fits_name_patterns(path, self.pytest_setting("python_files", *DEFAULT_FILE_NAMES)):
            return False
        skipped_folders = self.pytest_setting("norecursedirs", *DEFAULT_SKIPPED_FOLDERS)
        inner_folders = itertools.takewhile(lambda folder: folder not in self.areas, folders_above(path))
        return not any(fits_name_patterns(folder, skipped_folders) for folder in inner_folders)

    def _serves_tests(self, path: str) -> bool:
        """Tell whether a file is a test, or a helper or data for tests."""
        if not self.areas.isdisjoint(folders_above(path)) or posixpath.basename(path) == "conftest.py":
            return True
        return is_covered(path, self._variant_patterns)

    def _folder_of(self, entry: str) -> str:
        """Return the folder that contains all tests of a path, a glob or a node id."""
        start = self._finder.start_of(NodeId.parse(entry).path)
        if start in self.tree.files:
            return next(folders_above(start))
        return start

    def _keep_existing(self, lane: Lane) -> tuple[Variant, ...]:
        """Return the lane's variants, without the entries of `files` that match nothing."""
        variants = []
        for variant in lane.variants:
            files = tuple(pattern for pattern in variant.files if list_matching_files(self.project.root, pattern))
            if files or not variant.files:
                variants.append(dataclasses.replace(variant, files=files))
        return tuple(variants)

    def _entry_exists(self, entry: str) -> bool:
        path = NodeId.parse(entry).path
        start = self.project.root / self._finder.start_of(path)
        return start.is_dir() or (self.project.root / path).is_file()


def overlap(one: str, other: str) -> bool:
    """Tell whether two node ids have a test in common."""
    return covers_node(one, other) or covers_node(other, one)


def find_keyword(words: Sequence[str]) -> str:
    """Return the expression of `-k` among pytest's arguments. As in pytest, the last one counts."""
    keyword = ""
    for argument in read_pytest_args(words):
        if _KEYWORD_OPTION.fullmatch(argument.option or ""):
            keyword = argument.value or ""
    return keyword


def _runs_a_case(job: Job, node_id: str) -> bool:
    if job.only and not any(overlap(selected, node_id) for selected in job.only):
        return False
    words = PytestCall().list_words(job.lane)
    if keywords.deselects(find_keyword(words), node_id):
        return False
    deselected = [argument.value or "" for argument in read_pytest_args(words) if argument.option == "--deselect"]
    return not any(covers_node(excluded, node_id) for excluded in (*job.without, *deselected))
