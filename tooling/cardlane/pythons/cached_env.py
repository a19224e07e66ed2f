"""Python environments that cardlane builds for itself, cached outside the project.

This module imports only what nox brings along, because a session uses it before anything else is installed. It
imports the slow ones late, because hooks must start fast.
"""

import contextlib
import hashlib
import json
import os
import platform
import shutil
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from cardlane.errors import HostError, tell
from cardlane.git import environment_without_repository
from cardlane.paths import cache_folder
from cardlane.phrases import name_some
from cardlane.pythons.activation import VENV_PYTHON

FORMAT_VERSION = 1
COMPLETION_MARK = "cardlane-environment.json"
KEY_LENGTH = 12
FIRST_PIP_WITH_RAW_PROGRESS = 25

_IDENTIFY_PYTHON = "import os, sys; answer = os.path.realpath(sys.base_prefix) + ' ' + sys.version.strip()"


def ensure_python(name: str, requirements: Sequence[str]) -> Path:
    """Return this Python if it meets the requirements already, or else the Python of a cached environment."""
    if all(_is_installed(requirement) for requirement in requirements):
        return Path(sys.executable)
    return ensure_environment(name, requirements)


def ensure_environment(name: str, requirements: Sequence[str], base: Path | None = None) -> Path:
    """Return the Python of a cached environment that has the requirements. It is made from `base`, or from ours."""
    environment = CachedEnvironment(name, sorted(requirements), base or Path(sys.executable))
    return environment.build(
        announcement=f"Installing what {name} needs. This happens once.",
        fill=lambda python: pip_install(python, *requirements, title=f"Installing {name_some(requirements, 3)}"),
    )


class CachedEnvironment:
    """A venv in cardlane's cache. Its folder is named for its contents, the machine and the base Python."""

    def __init__(self, name: str, contents: Sequence[str], base: Path, *, has_pip: bool = True) -> None:
        self._base = base
        self._has_pip = has_pip
        # Any change to this, even in its order, makes every user build all environments again.
        self._identity = {"contents": list(contents), "machine": platform.machine(), "python": _identify_python(base)}
        key = hashlib.sha256(json.dumps(self._identity).encode()).hexdigest()[:KEY_LENGTH]
        self.folder = cache_folder() / "environments" / f"{name}-{key}"
        self.python = self.folder / VENV_PYTHON

    def is_complete(self) -> bool:
        return (self.folder / COMPLETION_MARK).exists() and self.python.exists()

    def build(self, *, announcement: str, fill: Callable[[Path], None]) -> Path:
        """Create the venv and have `fill` install into it, unless an earlier run has done so. Return its Python."""
        if self.is_complete():
            return self.python
        with build_lock(Path(f"{self.folder}.lock"), str(self.folder)):
            if not self.is_complete():
                tell(f"{announcement}\nThe environment goes into {self.folder}.")
                self._create_empty()
                fill(self.python)
                mark = json.dumps({"version": FORMAT_VERSION, **self._identity})
                (self.folder / COMPLETION_MARK).write_text(mark, encoding="utf-8")
        return self.python

    def _create_empty(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)
        command = [sys.executable, "-m", "virtualenv", "--quiet", "--no-periodic-update"]
        command += ["--python", str(self._base), str(self.folder)]
        if not self._has_pip:
            command.append("--no-seed")
        _run_build_step("Creating the environment", command, f"virtualenv could not create {self.folder}.")


@contextlib.contextmanager
def build_lock(file: Path, what_is_built: str) -> Iterator[None]:
    """Let only one cardlane at a time build something in the cache, and tell the user if this one has to wait."""
    import filelock

    file.parent.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(file)
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        tell(f"Waiting for another cardlane, which is building {what_is_built}.")
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def site_of(python: Path) -> Path:
    """Return the site-packages of a cached environment on Linux."""
    return next(python.parent.parent.glob("lib/python*/site-packages"))


def pip_install(python: Path, *arguments: str, title: str = "Installing packages") -> None:
    """Install with pip, so that the user's mirror settings apply and bytecode is compiled once, here."""
    options = ["--disable-pip-version-check", "--no-user", *list_progress_options(python)]
    _run_build_step(
        title,
        [str(python), "-m", "pip", "install", *options, *arguments],
        f"pip could not install into {python.parent.parent}. pip's own message is above.",
        "Check the network, the free disk space and pip's mirror settings, then run again.",
    )


def list_progress_options(python: Path) -> list[str]:
    """Return the option with which the pip of a cached environment reports on its downloads, if that pip has one."""
    for folder in python.parent.parent.glob("lib/python*/site-packages/pip-*.dist-info"):
        major_version = folder.name.removeprefix("pip-").partition(".")[0]
        if int(major_version) >= FIRST_PIP_WITH_RAW_PROGRESS:
            return ["--progress-bar=raw"]
    return []


def pip_environment() -> dict[str, str]:
    """Return the variables for pip and virtualenv."""
    env = environment_without_repository()
    # pip would count a package on the user's PYTHONPATH as installed, and leave it out of the environment.
    env.pop("PYTHONPATH", None)
    uv_mirror = env.get("UV_DEFAULT_INDEX") or env.get("UV_INDEX_URL")
    if uv_mirror:
        env.setdefault("PIP_INDEX_URL", uv_mirror)
    return env


def _run_build_step(title: str, command: Sequence[str], failure: str, cure: str = "") -> None:
    from cardlane.pythons.build_step import run_step

    result = run_step(title, command, pip_environment())
    if not result.has_passed:
        result.print_output()
        raise HostError(failure, cure)


def _identify_python(python: Path) -> str:
    """Name the interpreter beneath any venv, so that pipx, uvx and a plain nox share environments."""
    if python == Path(sys.executable):
        return f"{os.path.realpath(sys.base_prefix)} {sys.version}"
    from cardlane.pythons.probe import ask_python

    return str(ask_python(python, _IDENTIFY_PYTHON, isolated=True))


def _is_installed(line: str) -> bool:
    """Tell whether this Python meets a requirement. For a URL or an extra we can't know, and answer no."""
    import importlib.metadata

    from packaging.requirements import Requirement

    requirement = Requirement(line)
    if requirement.marker and not requirement.marker.evaluate({"extra": ""}):
        return True
    if requirement.url or requirement.extras:
        return False
    try:
        version = importlib.metadata.version(requirement.name)
    except importlib.metadata.PackageNotFoundError:
        return False
    return requirement.specifier.contains(version, prereleases=True)
