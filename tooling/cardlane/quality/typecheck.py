"""mypy, once for each target and Python version.

One merged run would be another check: with `--follow-imports skip`, what mypy sees depends on the files it is given.
"""

import codecs
import os
from collections.abc import Sequence

from cardlane.config import Project
from cardlane.errors import Status, UsageError, tell
from cardlane.pythons.cached_env import python_with
from cardlane.pythons.pins import requirements_named, wanted_requirement
from cardlane.quality.tool_python import call, configured_python, python_with_dependencies, tool_environment
from cardlane.text import one_line

MYPY_PATH_OPTIONS = (
    "--config-file",
    "--cache-dir",
    "--exclude",
    "--python-executable",
    "--junit-xml",
    "--custom-typeshed-dir",
)


def typecheck(project: Project, named: Sequence[str], mypy_options: Sequence[str]) -> Status:
    settings = project.typecheck
    for target in () if named else settings.targets:
        if not (project.root / target).exists():
            raise UsageError(
                f"{project.config_file}: tool.cardlane.typecheck.targets names {target!r}, which doesn't exist."
            )
    # mypy would go on without its settings, and might pass.
    if "mypy" in project.pyproject.get("tool", {}) and project.config_file.read_bytes().startswith(codecs.BOM_UTF8):
        raise UsageError(
            f"{project.config_file} begins with a byte order mark (BOM), so mypy can't read its settings.",
            "Save it as UTF-8 without a BOM.",
        )
    mypy = wanted_requirement(project, "mypy")
    if packages_from := configured_python(project, settings.tool, "typecheck"):
        command = [python_with("mypy", [mypy]), "-m", "mypy", f"--python-executable={packages_from}"]
    else:
        stubs = [line for line, _ in requirements_named(project, r"types-[\w.-]+|[\w.-]+-stubs")]
        command = [python_with_dependencies(project, "mypy", [mypy, *stubs]), "-m", "mypy"]
    # With no target, mypy takes the `files` of its own config.
    targets = [[os.path.relpath(path, project.root)] for path in named] or [[it] for it in settings.targets] or [[]]
    versions = [[f"--python-version={version}"] for version in settings.python_versions] or [[]]
    runs, failed = [[*version, *target] for target in targets for version in versions], []
    for run in runs:
        print(one_line(f"typecheck: mypy {' '.join(run)}"), flush=True)
        # mypy's status 2 stands for a syntax error as well as for bad usage, so both count as findings.
        if call(
            project, [*command, *settings.tool.args, *mypy_options, *run], tool_environment(project, settings.tool)
        ):
            failed.append(" ".join(["mypy", *run]))
    print(
        one_line(
            f"typecheck: {len(runs) - len(failed)} of {len(runs)} runs passed"
            + "".join(f"; failed: {run}" for run in failed)
        )
    )
    if failed and targets == [[]]:
        tell(
            "No targets are set, so mypy took the `files` of its own config. tool.cardlane.typecheck.targets sets them."
        )
    return Status.FAILED if failed else Status.PASSED
