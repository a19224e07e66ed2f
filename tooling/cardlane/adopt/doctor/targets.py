"""Find the Pythons that a run would choose, and check each of them."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from cardlane.adopt.doctor.host import load_cann
from cardlane.adopt.doctor.packages import PythonContents, count_cards, why_atb_fails
from cardlane.adopt.doctor.report import CardState, Problem
from cardlane.config import Project
from cardlane.pythons.activation import activate
from cardlane.pythons.discovery import PythonInfo, choose_target_python, find_named_python
from cardlane.vllm_ascend_project.checkout import find_checkout
from cardlane.vllm_ascend_project.conventions import CHIPS_THAT_NEED_ATB


def target_python(
    project: Project,
    backend: str | None,
    named: str | None,
    env: Mapping[str, str],
    problems: list[Problem],
    *,
    needs_pytest: bool = True,
) -> PythonInfo | None:
    """Return the Python that a run would use, if it exists yet, and add what it lacks to `problems`."""
    if named:
        return find_named_python(named, project.root, env)
    if backend != "virtual":
        return choose_target_python(project.root, env, needs_pytest=needs_pytest)
    # Late, because the backends need Linux.
    from cardlane.backends.virtual.environment import virtual_environment
    from cardlane.backends.virtual.packages import requested_packages
    from cardlane.backends.virtual.versions import describe_pins, virtual_pins

    # This raises the error that a run would raise for a wrong list of packages.
    requested_packages(project)
    pins = virtual_pins(project, env)
    environment = virtual_environment(project, pins)
    if environment.is_complete():
        python = _with_test_packages(project, environment.python, problems)
        return find_named_python(str(python), project.root, env)
    cause = f"The virtual backend's environment, with {describe_pins(pins)}, isn't built yet."
    problems.append(Problem("warning", "target Python", cause, "The first run builds it, which needs a package index."))
    return None


def _with_test_packages(project: Project, base_python: Path, problems: list[Problem]) -> Path:
    """Return the Python that has the packages of the project's tests, or the base's until a run has built that."""
    from cardlane.backends.virtual.packages import describe_left_out, find_layer

    def warn(cause: str, cure: str = "Correct that file.") -> None:
        problems.append(Problem("warning", "test packages", cause.removeprefix("Warning: "), cure))

    layer = find_layer(project, base_python, warn)
    if layer is None:
        return base_python
    if not layer.environment.is_complete():
        cause = f"The packages that the project's tests need aren't installed yet: {', '.join(layer.requirements)}."
        warn(cause, "The first run installs them, which needs a package index.")
        return base_python
    for cause, cure in describe_left_out(layer):
        warn(cause, cure)
    return layer.environment.python


def check_imported_checkout(project: Project, python: PythonInfo, contents: PythonContents) -> Iterator[Problem]:
    """In a checkout of vllm-ascend, check that a new process would import this checkout."""
    if not find_checkout(project):
        return
    file = contents.vllm_ascend_file
    if file and Path(file).resolve().is_relative_to(project.root.resolve()):
        return
    cause = f"A test's ranks and servers would import {file or 'no vllm_ascend'}, and not this checkout."
    yield Problem("warning", "vllm-ascend", cause, f"Install the checkout with `{python.path} -m pip install -e .`.")


def check_torch_npu(python: PythonInfo, visible_cards: int, env: Mapping[str, str]) -> Iterator[Problem]:
    """Check that torch_npu can be imported, and that it sees as many cards as npu-smi."""
    if not python.has_torch_npu:
        cause = f"{python.path} has no torch_npu, so its tests can't use a card."
        cure = "Name the Python that has torch_npu with --python, or with the `python` key of each lane."
        yield Problem("warning", "torch-npu", cause, cure)
        return
    counted = count_cards(python.path, env)
    if visible_cards and counted != visible_cards:
        cause = f"torch counts {counted} cards, but npu-smi shows {visible_cards} visible cards."
        cure = (
            "Check that ASCEND_RT_VISIBLE_DEVICES is in ascending order and has no spaces, "
            "and that you can open /dev/davinci*."
        )
        yield Problem("error", "target Python", cause, cure)


def check_atb(
    project: Project, python: PythonInfo, contents: PythonContents, cards: Sequence[CardState], env: Mapping[str, str]
) -> Iterator[Problem]:
    """Check that torch_npu can load ATB, if vllm-ascend needs that on these cards. `env` is the user's own."""
    if not python.has_torch_npu or "vllm-ascend" not in contents.packages:
        return
    if not any(card.family in CHIPS_THAT_NEED_ATB for card in cards):
        return
    # With the target on PATH, ATB's script picks the build that a job gets.
    target_env = activate(Path(python.path), Path(python.prefix), dict(env))
    reason = why_atb_fails(python.path, load_cann(project, target_env))
    if reason:
        cause = f"torch_npu can't load ATB, so vllm-ascend's workers won't start: {reason}"
        cure = (
            "Install the NNAL package that has the same version as CANN. If it isn't beside CANN, "
            "source its nnal/atb/set_env.sh, or add that script to tool.cardlane.ascend.set-env."
        )
        yield Problem("error", "ATB", cause, cure)
