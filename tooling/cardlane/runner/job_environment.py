"""How a lane's processes reach the target Python, and how it reaches cardlane without an install."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from cardlane.backends import Backend
from cardlane.backends.virtual.model_infos import link_model_infos
from cardlane.config import Lane
from cardlane.devices.npu_smi import VIRTUAL_PROGRAMS
from cardlane.paths import PACKAGE_FOLDER
from cardlane.pythons.activation import activate
from cardlane.pythons.discovery import PythonInfo
from cardlane.pythons.dist_info import write_dist_info

# It lists the folders that cardlane has chosen, so that a run inside a lease can tell them from the user's.
OWN_FOLDERS_VARIABLE = "CARDLANE_OWN_FOLDERS"
# Only a command has this folder on its `PYTHONPATH`. With it, any pytest beneath the command loads the plugin.
COMMAND_FOLDER = "for-commands"
COMMAND_PLUGIN = "cardlane.agent.command_plugin"


@dataclass(frozen=True)
class JobEnvironment:
    """The target Python of a lane, and the environment variables that its processes start with."""

    python: str
    # For the lane's `prepare` command, and for tools.
    env: Mapping[str, str]
    # For tests. The backend may add to `env`, as by turning downloads off.
    job_env: Mapping[str, str]
    # The first folder on `PYTHONPATH`, from `build_pythonpath_folder`.
    pythonpath_folder: Path


def build_pythonpath_folder(folder: Path, backend: Backend) -> Path:
    """Make a folder from which the target Python can import cardlane, and return it.

    The real parent of our package won't do, since it may be a site-packages that would shadow the target's.
    """
    folder.mkdir()
    (folder / "cardlane").symlink_to(PACKAGE_FOLDER)
    (folder / "sitecustomize.py").symlink_to(PACKAGE_FOLDER / "agent/sitecustomize.py")
    (folder / COMMAND_FOLDER).mkdir()
    entry_points = {"pytest11": [f"{COMMAND_PLUGIN} = {COMMAND_PLUGIN}"]}
    write_dist_info(folder / COMMAND_FOLDER, "cardlane_job", "1", entry_points)
    backend.populate_pythonpath(folder)
    return folder


def make_job_environment(
    lane: Lane, named_python: str | None, backend: Backend, root: Path, pythonpath_folder: Path
) -> JobEnvironment:
    """Find the lane's target Python, and make the environment in which it runs."""
    python = find_target_python(lane, named_python, backend)
    return make_environment_on(python, lane, backend, root, pythonpath_folder)


def find_target_python(lane: Lane, named_python: str | None, backend: Backend) -> PythonInfo:
    """Find the Python that the lane's jobs run on. All its variants share it."""
    return backend.target_python(lane, named_python or lane.python, backend.environment(lane))


def make_environment_on(
    python: PythonInfo, lane: Lane, backend: Backend, root: Path, pythonpath_folder: Path
) -> JobEnvironment:
    """Make the environment of a lane, or of one of its variants, on a Python that has been found."""
    env = backend.environment(lane)
    own_folders = [str(pythonpath_folder)]
    if lane.command:
        own_folders.append(str(pythonpath_folder / COMMAND_FOLDER))
    # Absolute, so that a child which starts in another folder imports what pytest does.
    inherited = [str(root / lane.cwd / entry) for entry in env.get("PYTHONPATH", "").split(os.pathsep) if entry]
    env["PYTHONPATH"] = os.pathsep.join([*own_folders, *inherited])
    env["PYTHONUNBUFFERED"] = "1"
    env = activate(Path(python.path), Path(python.prefix), env)
    programs = pythonpath_folder / VIRTUAL_PROGRAMS
    if programs.is_dir():
        env["PATH"] = os.pathsep.join([str(programs), env["PATH"]])
    job_env = backend.add_job_variables(env, Path(python.path))
    if not backend.is_simulated:
        job_env = {**lane.card_env, **job_env}
    return JobEnvironment(python.path, env, job_env, pythonpath_folder)


def name_program(word: str, environment: JobEnvironment) -> str:
    """Return the program that the first word of a lane's `command` or `prepare` means."""
    if word in ("python", "python3", "{python}"):
        return environment.python
    return word


def private_folder_variables(env: Mapping[str, str], scratch: Path, cann_logs: Path | None = None) -> dict[str, str]:
    """Return the variables that give a job its own folders for builds, caches and logs.

    Builds that run at once race in a shared folder, and a killed one leaves a lock that later ones wait on for ever.
    A folder that the user set stays. One that came with a lease around this run is not the user's.
    """
    folders = {"TORCH_EXTENSIONS_DIR": scratch / "torch-extensions", "VLLM_CACHE_ROOT": scratch / "vllm-cache"}
    if cann_logs:
        folders["ASCEND_PROCESS_LOG_PATH"] = cann_logs
    from_outer_lease = env.get(OWN_FOLDERS_VARIABLE, "").split("\n")
    variables = {}
    for name, folder in folders.items():
        if not env.get(name) or env[name] in from_outer_lease:
            variables[name] = str(folder)
    if "VLLM_CACHE_ROOT" in variables:
        link_model_infos(folders["VLLM_CACHE_ROOT"], env)
    variables[OWN_FOLDERS_VARIABLE] = "\n".join(variables.values())
    return variables
