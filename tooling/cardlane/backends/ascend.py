"""The backend for real cards."""

from collections.abc import Mapping
from pathlib import Path

from cardlane.backends import cann
from cardlane.config import Lane, Project
from cardlane.devices.locks import CardLocks
from cardlane.devices.npu_smi import detect_cards, has_ascend_hardware
from cardlane.devices.visibility import visible_cards
from cardlane.errors import HostError
from cardlane.events import Emit, Notice
from cardlane.pythons.discovery import PythonInfo, choose_target_python, find_named_python
from cardlane.scheduling.needs import Host

NO_CARD = "No Ascend card was found: npu-smi is not on PATH, and there is no /dev/davinci* node"


class Ascend:
    is_simulated = False

    def __init__(self, project: Project, env: Mapping[str, str], emit: Emit) -> None:
        self.project = project
        self.emit = emit
        self.locks: CardLocks | None = CardLocks(env)
        scripts = cann.scripts_to_load(project, env)
        if scripts:
            emit(Notice(f"Loading CANN's environment from {' and '.join(map(str, scripts))}."))
        self.env = cann.source_scripts(scripts, env)
        self._pythons_warned_of: set[str] = set()

    def list_cards(self) -> Host:
        if not has_ascend_hardware(self.env):
            raise HostError(
                f"{NO_CARD}.",
                "Run on an Ascend host, mount the cards and npu-smi into the container, or pass --backend virtual.",
            )
        cards = detect_cards(self.project.ascend, self.env)
        return Host(cards, visible_cards(cards, self.env))

    def posed_chip(self, lane: Lane) -> str | None:
        return None

    def environment(self, lane: Lane) -> dict[str, str]:
        return {**self.env, **lane.env}

    def add_job_variables(self, env: Mapping[str, str], python: Path) -> dict[str, str]:
        return dict(env)

    def target_python(self, lane: Lane, named: str | None, env: Mapping[str, str]) -> PythonInfo:
        if named:
            python = find_named_python(named, self.project.root, env)
        else:
            python = choose_target_python(self.project.root, env)
        python.require_usable()
        if not python.has_torch_npu and python.path not in self._pythons_warned_of:
            self._pythons_warned_of.add(python.path)
            cure = "Name another Python with --python."
            self.emit(Notice(f"Warning: the target Python, {python.path}, has no torch_npu. {cure}"))
        return python

    def populate_pythonpath(self, folder: Path) -> None:
        """Add nothing, because the target Python has its own torch_npu."""
