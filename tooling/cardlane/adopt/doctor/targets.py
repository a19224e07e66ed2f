"""The Pythons that a run would choose, and what is wrong with each."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from cardlane.adopt.doctor import fit
from cardlane.adopt.doctor.packages import Contents, device_count
from cardlane.adopt.doctor.report import Problem
from cardlane.config import Project
from cardlane.errors import HostError
from cardlane.pythons.discovery import PythonInfo, likeliest_target, named_interpreter
from cardlane.vllm_ascend_project.checkout import checkout_of


def target_python(
    project: Project, backend: str | None, named: str | None, env: Mapping[str, str], problems: list[Problem]
) -> PythonInfo | None:
    """Return the Python that a run would use, if it exists yet, and add what it lacks to `problems`."""
    if named:
        return named_interpreter(named, project.root, env)
    if backend != "virtual":
        return likeliest_target(project.root, env)
    # Late, because the backends need Linux.
    from cardlane.backends.virtual.environment import in_words, virtual_environment, virtual_pins
    from cardlane.backends.virtual.packages import requested_packages

    requested_packages(project)
    pins = virtual_pins(project, env)
    environment = virtual_environment(project, pins)
    if environment.is_complete():
        return named_interpreter(str(_with_test_packages(project, environment.python, problems)), project.root, env)
    cause = f"The virtual backend's environment, with {in_words(pins)}, isn't built yet."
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


def ascend_problems(
    project: Project, python: PythonInfo, contents: Contents, cann: str | None, cards: int, env: Mapping[str, str]
) -> Iterator[Problem]:
    yield from fit.requirement_problems(contents.packages)
    yield from fit.cann_problems(contents.packages, cann)
    origin = contents.vllm_ascend_file
    if checkout_of(project) and not (origin and Path(origin).resolve().is_relative_to(project.root.resolve())):
        yield Problem(
            "warning",
            "vllm-ascend",
            f"A test's ranks and servers would import {origin or 'no vllm_ascend'}, and not this checkout.",
            f"Install the checkout, with `{python.path} -m pip install -e .`.",
        )
    if not python.has_torch_npu:
        cure = "Name the Python that holds it with --python, or with the lanes' `python` key."
        yield Problem("warning", "torch-npu", f"{python.path} has no torch_npu, so its tests can use no card.", cure)
    elif (counted := device_count(python.path, env)) != cards and cards:
        raise HostError(
            f"torch counts {counted} cards, and npu-smi shows {cards} that are visible.",
            "Check that ASCEND_RT_VISIBLE_DEVICES is ascending and has no spaces, and that you may open /dev/davinci*.",
        )
