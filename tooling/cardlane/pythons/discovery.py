"""Find the target Python: the one that tests run on, which is seldom the one that runs cardlane."""

import os
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from cardlane.errors import HostError
from cardlane.pythons.activation import PYTHON_COMMANDS, locate_python
from cardlane.pythons.probe import ProbeError, ask_python

OLDEST_PYTHON = (3, 10)
OLDEST_PYTEST = 8
PROBE_SECONDS = 60
# Where the vendor's container images have their Python.
VENDOR_FOLDER = Path("/usr/local")
VENDOR_PATTERN = "python3*/bin/python3"

# It only looks for torch_npu. Importing it takes long, and fails where CANN's environment isn't loaded.
_DESCRIBE_PYTHON = """\
import importlib.metadata, importlib.util, sys
try:
    pytest = importlib.metadata.version("pytest")
except importlib.metadata.PackageNotFoundError:
    pytest = None
torch_npu = importlib.util.find_spec("torch_npu")
answer = [sys.prefix, sys.version_info[:2], pytest, bool(torch_npu and torch_npu.origin)]
"""


@dataclass(frozen=True)
class PythonInfo:
    path: str
    prefix: str
    version: tuple[int, int]
    # The version of its pytest.
    pytest: str | None
    has_torch_npu: bool

    def find_defect(self, *, needs_pytest: bool = True) -> str | None:
        """Say why tests can't run on this Python, as the end of a sentence that begins with its name."""
        if self.version < OLDEST_PYTHON:
            return "is Python {}.{}, and tests need {}.{} or later".format(*self.version, *OLDEST_PYTHON)
        if not needs_pytest:
            return None
        if self.pytest is None:
            return "has no pytest"
        if int(self.pytest.split(".")[0]) < OLDEST_PYTEST:
            return f"has pytest {self.pytest}, and tests need {OLDEST_PYTEST} or later"
        return None

    def require_usable(self, *, needs_pytest: bool = True) -> "PythonInfo":
        """Return this Python if tests can run on it, and raise if they can't."""
        defect = self.find_defect(needs_pytest=needs_pytest)
        if not defect:
            return self
        cure = "Name another Python with --python."
        if self.version >= OLDEST_PYTHON:
            install = f"{self.path} -m pip install 'pytest>={OLDEST_PYTEST}'"
            cure += f" Or run `{install}`; cardlane installs nothing into the target Python."
        raise HostError(f"The target Python, {self.path}, {defect}.", cure)


def find_named_python(name: str, root: Path, env: Mapping[str, str]) -> PythonInfo:
    """Return the Python that the user has named."""
    program = locate_python(name, root, env)
    if program is not None:
        python = inspect_python(program, root, env)
        if python is not None:
            return python
    raise HostError(f"The target Python, {name}, doesn't exist or doesn't run.", "Name another Python with --python.")


def find_pythons(root: Path, env: Mapping[str, str]) -> Iterator[PythonInfo]:
    """Yield each Python that may be the target, the likeliest first."""
    seen = set()
    for program in _candidate_programs(root, env):
        # A venv's Python is a link to its base, so the folder counts as well as the file.
        identity = (os.path.realpath(program.parent), os.path.realpath(program))
        if identity in seen or not os.access(program, os.X_OK):
            continue
        seen.add(identity)
        python = inspect_python(str(program), root, env)
        if python is not None:
            yield python


def choose_target_python(root: Path, env: Mapping[str, str], *, needs_pytest: bool = True) -> PythonInfo:
    """Return the first Python that has torch_npu, or else the first that can run tests.

    One with pytest is preferred even where it isn't needed, so that all lanes get the same Python.
    """
    pythons = []
    for python in find_pythons(root, env):
        if python.has_torch_npu:
            return python
        pythons.append(python)
    usable = [python for python in pythons if not python.find_defect()]
    usable += [python for python in pythons if not python.find_defect(needs_pytest=needs_pytest)]
    if not usable:
        raise HostError(
            f"No Python with torch_npu was found, and no Python with pytest {OLDEST_PYTEST} or later.",
            "Name the Python for the tests with --python, or with the lane's `python` key.",
        )
    return usable[0]


def inspect_python(program: str, root: Path, env: Mapping[str, str]) -> PythonInfo | None:
    """Ask a program what Python it is. Return None if it gives no answer."""
    try:
        answer = ask_python(program, _DESCRIBE_PYTHON, env=env, cwd=root, timeout=PROBE_SECONDS)
    except ProbeError:
        return None
    prefix, (major, minor), pytest, has_torch_npu = answer
    return PythonInfo(program, prefix, (major, minor), pytest, has_torch_npu)


def _candidate_programs(root: Path, env: Mapping[str, str]) -> Iterator[Path]:
    """Yield the active environment's Python, those on PATH, the project's, a vendor image's, and last our own."""
    folders = [Path(env[name], "bin") for name in ("VIRTUAL_ENV", "CONDA_PREFIX") if env.get(name)]
    folders += [Path(entry).absolute() for entry in os.get_exec_path(env)]
    folders += [root / ".venv/bin", root / "venv/bin"]
    for folder in folders:
        for command in PYTHON_COMMANDS:
            yield folder / command
    yield from sorted(VENDOR_FOLDER.glob(VENDOR_PATTERN), reverse=True)
    yield Path(sys.executable)
