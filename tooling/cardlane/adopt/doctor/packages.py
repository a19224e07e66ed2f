"""Ask a target Python what it holds. Each question is a process, since importing torch_npu may crash or hang."""

import json
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from cardlane.errors import HostError
from cardlane.text import plain

PACKAGES = ("torch", "torch-npu", "triton", "triton-ascend", "vllm", "vllm-ascend", "transformers", "pytest")
ANSWER_SECONDS = 180

_METADATA = """\
import importlib.metadata, importlib.util, json, platform, sys
found = {}
for name in sys.argv[1:]:
    try:
        it = importlib.metadata.distribution(name)
    except importlib.metadata.PackageNotFoundError:
        continue
    found[name] = [it.version or "unknown", it.requires or [], it.read_text("METADATA") or ""]
spec = importlib.util.find_spec("vllm_ascend")
print("\\n" + json.dumps([platform.python_version(), found, spec and spec.origin]))
"""
# Counting starts no device, so it takes no card from a running job.
_DEVICE_COUNT = "import torch, torch_npu; print(); print(torch.npu.device_count())"


@dataclass(frozen=True)
class Package:
    version: str
    requires: Sequence[str]
    metadata: str


@dataclass(frozen=True)
class Contents:
    python_version: str
    packages: Mapping[str, Package]
    vllm_ascend_file: str | None


def contents_of(python: str, env: Mapping[str, str]) -> Contents:
    cure = "Repair its packages, or name another Python with --python."
    version, found, origin = _ask(python, [_METADATA, *PACKAGES], env, "list its packages", cure)
    return Contents(version, {name: Package(*about) for name, about in found.items()}, origin)


def device_count(python: str, env: Mapping[str, str]) -> int:
    cure = "Load the set_env.sh of the CANN that this torch_npu was built for, and install the torch of its version."
    return int(_ask(python, [_DEVICE_COUNT], env, "import torch_npu", cure))


def _ask(python: str, code: Sequence[str], env: Mapping[str, str], task: str, cure: str) -> Any:
    # An empty folder: `-c` imports from where it stands, and CANN writes files there.
    with tempfile.TemporaryDirectory(prefix="cardlane-") as folder:
        try:
            done = subprocess.run(
                [python, "-c", *code],
                env=env,
                cwd=folder,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=ANSWER_SECONDS,
                check=False,
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            why = f"no answer in {ANSWER_SECONDS} s" if isinstance(error, subprocess.TimeoutExpired) else error
            raise HostError(f"{python} can't {task}: {why}", cure) from None
    # CANN's logs may come before the answer and after it.
    for line in reversed([] if done.returncode else done.stdout.splitlines()):
        try:
            return json.loads(line)
        except ValueError:
            continue
    lines = plain(done.stderr.decode(errors="replace")).splitlines()
    # torch wraps the real cause in an error of its own, so each of the chain is shown.
    causes = [line[:300] for line in lines if "Error" in line.partition(":")[0] and not line.startswith(" ")]
    raise HostError(f"{python} can't {task}: {'; '.join(causes[:3]) or f'it ended with {done.returncode}'}", cure)
