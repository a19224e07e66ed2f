"""Where jobs run: on real cards, or on the virtual device."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Protocol

from cardlane.backends.ascend import NO_CARD, Ascend
from cardlane.backends.virtual.backend import Virtual
from cardlane.config import Lane, Project
from cardlane.devices.locks import CardLocks
from cardlane.devices.npu_smi import has_ascend_hardware
from cardlane.errors import HostError
from cardlane.events import Emit
from cardlane.pythons.discovery import PythonInfo, likely_interpreters, named_interpreter
from cardlane.scheduling.needs import Host


class Backend(Protocol):
    # Whether the cards exist only inside this run.
    is_simulated: bool
    locks: CardLocks | None

    def list_cards(self) -> Host: ...

    def posed_chip(self, lane: Lane) -> str | None:
        """Return the chip that the cards pose as for this lane, or None where the cards are real."""

    def environment(self, lane: Lane) -> dict[str, str]:
        """What the lane's processes start from, before any lease."""

    def for_jobs(self, env: Mapping[str, str], python: Path) -> dict[str, str]:
        """With what holds for tests, but not for a `prepare` command, which is there to fetch things."""

    def target_python(self, lane: Lane, named: str | None, env: Mapping[str, str]) -> PythonInfo: ...

    def populate_pythonpath(self, folder: Path) -> None:
        """Add what the backend needs on the target to a folder that leads its `PYTHONPATH`."""


BACKENDS: dict[str, Callable[[Project, Mapping[str, str], Emit], Backend]] = {"ascend": Ascend, "virtual": Virtual}


def default_backend(project: Project, env: Mapping[str, str], named_pythons: Iterable[str | None]) -> str:
    """`virtual` only where nothing suggests that cards were expected: a run never turns green by falling back."""
    if has_ascend_hardware(env):
        return "ascend"
    cure = "Mount the cards and npu-smi, or pass --backend virtual to run on the CPU on purpose."
    if env.get("CI", "").lower() not in ("", "0", "false"):
        raise HostError(f"{NO_CARD}. CI is set, so the run doesn't fall back.", cure)
    for name in set(named_pythons):
        for python in [named_interpreter(name, project.root, env)] if name else likely_interpreters(project.root, env):
            if python.has_torch_npu:
                raise HostError(f"{NO_CARD}. {python.path} holds torch_npu, so the run doesn't fall back.", cure)
    return "virtual"
