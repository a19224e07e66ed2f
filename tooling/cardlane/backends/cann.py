"""Load the environment of CANN, and of its library of transformer ops, ATB.

Without CANN, a Python that has torch_npu can't even import torch. Without ATB, vllm-ascend's workers don't start.
"""

import os
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from cardlane.config import Project
from cardlane.errors import HostError, UsageError

CANN_HOME = "ASCEND_HOME_PATH"
ATB_HOME = "ATB_HOME_PATH"
# CANN's home is `INSTALL/cann-VERSION` or `INSTALL/ascend-toolkit/latest`.
CANN_HOME_DEPTH = 2
SYSTEM_FOLDER = Path("/usr/local/Ascend")
TOOLKIT_SCRIPTS = ("cann/set_env.sh", "ascend-toolkit/set_env.sh")
ATB_SCRIPT = "nnal/atb/set_env.sh"
TIMEOUT_SECONDS = 120
LONGEST_MESSAGE = 1000

# `set --`, because a sourced script sees the caller's arguments, and ATB's takes options.
_SOURCE_AND_PRINT = 'scripts=("$@"); set --; for script in "${scripts[@]}"; do . "$script" >&2 || exit; done; env -0'
_SHELL_VARIABLES = ("_", "SHLVL", "PWD", "OLDPWD")
_CURE = "Source that set_env.sh yourself before the run, or name the right script in tool.cardlane.ascend.set-env."


@dataclass(frozen=True)
class CannEnvironment:
    """The variables with CANN and ATB loaded, and the scripts that were sourced for that."""

    env: dict[str, str]
    # The toolkit's script, or those that the config names.
    scripts: list[Path]
    # None if ATB was loaded already, or isn't installed.
    atb_script: Path | None


def list_python_folders(env: Mapping[str, str]) -> list[str]:
    """List the entries of `PYTHONPATH` that are CANN's."""
    if not env.get(CANN_HOME):
        return []
    entries = env.get("PYTHONPATH", "").split(os.pathsep)
    return [entry for entry in entries if Path(entry).is_relative_to(env[CANN_HOME])]


def load_cann(project: Project, env: Mapping[str, str]) -> CannEnvironment:
    """Load CANN and then ATB, each unless its variable shows that it is loaded. Many shells load only CANN."""
    scripts = _list_configured_scripts(project)
    if not scripts and not env.get(CANN_HOME):
        toolkit_script = _find_script(_list_usual_installs(env), TOOLKIT_SCRIPTS)
        if toolkit_script:
            scripts = [toolkit_script]
    loaded = _source_scripts(scripts, env)

    atb_script = None
    if loaded.get(CANN_HOME) and not loaded.get(ATB_HOME):
        # The ATB beside this CANN comes first, because their versions must match.
        installs = [*Path(loaded[CANN_HOME]).parents[:CANN_HOME_DEPTH]]
        installs += [script.parent.parent for script in scripts]
        installs += _list_usual_installs(env)
        atb_script = _find_script(installs, [ATB_SCRIPT])
    if atb_script:
        loaded = source_atb(atb_script, loaded)
    return CannEnvironment(loaded, scripts, atb_script)


def source_atb(script: Path, env: Mapping[str, str]) -> dict[str, str]:
    """Return the variables with ATB loaded.

    The script picks the build of ATB that fits the torch of `python3` on PATH. It also resets switches such as
    `LCCL_DETERMINISTIC`, so here it may only add variables and change search paths.
    """
    settings = {name: value for name, value in env.items() if not name.endswith("PATH")}
    return _source_scripts([script], env) | settings


def _list_configured_scripts(project: Project) -> list[Path]:
    scripts = [project.root / os.path.expanduser(script) for script in project.ascend.set_env]
    for script in scripts:
        if not script.is_file():
            raise UsageError(
                f"{project.config_file}: tool.cardlane.ascend.set-env names {script}, which doesn't exist."
            )
    return scripts


def _list_usual_installs(env: Mapping[str, str]) -> list[Path]:
    users_installs = [Path(env[name], "Ascend") for name in ("CONDA_PREFIX", "HOME") if env.get(name)]
    return [*users_installs, SYSTEM_FOLDER]


def _find_script(installs: Sequence[Path], names: Sequence[str]) -> Path | None:
    for install in installs:
        for name in names:
            # `os.path.isfile`, because `Path.is_file` raises for a folder that this user may not read.
            if os.path.isfile(install / name):
                return install / name
    return None


def _source_scripts(scripts: list[Path], env: Mapping[str, str]) -> dict[str, str]:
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
