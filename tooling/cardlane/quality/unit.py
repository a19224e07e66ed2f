"""pytest under coverage, then coverage's table."""

from collections.abc import Sequence

from cardlane.config import Project
from cardlane.errors import Status
from cardlane.quality.tools import call, development_python

STATUS_BY_PYTEST_EXIT = {0: Status.PASSED, 4: Status.USAGE, 5: Status.NOTHING_RAN}


def unit(project: Project, arguments: Sequence[str]) -> Status:
    python = development_python(project)
    call(project, python, ["coverage", "erase"])
    code = call(project, python, ["coverage", "run", "--parallel-mode", "-m", "pytest"], arguments)
    status = STATUS_BY_PYTEST_EXIT.get(code, Status.FAILED)
    call(project, python, ["coverage", "combine", "--quiet"])
    if status == Status.PASSED and call(project, python, ["coverage", "report"]):
        return Status.FAILED
    return status
