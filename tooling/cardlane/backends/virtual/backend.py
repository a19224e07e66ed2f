"""The backend that runs the real vLLM and vllm-ascend on the CPU, over the stand-in in `cardlane/virtual`."""

import json
import os
import shutil
from collections.abc import Mapping
from pathlib import Path

from cardlane.backends.ascend import CHIP_VARIABLE
from cardlane.backends.virtual.environment import build_virtual_python
from cardlane.backends.virtual.model_infos import MODEL_INFOS_VARIABLE
from cardlane.backends.virtual.models import tiny_model_variables
from cardlane.backends.virtual.packages import python_for_tests, requested_packages
from cardlane.backends.virtual.versions import stand_in_version
from cardlane.config import Lane, Project
from cardlane.devices.cards import Card
from cardlane.devices.locks import CardLocks
from cardlane.devices.npu_smi import VIRTUAL_PROGRAMS
from cardlane.events import Emit, Notice
from cardlane.lanes.needs import lane_needs_pytest
from cardlane.paths import PACKAGE_FOLDER, cache_folder
from cardlane.pythons.discovery import PythonInfo, find_named_python
from cardlane.pythons.dist_info import write_dist_info
from cardlane.scheduling.needs import Host
from cardlane.vllm_ascend_project.checkout import find_checkout

CARDS = 16
# The chips that the stand-in can pose as. The first is for a lane that names neither.
CHIPS = ("a2", "a3")

# vLLM probes an outside address to learn its own, and sends usage statistics.
LOOPBACK_ONLY = {
    "VLLM_HOST_IP": "127.0.0.1",
    "GLOO_SOCKET_IFNAME": "lo",
    "VLLM_NO_USAGE_STATS": "1",
    "DO_NOT_TRACK": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
}
# torch.distributed asks the name server what loopback is called. With no attempts, glibc sends it nothing.
OFFLINE = {"HF_HUB_OFFLINE": "1", "RES_OPTIONS": "attempts:0"}
DEFAULTS = {
    "OMP_NUM_THREADS": "1",
    # `vllm serve` would spawn, and each process of its chain would import vLLM anew.
    "VLLM_WORKER_MULTIPROC_METHOD": "fork",
    # The cache's key doesn't cover the stand-in, and older vLLM can't save an ahead-of-time graph from newer torch.
    "VLLM_DISABLE_COMPILE_CACHE": "1",
    "VLLM_USE_AOT_COMPILE": "0",
    # vLLM sets this before it imports torch. A warm process has imported torch already.
    "TORCHINDUCTOR_COMPILE_THREADS": "1",
}
# `cardlane.testing.engine_settings` hands these to tests. CPU binding asks npu-smi for a topology, and there is none.
ENGINE_SETTINGS = {"additional_config": {"enable_cpu_binding": False}}
ENTRY_POINTS = {
    "torch.backends": ["torch_npu = torch_npu:_autoload"],
    "torch_dynamo_backends": ["npugraph_ex = torch_npu.compiler:backend"],
}


class Virtual:
    is_simulated = True
    locks: CardLocks | None = None

    def __init__(self, project: Project, env: Mapping[str, str], emit: Emit) -> None:
        self.project = project
        self.env = env
        self.emit = emit
        self.checkout = find_checkout(project)
        self._python_by_base: dict[Path, Path] = {}

    def list_cards(self) -> Host:
        cards = [_make_card(number) for number in range(CARDS)]
        return Host(cards, cards)

    def posed_chip(self, lane: Lane) -> str:
        if lane.chip in CHIPS:
            return lane.chip
        return CHIPS[0]

    def environment(self, lane: Lane) -> dict[str, str]:
        env = {
            **DEFAULTS,
            **self.env,
            MODEL_INFOS_VARIABLE: str(cache_folder() / "virtual-vllm/modelinfos"),
            "CARDLANE_ENGINE_SETTINGS": json.dumps(ENGINE_SETTINGS),
            "TORCH_DEVICE_BACKEND_AUTOLOAD": "1",
            "CUDA_VISIBLE_DEVICES": "",
            "TRITON_INTERPRET": "1",
            **lane.env,
            "CARDLANE_VIRTUAL_CHIP": self.posed_chip(lane),
            CHIP_VARIABLE: self.posed_chip(lane),
            **LOOPBACK_ONLY,
        }
        if self.checkout:
            # Ranks and servers start in other folders, and must import what pytest does.
            env["PYTHONPATH"] = os.pathsep.join(filter(None, [str(self.project.root), env.get("PYTHONPATH")]))
        return env

    def add_job_variables(self, env: Mapping[str, str], python: Path) -> dict[str, str]:
        job_env = dict(env)
        wants_downloads = env.get("HF_HUB_OFFLINE", "").lower() in ("0", "false", "no", "off")
        if not wants_downloads:
            job_env |= OFFLINE
        if self.project.virtual.tiny_models:
            job_env |= tiny_model_variables(self.project, python, job_env)
        return job_env

    def target_python(self, lane: Lane, named: str | None, env: Mapping[str, str]) -> PythonInfo:
        python = named or str(self._own_python(lane, env))
        return find_named_python(python, self.project.root, env).require_usable(needs_pytest=lane_needs_pytest(lane))

    def _own_python(self, lane: Lane, env: Mapping[str, str]) -> Path:
        """Build the environment that the lane needs, unless an earlier run has, and return its Python."""
        # First, so that a mistake in `packages` is told before minutes of building.
        requested = requested_packages(self.project)
        base = build_virtual_python(self.project, env)
        if lane.suites and not lane.paths and not lane.command and not requested:
            # The shipped suites import nothing of the project's tests.
            return base
        if base not in self._python_by_base:
            self._python_by_base[base] = python_for_tests(self.project, base, lambda text: self.emit(Notice(text)))
        return self._python_by_base[base]

    def populate_pythonpath(self, folder: Path) -> None:
        """Add the stand-in, under the name and the entry point by which torch loads the real one."""
        (folder / "torch_npu").symlink_to(PACKAGE_FOLDER / "virtual")
        write_dist_info(folder, "torch_npu", stand_in_version(), ENTRY_POINTS)
        _add_programs(folder / VIRTUAL_PROGRAMS)
        if self.checkout:
            version = self.checkout.version()
            write_dist_info(folder, "vllm_ascend", version, self.checkout.entry_points())
            self.emit(Notice(f"vllm-ascend is the checkout in {self.project.root}, not built, as version {version}."))


def _make_card(number: int) -> Card:
    return Card(
        id=number,
        npu_id=number,
        chip_id=0,
        name="virtual",
        family=CHIPS[0],
        health="OK",
        memory_used_mb=0,
        memory_total_mb=0,
    )


def _add_programs(folder: Path) -> None:
    """Fill a new folder with the stand-in's programs, such as npu-smi."""
    folder.mkdir()
    for program in filter(Path.is_file, PACKAGE_FOLDER.glob("virtual/bin/*")):
        if os.access(program, os.X_OK):
            # A link also works where the temporary folder is mounted `noexec`.
            (folder / program.name).symlink_to(program)
        else:
            # Some installers and archives drop the permission.
            shutil.copyfile(program, folder / program.name)
            (folder / program.name).chmod(0o755)
