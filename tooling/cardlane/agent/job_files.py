"""Tell which files are a job's, and give their tests the names that the runner uses."""

import os
from pathlib import Path

from cardlane.agent.job_spec import JobSpec, is_within_searches
from cardlane.node_id import SEPARATOR


class JobFiles:
    """The files of one job.

    pytest chooses its rootdir as it would without cardlane, because conftest files and `--deselect` depend on it. Its
    node ids count from there, and the runner's count from the project's root.
    """

    def __init__(self, spec: JobSpec, rootdir: Path) -> None:
        self._root = Path(spec.root)
        self._own_name = spec.file
        self.own_file = self._root / spec.file
        self._searches = {str(self._root / folder): set(names) for folder, names in spec.searches.items()}
        self._start_of_ids = rootdir
        self._takes_any_file = spec.takes_any_file
        if not self.own_file.is_relative_to(rootdir) and not spec.takes_any_file:
            self._start_of_ids = self._root / spec.start
        # It fills while pytest collects, so that a test's patches of `os.path` don't matter.
        self._name_by_path: dict[str, str] = {}

    def has(self, path: Path) -> bool:
        """Tell whether a file or a folder is the job's."""
        return self._takes_any_file or path == self.own_file or is_within_searches(path, self._searches)

    def name_test(self, node_id: str) -> str:
        """Turn the node id of a test into the runner's."""
        path, separator, name = node_id.partition(SEPARATOR)
        if not separator:
            # A conftest has renamed the test.
            return f"{self._own_name}{SEPARATOR}{node_id}"
        return f"{self._name_file(path)}{SEPARATOR}{name}"

    def name_collector(self, node_id: str) -> str:
        """Turn the node id of a folder, file or class into the runner's. A folder above the file becomes the file."""
        if SEPARATOR in node_id:
            return self.name_test(node_id)
        return self._name_file(node_id)

    def _name_file(self, path: str) -> str:
        if path not in self._name_by_path:
            file = Path(os.path.normpath(self._start_of_ids / path))
            name = self._own_name
            if self.has(file):
                name = os.path.relpath(file, self._root)
            self._name_by_path[path] = name
        return self._name_by_path[path]
