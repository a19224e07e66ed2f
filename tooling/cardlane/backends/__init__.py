"""Where jobs run: on real cards (`ascend`), or on cards that the CPU simulates (`virtual`).

A backend lists its cards for `leases`, and gives the runner the target Python and the variables for each lane. It
starts no job. `cann` loads the vendor's environment for `ascend`. To add a backend, write a class that meets `Backend`,
and add it to `BACKENDS`.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Protocol

from cardlane.backends.ascend import NO_CARD, Ascend
from cardlane.backends.virtual.backend import Virtual
from cardlane.config import Lane, Project
from cardlane.devices.locks import CardLocks
from cardlane.devices.npu_smi import has_ascend_hardware
from cardlane.errors import HostError
from cardlane.events import Emit
from cardlane.pythons.discovery import PythonInfo, find_named_python, find_pythons
from cardlane.scheduling.needs import Host


class Backend(Protocol):
    # Whether the cards exist only inside this run.
    is_simulated: bool
    # The locks by which the host's runs share the cards. Simulated cards aren't shared, and have none.
    locks: CardLocks | None

    def list_cards(self) -> Host:
        """Return the cards as they are now."""

    def posed_chip(self, lane: Lane) -> str | None:
        """Return the chip that the cards pose as for this lane, or None where the cards are real."""

    def environment(self, lane: Lane) -> dict[str, str]:
        """Return the variables that the lane's processes start from, before any lease."""

    def add_job_variables(self, env: Mapping[str, str], python: Path) -> dict[str, str]:
        """Add the variables that only tests get. A `prepare` command doesn't get them, because it downloads things."""

    def target_python(self, lane: Lane, named: str | None, env: Mapping[str, str]) -> PythonInfo:
        """Return the Python for the lane's tests: the one that the user has named, or else the backend's choice."""

    def populate_pythonpath(self, folder: Path) -> None:
        """Add what the backend needs on the target to a folder that leads its `PYTHONPATH`."""


BACKENDS: dict[str, Callable[[Project, Mapping[str, str], Emit], Backend]] = {"ascend": Ascend, "virtual": Virtual}


def default_backend(project: Project, env: Mapping[str, str], named_pythons: Iterable[str | None]) -> str:
    """Choose the backend for a run that names none.

    It is `virtual` only where nothing suggests that cards were expected: a run never turns green by falling back.
    """
    if has_ascend_hardware(env):
        return "ascend"
    cure = "Mount the cards and npu-smi, or pass --backend virtual to run on the CPU on purpose."
    if env.get("CI", "").lower() not in ("", "0", "false"):
        raise HostError(f"{NO_CARD}. CI is set, so the run doesn't fall back to the CPU.", cure)
    for python in _possible_targets(project, env, named_pythons):
        if python.has_torch_npu:
            raise HostError(f"{NO_CARD}. {python.path} has torch_npu, so the run doesn't fall back to the CPU.", cure)
    return "virtual"


def _possible_targets(project: Project, env: Mapping[str, str], names: Iterable[str | None]) -> Iterator[PythonInfo]:
    for name in set(names):
        if name:
            yield find_named_python(name, project.root, env)
        else:
            yield from find_pythons(project.root, env)
