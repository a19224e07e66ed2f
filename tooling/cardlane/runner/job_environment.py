"""How a lane's processes reach the target Python, and how it reaches cardlane without an install."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from cardlane.backends import Backend
from cardlane.config import Lane
from cardlane.devices.npu_smi import VIRTUAL_PROGRAMS
from cardlane.paths import PACKAGE_FOLDER
from cardlane.pythons.activation import activate


@dataclass(frozen=True)
class JobEnvironment:
    python: str
    env: Mapping[str, str]
    job_env: Mapping[str, str]
    bridge: Path


def build_pythonpath_folder(folder: Path, backend: Backend) -> Path:
    """A folder that holds only our package. Its real parent may be a site-packages that would shadow the target's."""
    folder.mkdir()
    (folder / "cardlane").symlink_to(PACKAGE_FOLDER)
    (folder / "sitecustomize.py").symlink_to(PACKAGE_FOLDER / "agent/sitecustomize.py")
    backend.populate_pythonpath(folder)
    return folder


def make_job_environment(lane: Lane, named: str | None, backend: Backend, root: Path, bridge: Path) -> JobEnvironment:
    env = backend.environment(lane)
    python = backend.target_python(lane, named or lane.python, env)
    # Absolute, so that a child which starts in another folder imports what pytest does.
    inherited = [str(root / entry) for entry in env.get("PYTHONPATH", "").split(os.pathsep) if entry]
    env |= {"PYTHONPATH": os.pathsep.join([str(bridge), *inherited]), "PYTHONUNBUFFERED": "1"}
    env = activate(Path(python.path), Path(python.prefix), env)
    if (bridge / VIRTUAL_PROGRAMS).is_dir():
        env["PATH"] = os.pathsep.join([str(bridge / VIRTUAL_PROGRAMS), env["PATH"]])
    return JobEnvironment(python.path, env, backend.for_jobs(env, Path(python.path)), bridge)


def own_folders(env: Mapping[str, str], scratch: Path, logs: Path | None = None) -> dict[str, str]:
    """Builds that run at once race in a shared folder, and a killed one leaves a lock that later ones wait on for ever.

    A folder that the user set stays. One that came with a lease around this run is not the user's.
    """
    ours = {
        "TORCH_EXTENSIONS_DIR": scratch / "torch-extensions",
        "VLLM_CACHE_ROOT": scratch / "vllm-cache",
        "ASCEND_PROCESS_LOG_PATH": logs,
    }
    inherited = env.get("CARDLANE_OWN_FOLDERS", "").split("\n")
    given = {name: str(folder) for name, folder in ours.items() if folder and env.get(name, "") in ("", *inherited)}
    return {**given, "CARDLANE_OWN_FOLDERS": "\n".join(given.values())}
