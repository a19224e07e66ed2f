"""Give the virtual backend's environment the packages that a project's tests need.

`imports` finds what the tests import, `declared` reads what the project declares, and `choice` keeps what is in both
and not in the base environment, which `virtual.environment` builds. `names` knows which packages may be installed.
`layer` installs the chosen ones into a thin environment of its own, so that projects share the base. The virtual
backend and `doctor` call this module.
"""

from pathlib import Path

from cardlane.backends.virtual.packages.choice import missing_packages, requested_packages
from cardlane.backends.virtual.packages.declared import Warn
from cardlane.backends.virtual.packages.layer import Layer
from cardlane.config import Project
from cardlane.errors import HostError
from cardlane.pythons.cached_env import site_of

__all__ = ["describe_left_out", "find_layer", "python_for_tests", "requested_packages"]


def find_layer(project: Project, base_python: Path, warn: Warn) -> Layer | None:
    """Return the project's layer, built or not, or None where the base environment has all that the tests need."""
    requirements = missing_packages(project, site_of(base_python), warn)
    if not requirements:
        return None
    return Layer(base_python, requirements)


def python_for_tests(project: Project, base_python: Path, warn: Warn) -> Path:
    """Return a Python with as many of the tests' packages as can be installed, and warn of the others."""
    layer = find_layer(project, base_python, warn)
    if layer is None:
        return base_python
    try:
        python = layer.build()
    except HostError as error:
        warn(
            f"Warning: {', '.join(layer.requirements)} could not be installed, so tests that need them will fail.\n"
            f"{error}\nThe next run tries again."
        )
        return base_python
    for cause, cure in describe_left_out(layer):
        warn(f"Warning: {cause}\n{cure}")
    return python


def describe_left_out(layer: Layer) -> list[tuple[str, str]]:
    """Return the cause and the cure for each requirement that a built layer lacks."""
    cure = f"Name another version in tool.cardlane.virtual.packages, or delete {layer.environment.folder} to try again."
    problems = []
    for requirement, message in layer.left_out().items():
        cause = f"{requirement} could not be installed, so tests that need it will fail.\n{message}"
        problems.append((cause, cure))
    return problems
