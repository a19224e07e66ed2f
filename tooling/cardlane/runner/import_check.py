"""Refuse a run in which pytest would import the checkout's code, and a server that it starts another copy."""

import json
import os
import re
import shlex
import subprocess
from collections.abc import Iterator, Mapping
from pathlib import Path

from cardlane.config import Lane, Project
from cardlane.errors import HostError
from cardlane.lanes import import_folders
from cardlane.runner.job_environment import JobEnvironment

# Every project has these, and stray copies of them lie in many a site-packages. No server imports them.
NOT_THE_PRODUCT = {"test", "tests", "testing", "benchmark", "benchmarks", "docs", "examples", "scripts", "tools"}
INSTALLED = {"site-packages", "dist-packages"}

# It finds each module as a child outside the checkout would, and imports none.
_PROBE = """\
import importlib.util, json, sys

def origin(name):
    parent = name.rpartition(".")[0]
    if parent and origin(parent) != "namespace":
        return None
    spec = importlib.util.find_spec(name)
    return spec and (spec.origin if spec.has_location else "namespace")

found = {name: origin(name) for name in sys.argv[1:] if name not in sys.stdlib_module_names}
print("\\n" + json.dumps({name: file for name, file in found.items() if file not in (None, "namespace")}))
"""


class ImportOriginCheck:
    def __init__(self, project: Project, empty_folder: Path) -> None:
        self.root, self.empty_folder = project.root, empty_folder
        self.project_name = re.sub(r"[-.]", "_", str(project.pyproject.get("project", {}).get("name", "")))
        self._checked: set[tuple[str, str, str]] = set()

    def check_ahead(self, lane: Lane, target: JobEnvironment) -> None:
        """What pytest's settings show, before any card is leased."""
        ours: dict[str, str] = {}
        for folder in import_folders(self.root, lane):
            ours = dict(self._modules_in(folder)) | ours
        self._compare(lane, target, ours)

    def check_imported(self, lane: Lane, target: JobEnvironment, imported: Mapping[str, str]) -> None:
        """What a job did import, since a conftest may have changed `sys.path`."""
        new = {name: file for name, file in imported.items() if (lane.name, name, file) not in self._checked}
        self._checked.update((lane.name, name, file) for name, file in new.items())
        self._compare(lane, target, {name: file for name, file in new.items() if self._is_product(name, Path(file))})

    def _is_product(self, name: str, file: Path) -> bool:
        """Of the loose modules, only the one that bears the project's name is known to be installed."""
        # pytest's root may lie elsewhere, as that of a shipped suite does.
        if not file.is_relative_to(self.root):
            return False
        is_loose = "." not in name and file.name != "__init__.py"
        folders = set(file.parent.relative_to(self.root).parts)
        return folders.isdisjoint(NOT_THE_PRODUCT | INSTALLED) and (not is_loose or name == self.project_name)

    def _modules_in(self, folder: Path) -> Iterator[tuple[str, str]]:
        for file in sorted(folder.glob("*/__init__.py")):
            if (name := file.parent.name).isidentifier() and name not in NOT_THE_PRODUCT:
                yield name, str(file)
        if self.project_name.isidentifier() and (file := folder / f"{self.project_name}.py").is_file():
            yield self.project_name, str(file)

    def _compare(self, lane: Lane, target: JobEnvironment, ours: Mapping[str, str]) -> None:
        for name, origin in self._origins_in_a_child(target, list(ours)).items() if ours else ():
            if os.path.realpath(origin) != os.path.realpath(file := Path(ours[name])):
                folder = file.parents[name.count(".") + (file.name == "__init__.py")]
                install = shlex.join([target.python, "-m", "pip", "install", "--no-deps", "-e", str(self.root)])
                raise HostError(
                    f"Lane {lane.name} would test two copies of {name}: pytest would import {file}, "
                    f"and a child process, such as `vllm serve`, {origin}.",
                    f"Install this checkout with `{install}`, or put it first for every process with "
                    f"`export PYTHONPATH={shlex.quote(str(folder))}`.",
                )

    def _origins_in_a_child(self, target: JobEnvironment, names: list[str]) -> dict[str, str]:
        done = subprocess.run(
            [target.python, "-c", _PROBE, *names],
            env=target.job_env,
            cwd=self.empty_folder,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            check=False,
        )
        if done.returncode:
            said = done.stderr.decode(errors="replace")
            raise HostError(f"{target.python} can't tell where it imports from:\n{said}")
        return dict(json.loads(done.stdout.splitlines()[-1]))
