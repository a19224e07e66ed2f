"""Find a Python by its name, and put it on the PATH of a process."""

import os
import shutil
from collections.abc import Mapping
from pathlib import Path

VENV_PYTHON = "Scripts/python.exe" if os.name == "nt" else "bin/python"


def locate_python(name: str, root: Path, env: Mapping[str, str]) -> str | None:
    """A command on PATH, a path from the root, or a venv's folder."""
    path = root / os.path.expanduser(name)
    if path.is_dir():
        path /= VENV_PYTHON
    return shutil.which(str(path)) or (None if os.path.dirname(name) else shutil.which(name, path=env.get("PATH")))


def activate(python: Path, prefix: Path, env: dict[str, str]) -> dict[str, str]:
    """`python` and `vllm` in a test must be its Python's, but pipx, uvx and nox put their own folder first on PATH."""
    folders = os.get_exec_path(env)
    tool_env = env.get("VIRTUAL_ENV")
    if tool_env and os.path.realpath(tool_env) != os.path.realpath(prefix):
        del env["VIRTUAL_ENV"]
        folders = [folder for folder in folders if Path(folder) != Path(tool_env, "bin")]
    # Ahead of every other Python, and no further: what the user put before all of those still comes first.
    has_python = (any(shutil.which(name, path=folder) for name in ("python", "python3")) for folder in folders)
    first = next((at for at, found in enumerate(has_python) if found), len(folders))
    folders.insert(first, str(python.parent))
    return env | {"PATH": os.pathsep.join(dict.fromkeys(folders))}
