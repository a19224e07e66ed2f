"""Load CANN's environment. Without it, a Python that has torch_npu can't even import torch."""

import os
import subprocess
from collections.abc import Mapping
from pathlib import Path

from cardlane.config import Project
from cardlane.errors import HostError, UsageError

SYSTEM_FOLDER = Path("/usr/local/Ascend")
TOOLKIT_SCRIPTS = ("cann/set_env.sh", "ascend-toolkit/set_env.sh")
ATB_SCRIPT = "nnal/atb/set_env.sh"
TIMEOUT_SECONDS = 120
LONGEST_MESSAGE = 1000

# `set --`, because a sourced script sees the caller's arguments, and ATB's takes options.
_SOURCE_AND_PRINT = 'scripts=("$@"); set --; for script in "${scripts[@]}"; do . "$script" >&2 || exit; done; env -0'
_SHELL_VARIABLES = ("_", "SHLVL", "PWD", "OLDPWD")
_CURE = "Source CANN's set_env.sh yourself before the run, or name the right script in tool.cardlane.ascend.set-env."


def scripts_to_load(project: Project, env: Mapping[str, str]) -> list[Path]:
    """Return the scripts that the config names, or else those of the first install, unless CANN is loaded already."""
    configured = [project.root / os.path.expanduser(script) for script in project.ascend.set_env]
    for script in configured:
        if not script.is_file():
            raise UsageError(
                f"{project.config_file}: tool.cardlane.ascend.set-env names {script}, which doesn't exist."
            )
    if configured:
        return configured
    if env.get("ASCEND_HOME_PATH"):
        return []
    users_installs = [Path(env[name], "Ascend") for name in ("CONDA_PREFIX", "HOME") if env.get(name)]
    for install in (*users_installs, SYSTEM_FOLDER):
        scripts = _scripts_in(install)
        if scripts:
            return scripts
    return []


def _scripts_in(install: Path) -> list[Path]:
    # `os.path.isfile`, because `Path.is_file` raises for a folder that this user may not read.
    toolkits = [install / script for script in TOOLKIT_SCRIPTS if os.path.isfile(install / script)]
    if not toolkits:
        return []
    if os.path.isfile(install / ATB_SCRIPT):
        return [toolkits[0], install / ATB_SCRIPT]
    return [toolkits[0]]


def source_scripts(scripts: list[Path], env: Mapping[str, str]) -> dict[str, str]:
    """Return the variables as they are after bash has sourced the scripts."""
    loaded = dict(env)
    if not scripts:
        return loaded
    for entry in _source_in_bash(scripts, env).split(b"\0"):
        name, _, value = os.fsdecode(entry).partition("=")
        if entry and name not in _SHELL_VARIABLES:
            loaded[name] = value
    return loaded


def _source_in_bash(scripts: list[Path], env: Mapping[str, str]) -> bytes:
    """Return the output of `env -0` after the scripts."""
    names = " and ".join(map(str, scripts))
    try:
        process = subprocess.run(
            ["bash", "-c", _SOURCE_AND_PRINT, "bash", *scripts],
            env=env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=TIMEOUT_SECONDS,
            check=False,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise HostError(f"Loading {names} failed: {error}", _CURE) from None
    if process.returncode != 0 or not process.stdout:
        message = process.stderr.decode(errors="replace").strip()
        raise HostError(f"Loading {names} failed: {message[-LONGEST_MESSAGE:]}", _CURE)
    return process.stdout
