"""The backend for real cards."""

import os
import shutil
from collections.abc import Mapping
from pathlib import Path

from cardlane.backends import cann
from cardlane.config import Lane, Project
from cardlane.devices.locks import CardLocks
from cardlane.devices.npu_smi import detect_cards, has_ascend_hardware
from cardlane.devices.visibility import visible_cards
from cardlane.errors import HostError
from cardlane.events import Emit, Notice
from cardlane.lanes.needs import lane_needs_pytest
from cardlane.pythons.discovery import PythonInfo, choose_target_python, find_named_python
from cardlane.scheduling.needs import Host

NO_CARD = "No Ascend card was found: npu-smi is not on PATH, and there is no /dev/davinci* node"
# The family of the cards. The suites read it, because asking torch_npu would start the device.
CHIP_VARIABLE = "CARDLANE_CHIP"


class Ascend:
    is_simulated = False

    def __init__(self, project: Project, env: Mapping[str, str], emit: Emit) -> None:
        self.project = project
        self.emit = emit
        self.locks: CardLocks | None = CardLocks(env)
        loaded = cann.load_cann(project, env)
        scripts = [str(script) for script in (*loaded.scripts, loaded.atb_script) if script]
        if scripts:
            emit(Notice(f"Loading CANN's environment from {' and '.join(scripts)}."))
        self.env = loaded.env
        self._atb_script = loaded.atb_script
        # ATB's script imports torch, so it is asked only once about each `python3`.
        self._atb_home_by_python = {_find_python3(self.env): self.env.get(cann.ATB_HOME, "")}
        self._chip = ""
        self._pythons_warned_of: set[str] = set()

    def list_cards(self) -> Host:
        if not has_ascend_hardware(self.env):
            raise HostError(
                f"{NO_CARD}.",
                "Run on an Ascend host, mount the cards and npu-smi into the container, or pass --backend virtual.",
            )
        cards = detect_cards(self.project.ascend, self.env)
        if cards:
            self._chip = cards[0].family
        return Host(cards, visible_cards(cards, self.env))

    def posed_chip(self, lane: Lane) -> str | None:
        return None

    def environment(self, lane: Lane) -> dict[str, str]:
        env = {**self.env, **lane.env}
        if "PYTHONPATH" in lane.env:
            # Without CANN's own modules, such as `tbe`, no op can be compiled.
            folders = [lane.env["PYTHONPATH"], *cann.list_python_folders(self.env)]
            env["PYTHONPATH"] = os.pathsep.join(folders)
        return env

    def add_job_variables(self, env: Mapping[str, str], python: Path) -> dict[str, str]:
        return {**self._fit_atb_to_python(env), CHIP_VARIABLE: self._chip}

    def _fit_atb_to_python(self, env: Mapping[str, str]) -> Mapping[str, str]:
        """Switch to the build of ATB that fits the job's torch.

        ATB has a build for each C++ ABI. When it was loaded, `python3` may have been that of nox, which has no torch.
        """
        old_home = self.env.get(cann.ATB_HOME)
        if not self._atb_script or not old_home:
            return env
        python3 = _find_python3(env)
        if python3 not in self._atb_home_by_python:
            loaded = cann.source_atb(self._atb_script, {**self.env, "PATH": env["PATH"]})
            self._atb_home_by_python[python3] = loaded[cann.ATB_HOME]
        new_home = self._atb_home_by_python[python3]
        return {name: value.replace(old_home, new_home) for name, value in env.items()}

    def target_python(self, lane: Lane, named: str | None, env: Mapping[str, str]) -> PythonInfo:
        if named:
            python = find_named_python(named, self.project.root, env)
        else:
            python = choose_target_python(self.project.root, env, needs_pytest=lane_needs_pytest(lane))
        python.require_usable(needs_pytest=lane_needs_pytest(lane))
        if not python.has_torch_npu and python.path not in self._pythons_warned_of:
            self._pythons_warned_of.add(python.path)
            cure = "Name another Python with --python."
            self.emit(Notice(f"Warning: the target Python, {python.path}, has no torch_npu. {cure}"))
        return python

    def populate_pythonpath(self, folder: Path) -> None:
        """Add nothing, because the target Python has its own torch_npu."""


def _find_python3(env: Mapping[str, str]) -> str | None:
    return shutil.which("python3", path=env.get("PATH"))
