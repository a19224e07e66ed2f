"""mypy, over the files that its own config or the command line names."""

from collections.abc import Sequence

from cardlane.config import Project
from cardlane.errors import Status
from cardlane.quality.tools import call, development_python


def typecheck(project: Project, arguments: Sequence[str]) -> Status:
    # mypy's status 2 stands for a syntax error as well as for bad usage, so both count as findings.
    return Status.FAILED if call(project, development_python(project), ["mypy"], arguments) else Status.PASSED
