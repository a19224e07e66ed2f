"""Examine each part of the host in turn. A failure of one part becomes a problem, and the other parts still follow."""

import contextlib
import importlib.metadata
import platform
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from cardlane.adopt.doctor import fit, host, targets
from cardlane.adopt.doctor.lanes import check_lane
from cardlane.adopt.doctor.packages import PACKAGES, inspect_python
from cardlane.adopt.doctor.report import FORMAT_VERSION, CardState, Problem, Report, Target
from cardlane.config import Lane, Project
from cardlane.devices.cards import Card
from cardlane.devices.npu_smi import detect_cards
from cardlane.devices.software import read_cann_version
from cardlane.errors import CardlaneError
from cardlane.lanes.needs import lane_needs_pytest
from cardlane.pythons.discovery import PythonInfo
from cardlane.vllm_ascend_project.checkout import find_checkout


def examine(project: Project, env: Mapping[str, str], backend: str | None, python: str | None) -> Report:
    """Examine the host for a run with these values of `--backend` and `--python`."""
    return _Examination(project, env).make_report(backend, python)


class _Examination:
    def __init__(self, project: Project, env: Mapping[str, str]) -> None:
        self._project = project
        self._users_env = env
        # CANN's variables are added to this one.
        self._env = env
        self._problems: list[Problem] = []

    def make_report(self, named_backend: str | None, named_python: str | None) -> Report:
        lanes_by_python = self._group_lanes(named_python)
        backend = self._choose_backend(named_backend, list(lanes_by_python))
        needs_cards = backend == "ascend"

        cann_home, cann_version = self._load_cann()
        cards, card_states = self._read_cards(are_needed=needs_cards)
        lease_folder = host.find_lease_folder(self._env)
        if needs_cards:
            self._problems += host.check_cann(cann_home, cann_version)
            self._check_lease_folder(lease_folder)

        visible_cards = [card for card in card_states if card.visible]
        found_targets: list[Target] = []
        for python, lanes in lanes_by_python.items():
            # Without a backend, only a named Python can be examined.
            if backend or python:
                found_targets += self._examine_target(backend, python, lanes, cann_version, visible_cards)

        return Report(
            version=FORMAT_VERSION,
            cardlane=_find_own_version(),
            platform=f"{platform.platform()}, Python {platform.python_version()}",
            backend=backend,
            driver=host.read_driver_version(self._project.ascend, self._env, npu_smi_answers=bool(cards)),
            cann=cann_version,
            cann_home=cann_home,
            atb_home=self._env.get("ATB_HOME_PATH") or None,
            cards=card_states,
            lease_folder=str(lease_folder) if lease_folder else None,
            targets=found_targets,
            problems=list(dict.fromkeys(self._problems)),
        )

    @contextlib.contextmanager
    def _record_errors(self, subject: str) -> Iterator[None]:
        """Turn an error that would stop a run into a problem, in the run's own words."""
        try:
            yield
        except CardlaneError as error:
            cure = error.cure or "Correct this, then run `cardlane doctor` again."
            self._problems.append(Problem("error", subject, error.cause, cure))
        except OSError as error:
            self._problems.append(Problem("error", subject, str(error), "Check the permissions of that path."))

    def _group_lanes(self, named: str | None) -> dict[str | None, list[Lane]]:
        """Return the lanes by the Python that they would use. None stands for the backend's own choice."""
        lanes_by_python: dict[str | None, list[Lane]] = {}
        for lane in self._project.lanes.values():
            lanes_by_python.setdefault(named or lane.python, []).append(lane)
        return lanes_by_python or {named: []}

    def _choose_backend(self, named: str | None, pythons: list[str | None]) -> str | None:
        if sys.platform != "linux":
            cause = f"`cardlane run` needs Linux, and this system is {sys.platform}. The other commands work."
            self._problems.append(Problem("warning", "backend", cause, "To run lanes, use a Linux container or WSL 2."))
            return None
        from cardlane.backends import default_backend

        with self._record_errors("backend"):
            return named or default_backend(self._project, self._env, pythons)
        # `default_backend` refuses to choose only where cards were expected.
        return "ascend"

    def _load_cann(self) -> tuple[str | None, str | None]:
        """Load CANN's environment as a run would, and return CANN's folder and version."""
        with self._record_errors("CANN"):
            self._env = host.load_cann(self._project, self._env)
        home = self._env.get("ASCEND_HOME_PATH")
        if not home:
            return None, None
        return home, read_cann_version(home)

    def _read_cards(self, *, are_needed: bool) -> tuple[list[Card], list[CardState]]:
        """Return the cards and their states. What is wrong with them is a problem only if the backend needs them."""
        settings = self._project.ascend
        cards: list[Card] = []
        states: list[CardState] = []
        error_handler: contextlib.AbstractContextManager[None]
        if are_needed:
            error_handler = self._record_errors("cards")
        else:
            error_handler = contextlib.suppress(CardlaneError)
        with error_handler:
            cards = detect_cards(settings, self._env)
            states = host.read_card_states(cards, settings, self._env)
            if are_needed:
                self._problems += host.check_cards(cards, settings, self._env)
        return cards, states

    def _check_lease_folder(self, folder: Path | None) -> None:
        if folder:
            with self._record_errors("lease folder"):
                self._problems += host.check_lease_folder(folder)

    def _check_lanes(self, lanes: Sequence[Lane], python: PythonInfo) -> None:
        for lane in lanes:
            with self._record_errors(f"lane {lane.name}"):
                self._problems += check_lane(self._project, lane, python, self._env)

    def _examine_target(
        self,
        backend: str | None,
        named: str | None,
        lanes: Sequence[Lane],
        cann_version: str | None,
        visible_cards: Sequence[CardState],
    ) -> Iterator[Target]:
        """Yield the target Python if it exists and answers, and record its problems."""
        needs_pytest = not lanes or any(lane_needs_pytest(lane) for lane in lanes)
        with self._record_errors("target Python"):
            python = targets.target_python(
                self._project, backend, named, self._env, self._problems, needs_pytest=needs_pytest
            )
            if python is None:
                return
            with self._record_errors("target Python"):
                python.require_usable(needs_pytest=needs_pytest)
            # Without a backend, no lane can run on this system.
            if backend:
                self._check_lanes(lanes, python)

            contents = inspect_python(python.path, self._env)
            checkout = find_checkout(self._project)
            versions = {name: contents.get_version(name) for name in PACKAGES}
            if checkout and backend == "virtual":
                versions["vllm-ascend"] = checkout.version()
            yield Target(python.path, contents.python_version, versions)

            self._problems += fit.check_vllm(contents.packages, checkout)
            if backend == "ascend":
                self._problems += fit.check_requirements(contents.packages)
                self._problems += fit.check_cann_version(contents.packages, cann_version)
                self._problems += targets.check_imported_checkout(self._project, python, contents)
                self._problems += targets.check_torch_npu(python, len(visible_cards), self._env)
                self._problems += targets.check_atb(self._project, python, contents, visible_cards, self._users_env)


def _find_own_version() -> str | None:
    for distribution in importlib.metadata.distributions(name="cardlane"):
        return distribution.version
    return None
