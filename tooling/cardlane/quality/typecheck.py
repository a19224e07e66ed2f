"""Run mypy once for each target and Python version.

One merged run would be another check: with `--follow-imports skip`, what mypy sees depends on the files it is given.
"""

import codecs
import os
from collections.abc import Sequence

from cardlane.config import Project
from cardlane.errors import Status, UsageError, tell
from cardlane.pythons.cached_env import ensure_environment, ensure_python
from cardlane.pythons.discovery import OLDEST_PYTHON
from cardlane.pythons.hook_config import read_hook_config
from cardlane.pythons.pins import accepts_version, requirements_named, wanted_requirement
from cardlane.pythons.probe import ask_python
from cardlane.quality.arguments import MYPY_SYNTAX, MYPY_TARGET_OPTIONS, read_arguments
from cardlane.quality.tool_python import (
    build_tool_environment,
    find_configured_python,
    python_with_dependencies,
    run_tool,
)
from cardlane.text import one_line

VERSION_OPTION = "--python-version"
STUB_PACKAGE_PATTERN = r"types-[\w.-]+|[\w.-]+-stubs"

_DESCRIBE_PYTHON = """\
import importlib.metadata, sys
try:
    mypy = importlib.metadata.version("mypy")
except importlib.metadata.PackageNotFoundError:
    mypy = None
answer = [sys.version_info[:2], mypy]
"""


def typecheck(project: Project, named_paths: Sequence[str], mypy_options: Sequence[str]) -> Status:
    """Run mypy on the named paths, or else on the configured targets. One failed run fails the whole check."""
    settings = project.typecheck
    configured_options = list(settings.tool.args)
    if named_paths or names_targets(mypy_options):
        # mypy refuses a mix of files and modules, and the user's targets replace the configured ones.
        configured_options = _drop_targets(configured_options)
        targets = [os.path.relpath(path, project.root) for path in named_paths]
    else:
        targets = _list_configured_targets(project)
    versions = settings.python_versions
    if any(argument.option == VERSION_OPTION for argument in read_arguments(mypy_options, MYPY_SYNTAX)):
        versions = ()
    _require_config_that_mypy_reads(project)
    command, env = _prepare_mypy(project)
    command += [*configured_options, *mypy_options]

    runs = _list_runs(targets, versions)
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
    if not targets and not names_targets([*configured_options, *mypy_options]):
        tell("No targets are set, so mypy took the `files` of its own config. See tool.cardlane.typecheck.targets.")
    return Status.FAILED


def names_targets(mypy_options: Sequence[str]) -> bool:
    """Tell whether the options say what to check, as `-p package` does."""
    return any(argument.option in MYPY_TARGET_OPTIONS for argument in read_arguments(mypy_options, MYPY_SYNTAX))


def _drop_targets(mypy_options: Sequence[str]) -> list[str]:
    arguments = read_arguments(mypy_options, MYPY_SYNTAX)
    return [word for argument in arguments if argument.option not in MYPY_TARGET_OPTIONS for word in argument.words]


def _list_configured_targets(project: Project) -> list[str]:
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


def _prepare_mypy(project: Project) -> tuple[list[str], dict[str, str]]:
    """Return the command and the variables for the project's version of mypy, which sees the project's packages."""
    env = build_tool_environment(project, project.typecheck.tool)
    python = find_configured_python(project, project.typecheck.tool, "typecheck")
    if python is None:
        extras = [requirement.line for requirement in requirements_named(project, STUB_PACKAGE_PATTERN)]
        extras += _list_hook_packages(project)
        python = python_with_dependencies(project, "mypy", [wanted_requirement(project, "mypy")], extras)
        return [str(python), "-m", "mypy"], env

    # mypy imports its plugins, so it must run on the Python that has them.
    version, own_mypy = ask_python(python, _DESCRIBE_PYTHON, env=env)
    if own_mypy and accepts_version(project, "mypy", own_mypy):
        return [str(python), "-m", "mypy"], env
    requirement = wanted_requirement(project, "mypy")
    if tuple(version) < OLDEST_PYTHON:
        return [str(ensure_python("mypy", [requirement])), "-m", "mypy", f"--python-executable={python}"], env
    lender = ensure_environment("mypy", [requirement], base=python)
    site_packages = ask_python(lender, "import sysconfig; answer = sysconfig.get_path('purelib')", isolated=True)
    env["PYTHONPATH"] = os.pathsep.join(filter(None, [env.get("PYTHONPATH"), site_packages]))
    return [str(python), "-m", "mypy"], env


def _list_hook_packages(project: Project) -> list[str]:
    """Return the packages that the project's hook for mypy installs, such as a plugin's."""
    lines = []
    for hook in read_hook_config(project).hooks:
        if hook.tool == "mypy" or hook.id == "mypy":
            lines += hook.words("additional_dependencies")
    return lines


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
