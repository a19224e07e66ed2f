"""Refuse a run in which pytest would import the checkout's code, and a server that it starts another copy."""

import json
import os
import re
import shlex
import subprocess
from collections.abc import Iterator
from pathlib import Path

from cardlane.config import Lane, Project
from cardlane.errors import HostError
from cardlane.lanes import import_folders
from cardlane.runner.target import Target

# Every project has these, and stray copies of them lie in many a site-packages. No server imports them.
NOT_THE_PRODUCT = {"test", "tests", "testing", "benchmark", "benchmarks", "docs", "examples", "scripts", "tools"}

# It finds each package as a child outside the checkout would, and imports none.
_PROBE = """\
import importlib.util, json, sys
specs = {name: importlib.util.find_spec(name) for name in sys.argv[1:] if name not in sys.stdlib_module_names}
print("\\n" + json.dumps({name: spec.origin for name, spec in specs.items() if spec and spec.has_location}))
"""


def refuse_wrong_code(project: Project, lane: Lane, target: Target, empty_folder: Path) -> None:
    ours: dict[str, Path] = {}
    for folder in import_folders(project.root, lane):
        ours = dict(_packages(folder, project)) | ours
    if not ours:
        return
    done = subprocess.run(
        [target.python, "-c", _PROBE, *ours],
        env=target.job_env,
        cwd=empty_folder,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        check=False,
    )
    if done.returncode:
        raise HostError(f"{target.python} can't tell where it imports from:\n{done.stderr.decode(errors='replace')}")
    for name, origin in json.loads(done.stdout.splitlines()[-1]).items():
        if os.path.realpath(origin) != os.path.realpath(ours[name]):
            folder = ours[name].parent.parent if ours[name].name == "__init__.py" else ours[name].parent
            install = shlex.join([target.python, "-m", "pip", "install", "--no-deps", "-e", str(project.root)])
            raise HostError(
                f"Lane {lane.name} would test two copies of {name}: pytest would import {ours[name]}, "
                f"and a child process, such as `vllm serve`, {origin}.",
                f"Install this checkout with `{install}`, or put it first for every process with "
                f"`export PYTHONPATH={shlex.quote(str(folder))}`.",
            )


def _packages(folder: Path, project: Project) -> Iterator[tuple[str, Path]]:
    for file in sorted(folder.glob("*/__init__.py")):
        if (name := file.parent.name).isidentifier() and name not in NOT_THE_PRODUCT:
            yield name, file
    # Of the loose modules, only the one that bears the project's name is known to be installed.
    name = re.sub(r"[-.]", "_", str(project.pyproject.get("project", {}).get("name", "")))
    if name.isidentifier() and (file := folder / f"{name}.py").is_file():
        yield name, file
