"""Build the virtual backend's target Python: vLLM and vllm-ascend from PyPI, less what only a GPU or an NPU loads."""

import functools
import importlib.metadata
import os
import re
import shutil
import sys
from collections.abc import Mapping
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from cardlane.backends.virtual.versions import Pins, describe_pins, find_lock_file, virtual_pins
from cardlane.config import Project
from cardlane.errors import HostError
from cardlane.pythons.cached_env import CachedEnvironment, pip_install, site_of
from cardlane.pythons.discovery import inspect_python

# Both vLLM and vllm-ascend have wheels for these.
PYTHONS = ((3, 11), (3, 12))

# Their own requirements would bring CUDA, another torch, or packages that PyPI doesn't have.
WITHOUT_REQUIREMENTS = ("vllm", "vllm-ascend", "torchvision", "triton", "apache-tvm-ffi")
NEEDS_TORCH_OR_TRITON = ("xgrammar", "compressed-tensors")
GPU_ONLY = re.compile(
    r"torch|apache-tvm|pynv|flashinfer|tilelang|nvidia|nvtx|fastsafetensors|instanttensor|quack|tokenspeed|humming"
)
# What vllm-ascend and the packages above import beyond vLLM's requirements, and the test runner.
EXTRAS = ("scipy", "pandas", "msgpack", "loguru", "pytest")


def build_virtual_python(project: Project, env: Mapping[str, str] = os.environ) -> Path:
    """Build the environment for a project, unless an earlier run has done so, and return its Python."""
    pins = virtual_pins(project, env)
    announcement = (
        f"Building the virtual backend's environment: {describe_pins(pins)}.\n"
        "This happens once, and takes some minutes. "
        "It needs about 3 GB with a CPU build of torch, and 7 GB with PyPI's CUDA build."
    )
    environment = virtual_environment(project, pins)
    return environment.build(announcement=announcement, fill=functools.partial(_install_packages, pins=pins))


def virtual_environment(project: Project, pins: Pins) -> CachedEnvironment:
    """Return the environment for these versions, whether or not it is built."""
    contents = [f"{name}=={version}" for name, version in sorted(pins.items())]
    contents += EXTRAS
    lock_file = find_lock_file(pins)
    if lock_file:
        contents += lock_file.read_text(encoding="utf-8").splitlines()
    return CachedEnvironment("virtual", contents, _find_base_python(project))


def _find_base_python(project: Project) -> Path:
    if sys.version_info[:2] in PYTHONS:
        return Path(sys.executable)
    names = [f"python{major}.{minor}" for major, minor in PYTHONS]
    for folder in os.get_exec_path():
        for name in names:
            program = shutil.which(name, path=folder)
            if program and inspect_python(program, project.root, os.environ):
                return Path(program)
    raise HostError(
        f"The virtual backend needs {' or '.join(names)}, for which vllm-ascend has wheels, and neither is on PATH.",
        "Install one, for example with `uv python install 3.12`. cardlane itself may stay on this Python.",
    )


def _install_packages(python: Path, pins: Pins) -> None:
    constraints = []
    lock_file = find_lock_file(pins)
    if lock_file:
        constraints = ["--constraint", str(lock_file)]

    _install(python, "torch (1 of 4)", *constraints, f"torch=={pins['torch']}")

    wheels = [f"{name}=={pins[name]}" for name in WITHOUT_REQUIREMENTS if name in pins]
    _install(python, "vLLM and vllm-ascend (2 of 4)", "--no-deps", "--only-binary", ":all:", *wheels)

    site = site_of(python)
    need_torch, others = _split_vllms_requirements(site)
    _install(python, "vLLM's grammar and quantisation packages (3 of 4)", *constraints, "--no-deps", *need_torch)

    others += [f"transformers=={pins['transformers']}", *EXTRAS]
    _install(python, "vLLM's other requirements (4 of 4)", *constraints, *others)

    # Ascend users build vLLM without its CUDA extensions, and it takes other paths where they can't be imported.
    for library in (site / "vllm").rglob("*.so"):
        library.unlink()


def _install(python: Path, step: str, *arguments: str) -> None:
    pip_install(python, "--prefer-binary", "--no-warn-conflicts", *arguments, title=f"Installing {step}")


def _split_vllms_requirements(site: Path) -> tuple[list[str], list[str]]:
    """Return the installed vLLM's requirements that would bring torch or triton, and the others that a CPU needs."""
    vllm = next(iter(importlib.metadata.distributions(name="vllm", path=[str(site)])))
    need_torch = []
    others = []
    for line in vllm.requires or ():
        if "extra ==" in line:
            continue
        requirement = Requirement(line)
        if canonicalize_name(requirement.name) in NEEDS_TORCH_OR_TRITON:
            need_torch.append(str(requirement))
        elif not GPU_ONLY.match(requirement.name.lower()):
            others.append(str(requirement))
    return need_torch, others
