"""Which files are tests or serve them, and which lanes own them."""

import dataclasses
import functools
import itertools
import posixpath
from collections import defaultdict

from cardlane.checks.files import ProjectFiles, folders_above
from cardlane.config import Project
from cardlane.lanes import Job, jobs_of
from cardlane.lanes.discovery import DEFAULT_FILE_NAMES, DEFAULT_PASSED_OVER, TestFiles, pytest_settings
from cardlane.lanes.patterns import covers_node, fits_name_patterns

TEST_FOLDERS = ("tests", "test")


class Layout:
    def __init__(self, project: Project, tree: ProjectFiles) -> None:
        self.project, self.tree, self.finder = project, tree, TestFiles(project.root)
        self.serves_tests = functools.cache(self._serves_tests)
        _, self._settings = pytest_settings(project.root)

    def setting(self, name: str, *default: str) -> list[str]:
        """One of pytest's."""
        value = self._settings.get(name, default)
        return value.split() if isinstance(value, str) else [str(word) for word in value]

    @functools.cached_property
    def testpaths(self) -> list[str]:
        return [posixpath.normpath(path) for path in self.setting("testpaths")]

    @functools.cached_property
    def areas(self) -> set[str]:
        """The outermost folders that hold tests."""
        entries = [entry for lane in self.project.lanes.values() for entry in lane.paths]
        entries += [*self.project.unit.paths, *self.testpaths]
        starts = {self.finder.start_of(entry.partition("::")[0]) for entry in entries}
        folders = {next(folders_above(start)) if start in self.tree.files else start for start in starts}
        folders |= {folder for folder in self.tree.folders if posixpath.basename(folder) in TEST_FOLDERS}
        folders &= self.tree.folders
        return {"."} if "." in folders else {it for it in folders if folders.isdisjoint(folders_above(it))}

    def _serves_tests(self, path: str) -> bool:
        return not self.areas.isdisjoint(folders_above(path)) or posixpath.basename(path) == "conftest.py"

    def may_be_a_list(self, path: str) -> bool:
        letters = self.tree.text(path).replace("\0", "")
        return path in self.project.check.lists or any(f"{area}/".removeprefix("./") in letters for area in self.areas)

    def is_test_file(self, path: str) -> bool:
        if path in self.jobs or not path.endswith(".py") or not self.serves_tests(path):
            return path in self.jobs
        inner = itertools.takewhile(lambda folder: folder not in self.areas, folders_above(path))
        passed_over = self.setting("norecursedirs", *DEFAULT_PASSED_OVER)
        is_named = fits_name_patterns(path, self.setting("python_files", *DEFAULT_FILE_NAMES))
        return is_named and not any(fits_name_patterns(folder, passed_over) for folder in inner)

    @functools.cached_property
    def jobs(self) -> dict[str, list[Job]]:
        """By file. A lane's missing path is left out here, and is `missing-target`'s to report."""
        lanes = {
            name: dataclasses.replace(lane, suites=(), paths=tuple(filter(self.is_there, lane.paths)))
            for name, lane in self.project.lanes.items()
        }
        jobs = defaultdict(list)
        for job in jobs_of(dataclasses.replace(self.project, lanes=lanes), list(lanes.values())):
            jobs[job.file].append(job)
        return dict(jobs)

    def is_there(self, entry: str) -> bool:
        path = entry.partition("::")[0]
        start = self.project.root / self.finder.start_of(path)
        return start.is_dir() or (self.project.root / path).is_file()

    def jobs_running(self, file: str, test: str) -> list[Job]:
        """Those that run at least one case of the test."""
        node = f"{file}::{test}"
        return [
            job
            for job in self.jobs.get(file, ())
            if (not job.only or any(overlap(own, node) for own in job.only))
            and not any(covers_node(gone, node) for gone in job.without)
        ]


def overlap(one: str, other: str) -> bool:
    return covers_node(one, other) or covers_node(other, one)
