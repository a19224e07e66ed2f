"""Find the target Python: the one that tests run on, which is seldom the one that runs cardlane."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from cardlane.errors import HostError
from cardlane.pythons.activation import locate_python

OLDEST_PYTHON = (3, 10)
OLDEST_PYTEST = 8
PROBE_SECONDS = 60
VENDOR_PYTHONS = (Path("/usr/local"), "python3*/bin/python3")

# It only looks for torch_npu. Importing it takes long, and fails where CANN's environment isn't loaded.
_PROBE = """\
import importlib.metadata, importlib.util, json, sys
try:
    pytest = importlib.metadata.version("pytest")
except importlib.metadata.PackageNotFoundError:
    pytest = None
found = importlib.util.find_spec("torch_npu")
print("\\n" + json.dumps([sys.prefix, sys.version_info[:2], pytest, bool(found and found.origin)]))
"""


@dataclass(frozen=True)
class PythonInfo:
    path: str
    prefix: str
    version: tuple[int, int]
    pytest: str | None
    has_torch_npu: bool

    @property
    def defect(self) -> str | None:
        if self.version < OLDEST_PYTHON:
            return "is Python {}.{}, and tests need 3.10 or later".format(*self.version)
        if self.pytest is None:
            return "has no pytest"
        if int(self.pytest.split(".")[0]) < OLDEST_PYTEST:
            return f"has pytest {self.pytest}, and tests need {OLDEST_PYTEST} or later"
        return None

    def fit_for_tests(self) -> "PythonInfo":
        if self.defect:
            install = f" cardlane installs nothing into it: run `{self.path} -m pip install 'pytest>=8'`."
            cure = "Name another with --python." + (install if self.version >= OLDEST_PYTHON else "")
            raise HostError(f"The target Python, {self.path}, {self.defect}.", cure)
        return self


def named_interpreter(name: str, root: Path, env: Mapping[str, str]) -> PythonInfo:
    program = locate_python(name, root, env)
    if program is None or (interpreter := probe(program, root, env)) is None:
        raise HostError(f"The target Python, {name}, doesn't exist or doesn't run.", "Name another with --python.")
    return interpreter


def likely_interpreters(root: Path, env: Mapping[str, str]) -> Iterator[PythonInfo]:
    """The active environment's, those on PATH, the project's, a vendor image's, and last our own."""
    active = [Path(env[name], "bin") for name in ("VIRTUAL_ENV", "CONDA_PREFIX") if env.get(name)]
    folders = [
        *active,
        *(Path(entry).absolute() for entry in os.get_exec_path(env)),
        root / ".venv/bin",
        root / "venv/bin",
    ]
    programs = [folder / name for folder in folders for name in ("python", "python3")]
    programs += [*sorted(VENDOR_PYTHONS[0].glob(VENDOR_PYTHONS[1]), reverse=True), Path(sys.executable)]
    seen = set()
    for program in programs:
        # A venv's Python is a link to its base, so the folder counts as well as the file.
        identity = (os.path.realpath(program.parent), os.path.realpath(program))
        if identity not in seen and os.access(program, os.X_OK):
            seen.add(identity)
            if interpreter := probe(str(program), root, env):
                yield interpreter


def likeliest_target(root: Path, env: Mapping[str, str]) -> PythonInfo:
    """The first that holds torch_npu, else the first that can run tests."""
    with_pytest = None
    for python in likely_interpreters(root, env):
        if python.has_torch_npu:
            return python
        with_pytest = with_pytest or (None if python.defect else python)
    if with_pytest is None:
        raise HostError(
            "No Python with torch_npu, or even with pytest 8 or later, was found.",
            "Name the one that tests should run on with --python, or with the lane's `python` key.",
        )
    return with_pytest


def probe(program: str, root: Path, env: Mapping[str, str]) -> PythonInfo | None:
    try:
        done = subprocess.run(
            [program, "-c", _PROBE],
            env=env,
            cwd=root,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=PROBE_SECONDS,
            check=True,
        )
        prefix, (major, minor), pytest, has_torch_npu = json.loads(done.stdout.splitlines()[-1])
    except (OSError, subprocess.SubprocessError, ValueError, IndexError):
        return None
    return PythonInfo(program, prefix, (major, minor), pytest, has_torch_npu)
