"""Python environments that cardlane builds for itself, cached outside the project.

This module imports only what nox brings along, because a session uses it before anything else is installed. It
imports the slow ones late, because hooks must start fast.
"""

import hashlib
import json
import os
import platform
import shutil
import subprocess
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from cardlane.errors import HostError, tell
from cardlane.paths import cache_folder
from cardlane.pythons.activation import VENV_PYTHON

FORMAT_VERSION = 1
COMPLETION_MARK = "cardlane-environment.json"


def python_with(name: str, requirements: Sequence[str]) -> Path:
    """This Python if it meets the requirements already, else a cached environment that does."""
    if all(map(_is_installed, requirements)):
        return Path(sys.executable)
    return environment_with(name, requirements)


def environment_with(name: str, requirements: Sequence[str], base: Path | None = None) -> Path:
    return CachedEnvironment(name, sorted(requirements), base or Path(sys.executable)).built(
        announcement=f"Installing what {name} needs. This happens once.",
        fill=lambda python: pip_install(python, "--quiet", *requirements),
    )


class CachedEnvironment:
    def __init__(self, name: str, contents: Sequence[str], base: Path, *, has_pip: bool = True) -> None:
        self._base = base
        self._has_pip = has_pip
        self._identity = {"contents": list(contents), "machine": platform.machine(), "python": _identify(base)}
        key = hashlib.sha256(json.dumps(self._identity).encode()).hexdigest()[:12]
        self.folder = cache_folder() / "environments" / f"{name}-{key}"
        self.python = self.folder / VENV_PYTHON

    def is_complete(self) -> bool:
        return (self.folder / COMPLETION_MARK).exists() and self.python.exists()

    def built(self, *, announcement: str, fill: Callable[[Path], None]) -> Path:
        """Its Python, once `fill` has finished, now or in an earlier run."""
        if self.is_complete():
            return self.python
        import filelock

        folder = self.folder
        folder.parent.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(f"{folder}.lock")
        try:
            lock.acquire(blocking=False)
        except filelock.Timeout:
            tell(f"Waiting for another cardlane, which is building {folder}.")
            lock.acquire()
        try:
            if not self.is_complete():
                tell(f"{announcement}\nThe environment goes into {folder}.")
                shutil.rmtree(folder, ignore_errors=True)
                creation = ["--quiet", "--no-periodic-update", "--python", str(self._base), str(folder)]
                if not self._has_pip:
                    creation.append("--no-seed")
                _run_step([sys.executable, "-m", "virtualenv", *creation], f"virtualenv could not create {folder}.")
                fill(self.python)
                mark = json.dumps({"version": FORMAT_VERSION, **self._identity})
                (folder / COMPLETION_MARK).write_text(mark, encoding="utf-8")
        finally:
            lock.release()
        return self.python


def pip_install(python: Path, *arguments: str) -> None:
    """Install with pip, so that the user's mirror settings hold and bytecode is compiled once, here."""
    _run_step(
        [str(python), "-m", "pip", "install", "--disable-pip-version-check", "--no-user", *arguments],
        f"pip could not install into {python.parent.parent}; its own message is above.",
        "Check the network, the free disk space and pip's mirror settings, then run again.",
    )


def pip_environment() -> dict[str, str]:
    """Return the variables for pip and virtualenv."""
    # pip would count a package on the user's PYTHONPATH as installed, and leave it out of the environment.
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    if uv_mirror := env.get("UV_DEFAULT_INDEX") or env.get("UV_INDEX_URL"):
        env.setdefault("PIP_INDEX_URL", uv_mirror)
    return env


def _run_step(command: Sequence[str], failure: str, cure: str = "") -> None:
    if subprocess.run(command, env=pip_environment(), stdin=subprocess.DEVNULL, check=False).returncode:
        raise HostError(failure, cure)


def _identify(python: Path) -> str:
    """The interpreter beneath any venv, so that pipx, uvx and a plain nox share environments."""
    if python == Path(sys.executable):
        return f"{os.path.realpath(sys.base_prefix)} {sys.version}"
    code = "import os, sys; print(os.path.realpath(sys.base_prefix), sys.version)"
    return subprocess.run([python, "-I", "-c", code], capture_output=True, text=True, check=True).stdout.strip()


def _is_installed(line: str) -> bool:
    import importlib.metadata

    from packaging.requirements import Requirement

    requirement = Requirement(line)
    if requirement.marker and not requirement.marker.evaluate({"extra": ""}):
        return True
    try:
        version = importlib.metadata.version(requirement.name)
    except importlib.metadata.PackageNotFoundError:
        return False
    return not requirement.url and not requirement.extras and requirement.specifier.contains(version, prereleases=True)
