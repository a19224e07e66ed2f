"""Ask a target Python about its packages. Each question gets a process, because torch_npu may crash or hang."""

import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from cardlane.errors import HostError
from cardlane.pythons.probe import ProbeError, ask_python

PACKAGES = ("torch", "torch-npu", "triton", "triton-ascend", "vllm", "vllm-ascend", "transformers", "pytest")

_LIST_PACKAGES = """\
import importlib.metadata, importlib.util, platform, sys

packages = {}
for name in sys.argv[1:]:
    try:
        distribution = importlib.metadata.distribution(name)
    except importlib.metadata.PackageNotFoundError:
        continue
    packages[name] = {
        "version": distribution.version or "unknown",
        "requires": distribution.requires or [],
        "metadata": distribution.read_text("METADATA") or "",
    }
spec = importlib.util.find_spec("vllm_ascend")
answer = [platform.python_version(), packages, spec and spec.origin]
"""
# Counting starts no device, so it takes no card from a running job.
_COUNT_CARDS = """\
import torch, torch_npu

answer = int(torch.npu.device_count())
"""
# What each worker of vllm-ascend does as it starts. It loads a library, and starts no device.
_LOAD_ATB = """\
import torch, torch_npu

answer = None
try:
    from torch_npu.op_plugin.atb._atb_ops import _register_atb_extensions

    _register_atb_extensions()
except ImportError:
    pass  # This torch_npu has no ops from ATB.
except OSError as error:
    answer = str(error.__cause__ or error)
"""


@dataclass(frozen=True)
class Package:
    version: str
    requires: Sequence[str]
    # The whole METADATA file, with the package's description.
    metadata: str


@dataclass(frozen=True)
class PythonContents:
    python_version: str
    # Those of `PACKAGES` that are installed.
    packages: Mapping[str, Package]
    # The file that `import vllm_ascend` would load.
    vllm_ascend_file: str | None

    def get_version(self, name: str) -> str | None:
        if name not in self.packages:
            return None
        return self.packages[name].version


def inspect_python(python: str, env: Mapping[str, str]) -> PythonContents:
    """Read the metadata of a Python's packages, without importing them."""
    try:
        python_version, found, vllm_ascend_file = _ask_in_empty_folder(python, _LIST_PACKAGES, PACKAGES, env)
    except ProbeError as error:
        cure = "Repair the packages of that Python, or name another Python with --python."
        raise HostError(f"{python} can't list its packages: {error.reason}", cure) from None
    packages = {name: Package(**fields) for name, fields in found.items()}
    return PythonContents(python_version, packages, vllm_ascend_file)


def count_cards(python: str, env: Mapping[str, str]) -> int:
    """Import torch_npu, and return the number of cards that torch sees."""
    try:
        return int(_ask_in_empty_folder(python, _COUNT_CARDS, (), env))
    except ProbeError as error:
        cure = (
            "Load the set_env.sh of the CANN that this torch_npu was built for, "
            "and install the torch that has the same version as torch_npu."
        )
        raise HostError(f"{python} can't import torch_npu: {error.reason}", cure) from None


def why_atb_fails(python: str, env: Mapping[str, str]) -> str | None:
    """Have torch_npu load ATB, and return the error if it can't."""
    try:
        reason: str | None = _ask_in_empty_folder(python, _LOAD_ATB, (), env)
    except ProbeError as error:
        return error.reason
    return reason


def _ask_in_empty_folder(python: str, code: str, arguments: Sequence[str], env: Mapping[str, str]) -> Any:
    # `python -c` imports from the current folder, and CANN writes files there.
    with tempfile.TemporaryDirectory(prefix="cardlane-") as folder:
        return ask_python(python, code, arguments, env=env, cwd=folder)
