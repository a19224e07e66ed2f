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
from packaging.version import InvalidVersion, Version

from cardlane.config import Project
from cardlane.errors import HostError, UsageError, tell
from cardlane.pythons.cached_env import CachedEnvironment, pip_install
from cardlane.pythons.discovery import probe
from cardlane.vllm_ascend_project.checkout import VLLM_PIN_FILE, Checkout, checkout_of

VLLM_VARIABLE = "CARDLANE_VLLM"
DEFAULT_RELEASE = "0.35.0rc1"
_SHARED = {"torch": "2.13.0", "torchvision": "0.28.0", "triton": "3.6.0", "apache-tvm-ffi": "0.1.11"}
RELEASES = {
    "0.35.0rc1": {"vllm": "0.35.0", "transformers": "5.19.0", **_SHARED},
    "0.23.0": {"vllm": "0.23.0", "transformers": "5.5.4", **_SHARED},
}
# Both vLLM and vllm-ascend have wheels for these.
PYTHONS = ((3, 11), (3, 12))
LOCK_FOLDER = Path(__file__).parent / "locks"

# Their own requirements would bring CUDA, another torch, or packages that PyPI doesn't have.
WITHOUT_REQUIREMENTS = ("vllm", "vllm-ascend", "torchvision", "triton", "apache-tvm-ffi")
NEEDS_TORCH_OR_TRITON = ("xgrammar", "compressed-tensors")
GPU_ONLY = re.compile(
    r"torch|apache-tvm|pynv|flashinfer|tilelang|nvidia|nvtx|fastsafetensors|instanttensor|quack|tokenspeed|humming"
)
# What vllm-ascend and the packages above import beyond vLLM's requirements, and the test runner.
EXTRAS = ("scipy", "pandas", "msgpack", "loguru", "pytest")


def virtual_python(project: Project, env: Mapping[str, str] = os.environ) -> Path:
    pins = virtual_pins(project, env)
    constraints = ["--constraint", str(lock)] if (lock := _lock_for(pins)) else []
    return virtual_environment(project, pins).built(
        announcement=(
            f"Building the virtual backend's environment: {in_words(pins)}.\n"
            "It takes about 3 GB with a CPU build of torch and 7 GB with PyPI's CUDA build, and some minutes. "
            "This happens once."
        ),
        fill=functools.partial(_fill, pins=pins, constraints=constraints),
    )


def virtual_environment(project: Project, pins: Mapping[str, str]) -> CachedEnvironment:
    locked = lock.read_text(encoding="utf-8").splitlines() if (lock := _lock_for(pins)) else []
    contents = [f"{name}=={version}" for name, version in sorted(pins.items())]
    return CachedEnvironment("virtual", [*contents, *EXTRAS, *locked], _base_python(project))


def virtual_pins(project: Project, env: Mapping[str, str]) -> dict[str, str]:
    chosen = dict(project.virtual_versions)
    if named := env.get(VLLM_VARIABLE, "").strip():
        chosen["vllm"] = _release(named, VLLM_VARIABLE)
    if checkout := checkout_of(project):
        return _pins_of(checkout, chosen)
    release = chosen.get("vllm-ascend", DEFAULT_RELEASE)
    if release not in RELEASES and "vllm" not in chosen:
        raise UsageError(
            f"{project.config_file}: cardlane doesn't know which vLLM goes with vllm-ascend {release}.",
            f"Set tool.cardlane.virtual.vllm too, or choose from: {', '.join(RELEASES)}.",
        )
    return {**RELEASES.get(release, RELEASES[DEFAULT_RELEASE]), **chosen, "vllm-ascend": release}


def in_words(pins: Mapping[str, str]) -> str:
    release = f"vllm-ascend {pins['vllm-ascend']}, " if "vllm-ascend" in pins else ""
    return f"{release}vLLM {pins['vllm']} and torch {pins['torch']}"


def _lock_for(pins: Mapping[str, str]) -> Path | None:
    """A lock holds the rest of a release's packages still, and would contradict any other choice of versions."""
    lock = LOCK_FOLDER / f"{pins.get('vllm-ascend')}.txt"
    return lock if lock.exists() and pins == {**RELEASES[lock.stem], "vllm-ascend": lock.stem} else None


def _pins_of(checkout: Checkout, chosen: Mapping[str, str]) -> dict[str, str]:
    """Its torch is passed over: the stand-in needs its own."""
    if "vllm-ascend" in chosen:
        raise UsageError(
            f"{checkout.project.config_file}: tool.cardlane.virtual.vllm-ascend names a release, but this project is "
            "vllm-ascend, and its own code runs.",
            "Remove the key.",
        )
    if not (vllm := chosen.get("vllm") or checkout.vllm):
        raise UsageError(
            f"This checkout of vllm-ascend names no vLLM in {VLLM_PIN_FILE}.",
            f"Name a release with {VLLM_VARIABLE} or tool.cardlane.virtual.vllm, or a Python with --python.",
        )
    transformers = checkout.transformers or RELEASES[DEFAULT_RELEASE]["transformers"]
    pins = {**_SHARED, "vllm": _release(vllm, VLLM_PIN_FILE), "transformers": transformers, **chosen}
    # A release with the same packages has a lock, and perhaps an environment already. The checkout shadows its wheel.
    return next(({**pins, "vllm-ascend": release} for release, same in RELEASES.items() if same == pins), pins)


def _release(written: str, place: str) -> str:
    try:
        return str(Version(written))
    except InvalidVersion:
        raise UsageError(f"{place} must name a release of vLLM, such as 0.27.1, not {written!r:.80}.") from None


def _base_python(project: Project) -> Path:
    if sys.version_info[:2] in PYTHONS:
        return Path(sys.executable)
    names = ["python{}.{}".format(*version) for version in PYTHONS]
    for program in (shutil.which(name, path=folder) for folder in os.get_exec_path() for name in names):
        if program and probe(program, project.root, os.environ):
            return Path(program)
    raise HostError(
        f"The virtual backend needs {' or '.join(names)}, for which vllm-ascend has wheels, and neither is on PATH.",
        "Install one, for example with `uv python install 3.12`. cardlane itself may stay on this Python.",
    )


def _fill(python: Path, pins: Mapping[str, str], constraints: list[str]) -> None:
    def install(step: str, *arguments: str) -> None:
        tell(f"Installing {step}.")
        pip_install(python, "--prefer-binary", "--no-warn-conflicts", *arguments)

    install("torch (1 of 4)", *constraints, f"torch=={pins['torch']}")
    wheels = [f"{name}=={pins[name]}" for name in WITHOUT_REQUIREMENTS if name in pins]
    install("vLLM and vllm-ascend (2 of 4)", "--no-deps", "--only-binary", ":all:", *wheels)
    site = next(python.parent.parent.glob("lib/python*/site-packages"))
    vllm = next(iter(importlib.metadata.distributions(name="vllm", path=[str(site)])))
    requirements = [Requirement(line) for line in vllm.requires or () if "extra ==" not in line]
    bare = [str(wanted) for wanted in requirements if canonicalize_name(wanted.name) in NEEDS_TORCH_OR_TRITON]
    rest = [
        str(wanted) for wanted in requirements if not GPU_ONLY.match(wanted.name.lower()) and str(wanted) not in bare
    ]
    install("vLLM's grammar and quantisation packages (3 of 4)", *constraints, "--no-deps", *bare)
    install("vLLM's other requirements (4 of 4)", *constraints, *rest, f"transformers=={pins['transformers']}", *EXTRAS)
    # Ascend users build vLLM without its CUDA extensions, and it takes other paths where they can't be imported.
    for library in (site / "vllm").rglob("*.so"):
        library.unlink()
