"""Find a Python by its name, and put it on the PATH of a process."""

import os
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

if os.name == "nt":
    VENV_PYTHON = "Scripts/python.exe"
else:
    VENV_PYTHON = "bin/python"

PYTHON_COMMANDS = ("python", "python3")


def locate_python(name: str, root: Path, env: Mapping[str, str]) -> str | None:
    """Return the program that `name` means: a path from the root, a venv's folder, or a command on PATH."""
    path = root / os.path.expanduser(name)
    if path.is_dir():
        path /= VENV_PYTHON
    program = shutil.which(str(path))
    if program is None and not os.path.dirname(name):
        program = shutil.which(name, path=env.get("PATH"))
    return program


def activate(python: Path, prefix: Path, env: dict[str, str]) -> dict[str, str]:
    """Return the variables with this Python's folder on PATH, and without the venv of another Python.

    `python` and `vllm` in a test must be the test's own, but pipx, uvx and nox put their folder first on PATH.
    """
    folders = os.get_exec_path(env)
    active_venv = env.get("VIRTUAL_ENV")
    if active_venv and os.path.realpath(active_venv) != os.path.realpath(prefix):
        del env["VIRTUAL_ENV"]
        folders = [folder for folder in folders if Path(folder) != Path(active_venv, "bin")]
    # Ahead of every other Python, and no further: what the user put before all of those still comes first.
    folders.insert(_index_of_first_python(folders), str(python.parent))
    return env | {"PATH": os.pathsep.join(dict.fromkeys(folders))}


def _index_of_first_python(folders: Sequence[str]) -> int:
    for index, folder in enumerate(folders):
        if any(shutil.which(command, path=folder) for command in PYTHON_COMMANDS):
            return index
    return len(folders)
