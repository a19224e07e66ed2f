"""What a run would use, and what is wrong with it. One part's failure is noted, and the others are still examined."""

import contextlib
import importlib.metadata
import platform
import sys
from collections.abc import Iterator, Mapping

from cardlane.adopt.doctor import fit, host, targets
from cardlane.adopt.doctor.packages import PACKAGES, contents_of
from cardlane.adopt.doctor.report import FORMAT_VERSION, CardState, Problem, Report, Target, problem_from
from cardlane.backends import cann
from cardlane.config import Project
from cardlane.devices.cards import Card
from cardlane.devices.npu_smi import detect_cards
from cardlane.errors import CardlaneError, HostError
from cardlane.vllm_ascend_project.checkout import checkout_of

__all__ = ["Report", "examine"]


def examine(project: Project, env: Mapping[str, str], backend: str | None, python: str | None) -> Report:
    return _Examination(project, env).report(backend, python)


class _Examination:
    def __init__(self, project: Project, env: Mapping[str, str]) -> None:
        self.project, self.env = project, env
        self.problems: list[Problem] = []

    def report(self, backend: str | None, python: str | None) -> Report:
        names = list(dict.fromkeys(python or lane.python for lane in self.project.lanes.values())) or [python]
        backend = self._backend(backend, names)
        with self._noting("CANN"):
            self.env = cann.sourced(cann.scripts_to_load(self.project, self.env), self.env)
        home = self.env.get("ASCEND_HOME_PATH") or None
        cann_version = host.cann_version(home) if home else None
        cards, states = self._cards(are_needed=backend == "ascend")
        folder = host.lease_folder(self.env)
        if backend == "ascend":
            self._cann(home, cann_version)
            with self._noting("lease folder"):
                self.problems += host.lease_problems(folder) if folder else ()
        visible = sum(card.visible for card in states)
        found = [self._target(backend, name, cann_version, visible) for name in names if backend or name]
        return Report(
            version=FORMAT_VERSION,
            cardlane=next((it.version for it in importlib.metadata.distributions(name="cardlane")), None),
            platform=f"{platform.platform()}, Python {platform.python_version()}",
            backend=backend,
            driver=host.driver_version(self.project.ascend, self.env, npu_smi_answers=bool(cards)),
            cann=cann_version,
            cann_home=home,
            cards=states,
            lease_folder=str(folder) if folder else None,
            targets=[target for target in found if target],
            problems=list(dict.fromkeys(self.problems)),
        )

    @contextlib.contextmanager
    def _noting(self, subject: str) -> Iterator[None]:
        try:
            yield
        except CardlaneError as error:
            self.problems.append(problem_from(subject, error))
        except OSError as error:
            self.problems.append(problem_from(subject, HostError(str(error), "Check its permissions.")))

    def _backend(self, named: str | None, pythons: list[str | None]) -> str | None:
        if sys.platform != "linux":
            cause = f"`cardlane run` needs Linux, and this is {sys.platform}. The other commands work."
            self.problems.append(Problem("warning", "backend", cause, "For lanes, use a Linux container or WSL 2."))
            return None
        from cardlane.backends import default_backend

        with self._noting("backend"):
            return named or default_backend(self.project, self.env, pythons)
        # It refuses to choose only where cards were expected.
        return "ascend"

    def _cards(self, are_needed: bool) -> tuple[list[Card], list[CardState]]:
        cards, states, settings = [], [], self.project.ascend
        with self._noting("cards") if are_needed else contextlib.suppress(CardlaneError):
            cards = detect_cards(settings, self.env)
            states = host.card_states(cards, settings, self.env)
            self.problems += host.card_problems(cards, settings, self.env) if are_needed else ()
        return cards, states

    def _cann(self, home: str | None, version: str | None) -> None:
        cure = "Install CANN's toolkit and source its set_env.sh, or name that script in tool.cardlane.ascend.set-env."
        if not home:
            self.problems.append(Problem("warning", "CANN", "CANN wasn't found, and torch_npu needs it.", cure))
        elif not version:
            self.problems.append(Problem("warning", "CANN", f"{home} doesn't say which CANN it holds.", cure))

    def _target(self, backend: str | None, name: str | None, cann_version: str | None, cards: int) -> Target | None:
        target = None
        with self._noting("target Python"):
            python = targets.target_python(self.project, backend, name, self.env, self.problems)
            if python is None:
                return None
            with self._noting("target Python"):
                python.fit_for_tests()
            contents = contents_of(python.path, self.env)
            versions = {name: package.version for name, package in contents.packages.items()}
            if (checkout := checkout_of(self.project)) and backend == "virtual":
                versions["vllm-ascend"] = checkout.version()
            target = Target(python.path, contents.python_version, {name: versions.get(name) for name in PACKAGES})
            self.problems += fit.vllm_problems(contents.packages, checkout)
            if backend == "ascend":
                self.problems += targets.ascend_problems(self.project, python, contents, cann_version, cards, self.env)
        return target
