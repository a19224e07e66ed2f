"""Run mypy once for each target and Python version.

One merged run would be another check: with `--follow-imports skip`, what mypy sees depends on the files it is given.
"""

import codecs
import os
from collections.abc import Sequence

from cardlane.config import Project
from cardlane.errors import Status, UsageError, tell
from cardlane.pythons.cached_env import ensure_python
from cardlane.pythons.pins import requirements_named, wanted_requirement
from cardlane.quality.tool_python import (
    build_tool_environment,
    find_configured_python,
    python_with_dependencies,
    run_tool,
)
from cardlane.text import one_line

MYPY_PATH_OPTIONS = (
    "--config-file",
    "--cache-dir",
    "--exclude",
    "--python-executable",
    "--junit-xml",
    "--custom-typeshed-dir",
)
STUB_PACKAGE_PATTERN = r"types-[\w.-]+|[\w.-]+-stubs"


def typecheck(project: Project, named_paths: Sequence[str], mypy_options: Sequence[str]) -> Status:
    """Run mypy on the named paths, or else on the configured targets. One failed run fails the whole check."""
    settings = project.typecheck
    targets = _choose_targets(project, named_paths)
    _require_config_that_mypy_reads(project)
    command = [*_build_mypy_command(project), *settings.tool.args, *mypy_options]
    env = build_tool_environment(project, settings.tool)

    runs = _list_runs(targets, settings.python_versions)
    failed_runs = []
    for args in runs:
        label = " ".join(["mypy", *args])
        print(one_line(f"typecheck: {label}"), flush=True)
        # mypy's status 2 stands for a syntax error as well as for bad usage, so both count as findings.
        if run_tool(project, command + args, env) != 0:
            failed_runs.append(label)

    summary = f"typecheck: {len(runs) - len(failed_runs)} of {len(runs)} runs passed"
    for label in failed_runs:
        summary += f"; failed: {label}"
    print(one_line(summary))
    if not failed_runs:
        return Status.PASSED
    if not targets:
        tell("No targets are set, so mypy took the `files` of its own config. See tool.cardlane.typecheck.targets.")
    return Status.FAILED


def _choose_targets(project: Project, named_paths: Sequence[str]) -> list[str]:
    if named_paths:
        return [os.path.relpath(path, project.root) for path in named_paths]
    for target in project.typecheck.targets:
        if not (project.root / target).exists():
            raise UsageError(
                f"{project.config_file}: tool.cardlane.typecheck.targets names {target!r}, which doesn't exist."
            )
    return list(project.typecheck.targets)


def _require_config_that_mypy_reads(project: Project) -> None:
    """Refuse a config file with a byte order mark. mypy would go on without its settings, and might pass."""
    has_mypy_settings = "mypy" in project.pyproject.get("tool", {})
    if has_mypy_settings and project.config_file.read_bytes().startswith(codecs.BOM_UTF8):
        raise UsageError(
            f"{project.config_file} begins with a byte order mark (BOM), so mypy can't read its settings.",
            "Save the file as UTF-8 without a BOM.",
        )


def _build_mypy_command(project: Project) -> list[str]:
    """Return the command for the project's version of mypy, which sees the project's packages."""
    mypy = wanted_requirement(project, "mypy")
    configured_python = find_configured_python(project, project.typecheck.tool, "typecheck")
    if configured_python is not None:
        python = ensure_python("mypy", [mypy])
        return [str(python), "-m", "mypy", f"--python-executable={configured_python}"]
    stubs = [line for line, _ in requirements_named(project, STUB_PACKAGE_PATTERN)]
    python = python_with_dependencies(project, "mypy", [mypy, *stubs])
    return [str(python), "-m", "mypy"]


def _list_runs(targets: Sequence[str], python_versions: Sequence[str]) -> list[list[str]]:
    """Return mypy's arguments for each combination of a target and a version."""
    # With no target or no version, there is still a run, in which mypy's own config decides.
    target_args = [[target] for target in targets] or [[]]
    version_args = [[f"--python-version={version}"] for version in python_versions] or [[]]
    runs = []
    for target in target_args:
        for version in version_args:
            runs.append(version + target)
    return runs
