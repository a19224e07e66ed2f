"""Load CANN's environment. Without it, a Python that holds torch_npu can't even import torch."""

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

# `set --`, because a sourced script sees the caller's arguments, and ATB's takes options.
_SOURCE = 'scripts=("$@"); set --; for script in "${scripts[@]}"; do . "$script" >&2 || exit; done; env -0'
_SHELL_VARIABLES = ("_", "SHLVL", "PWD", "OLDPWD")


def scripts_to_load(project: Project, env: Mapping[str, str]) -> list[Path]:
    """Those that the config names, else none if CANN is loaded, else those of the first install found."""
    named = [project.root / os.path.expanduser(script) for script in project.ascend.set_env]
    for script in named:
        if not script.is_file():
            raise UsageError(
                f"{project.config_file}: tool.cardlane.ascend.set-env names {script}, which doesn't exist."
            )
    if named or env.get("ASCEND_HOME_PATH"):
        return named
    private = [Path(env[name], "Ascend") for name in ("CONDA_PREFIX", "HOME") if env.get(name)]
    for install in (*private, SYSTEM_FOLDER):
        for toolkit in (install / script for script in TOOLKIT_SCRIPTS):
            if os.path.isfile(toolkit):
                return [toolkit, install / ATB_SCRIPT] if os.path.isfile(install / ATB_SCRIPT) else [toolkit]
    return []


def sourced(scripts: list[Path], env: Mapping[str, str]) -> dict[str, str]:
    if not scripts:
        return dict(env)
    names = " and ".join(map(str, scripts))
    cure = "Source CANN's set_env.sh yourself before the run, or name the right one in tool.cardlane.ascend.set-env."
    try:
        done = subprocess.run(
            ["bash", "-c", _SOURCE, "bash", *scripts],
            env=env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=TIMEOUT_SECONDS,
            check=False,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise HostError(f"Loading {names} failed: {error}", cure) from None
    if done.returncode or not done.stdout:
        raise HostError(f"Loading {names} failed: {done.stderr.decode(errors='replace').strip()[-1000:]}", cure)
    pairs = (os.fsdecode(entry).partition("=") for entry in done.stdout.split(b"\0") if entry)
    return {**env, **{name: value for name, _, value in pairs if name not in _SHELL_VARIABLES}}
