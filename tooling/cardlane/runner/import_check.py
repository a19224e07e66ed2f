"""Refuse a run in which pytest would import the checkout's code, and a server that it starts another copy."""

import os
import re
import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path

from cardlane.config import Lane, Project
from cardlane.errors import HostError
from cardlane.lanes import list_import_folders
from cardlane.pythons.probe import ProbeError, ask_python
from cardlane.runner.job_environment import JobEnvironment

# Every project has these, and stray copies of them lie in many a site-packages. No server imports them.
NOT_THE_PRODUCT = {"test", "tests", "testing", "benchmark", "benchmarks", "docs", "examples", "scripts", "tools"}
INSTALLED = {"site-packages", "dist-packages"}

# It finds each module as a child outside the checkout would, and imports none.
_PROBE = """\
import importlib.util, sys

def origin(name):
    parent = name.rpartition(".")[0]
    if parent and origin(parent) != "namespace":
        return None
    spec = importlib.util.find_spec(name)
    return spec and (spec.origin if spec.has_location else "namespace")

found = {name: origin(name) for name in sys.argv[1:] if name not in sys.stdlib_module_names}
answer = {name: file for name, file in found.items() if file not in (None, "namespace")}
"""


class ImportOriginCheck:
    """Compares the files that pytest imports with those that a child process would. It raises HostError."""

    def __init__(self, project: Project, empty_folder: Path) -> None:
        self._root = project.root
        self._empty_folder = empty_folder
        distribution = str(project.pyproject.get("project", {}).get("name", ""))
        self._project_module = re.sub(r"[-.]", "_", distribution)
        # The lane, the name and the file of each module that a job has imported.
        self._checked: set[tuple[str, str, str]] = set()

    def check_ahead(self, lane: Lane, environment: JobEnvironment) -> None:
        """Check the modules that pytest's settings show, before any card is leased."""
        modules: dict[str, str] = {}
        for folder in list_import_folders(self._root, lane):
            # The first folder that has a name wins, as on `sys.path`.
            modules = dict(self._list_modules(folder)) | modules
        self._compare(lane, environment, modules)

    def check_imported(self, lane: Lane, environment: JobEnvironment, imported: Mapping[str, str]) -> None:
        """Check the modules that a job did import, since a conftest may have changed `sys.path`."""
        modules = {}
        for name, file in imported.items():
            if (lane.name, name, file) not in self._checked:
                self._checked.add((lane.name, name, file))
                if self._is_product(name, Path(file)):
                    modules[name] = file
        self._compare(lane, environment, modules)

    def _is_product(self, name: str, file: Path) -> bool:
        """Tell whether a module is part of what the project installs."""
        # pytest's root may lie elsewhere, as that of a shipped suite does.
        if not file.is_relative_to(self._root):
            return False
        folders = set(file.parent.relative_to(self._root).parts)
        if folders & (NOT_THE_PRODUCT | INSTALLED):
            return False
        is_in_a_package = "." in name or file.name == "__init__.py"
        # Of the loose modules, only the one that bears the project's name is known to be installed.
        return is_in_a_package or name == self._project_module

    def _list_modules(self, folder: Path) -> Iterator[tuple[str, str]]:
        """Yield the name and the file of each of the product's modules in a folder."""
        for file in sorted(folder.glob("*/__init__.py")):
            name = file.parent.name
            if name.isidentifier() and name not in NOT_THE_PRODUCT:
                yield name, str(file)
        file = folder / f"{self._project_module}.py"
        if self._project_module.isidentifier() and file.is_file():
            yield self._project_module, str(file)

    def _compare(self, lane: Lane, environment: JobEnvironment, modules: Mapping[str, str]) -> None:
        if not modules:
            return
        for name, other_file in self._find_in_a_child(environment, list(modules)).items():
            file = Path(modules[name])
            if os.path.realpath(other_file) == os.path.realpath(file):
                continue
            install = shlex.join([environment.python, "-m", "pip", "install", "--no-deps", "-e", str(self._root)])
            raise HostError(
                f"Lane {lane.name} would test two copies of {name}: pytest would import {file}, "
                f"but a child process, such as `vllm serve`, would import {other_file}.",
                f"Install this checkout with `{install}`, or put it first for every process with "
                f"`export PYTHONPATH={shlex.quote(str(_import_folder_of(name, file)))}`.",
            )

    def _find_in_a_child(self, environment: JobEnvironment, names: list[str]) -> dict[str, str]:
        try:
            return dict(ask_python(environment.python, _PROBE, names, env=environment.job_env, cwd=self._empty_folder))
        except ProbeError as error:
            raise HostError(f"{environment.python} can't tell where it imports from:\n{error.reason}") from None


def _import_folder_of(name: str, file: Path) -> Path:
    """Return the folder on `sys.path` from which a module was imported."""
    depth = name.count(".")
    if file.name == "__init__.py":
        depth += 1
    return file.parents[depth]
