"""Run mypy once for each target and Python version.

One merged run would be another check: with `--follow-imports skip`, what mypy sees depends on the files it is given.
"""

import codecs
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from cardlane.config import Project
from cardlane.errors import Status, UsageError, tell
from cardlane.pythons.cached_env import ensure_environment, ensure_python
from cardlane.pythons.discovery import OLDEST_PYTHON
from cardlane.pythons.hook_config import Hook, read_hook_config
from cardlane.pythons.lock_files import match_any_spelling
from cardlane.pythons.pins import accepts_version, requirements_named, wanted_requirement
from cardlane.pythons.probe import ask_python
from cardlane.quality.arguments import MYPY_SYNTAX, MYPY_TARGET_OPTIONS, read_arguments
from cardlane.quality.mypy_config import list_mypy_plugins
from cardlane.quality.mypy_hooks import find_deciding_hooks, read_mypy_hook
from cardlane.quality.tool_process import build_tool_environment, run_tool
from cardlane.quality.tool_python import find_configured_python, python_with_dependencies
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


@dataclass(frozen=True)
class _Run:
    """One call of mypy. The label is what tells it from the others."""

    label: str
    command: Sequence[str]
    env: Mapping[str, str]


def typecheck(project: Project, named_paths: Sequence[str], mypy_options: Sequence[str]) -> Status:
    """Run mypy on the named paths, or else on the configured targets. One failed run fails the whole check."""
    _require_config_that_mypy_reads(project)
    hooks = find_deciding_hooks(project)
    if hooks:
        runs = [run for hook in hooks for run in _plan_runs_of_hook(project, hook, named_paths, mypy_options)]
    else:
        runs = _plan_configured_runs(project, named_paths, mypy_options)
    if not runs:
        print("typecheck: the project's hook for mypy takes none of these files")
        return Status.NOTHING_RAN

    failed_runs = []
    for run in runs:
        print(one_line(f"typecheck: {run.label}"), flush=True)
        # mypy's status 2 stands for a syntax error as well as for bad usage, so both count as findings.
        if run_tool(project, run.command, run.env) != 0:
            failed_runs.append(run.label)

    summary = f"typecheck: {len(runs) - len(failed_runs)} of {len(runs)} runs passed"
    for label in failed_runs:
        summary += f"; failed: {label}"
    print(one_line(summary))
    if not failed_runs:
        return Status.PASSED
    settings = project.typecheck
    if not (hooks or named_paths or settings.targets or names_targets([*settings.tool.args, *mypy_options])):
        tell("No targets are set, so mypy took the `files` of its own config. See tool.cardlane.typecheck.targets.")
    return Status.FAILED


def _plan_configured_runs(project: Project, named_paths: Sequence[str], mypy_options: Sequence[str]) -> list[_Run]:
    """Return a run for each combination of a target and a version."""
    configured_options = list(project.typecheck.tool.args)
    if named_paths or names_targets(mypy_options):
        # mypy refuses a mix of files and modules, and the user's targets replace the configured ones.
        configured_options = _drop_targets(configured_options)
        targets = [os.path.relpath(path, project.root) for path in named_paths]
    else:
        targets = _list_configured_targets(project)

    command, env = _prepare_mypy(project, hook_packages=None)
    runs = []
    # With no target, there is still a run, in which the options or mypy's own config decide.
    for target_args in [[target] for target in targets] or [[]]:
        for version_args in _list_version_args(project, mypy_options):
            args = [*version_args, *target_args]
            runs.append(_Run(" ".join(["mypy", *args]), [*command, *configured_options, *mypy_options, *args], env))
    return runs


def _plan_runs_of_hook(
    project: Project, hook: Hook, named_paths: Sequence[str], mypy_options: Sequence[str]
) -> list[_Run]:
    """Return a run for each version, with the hook's arguments and on all of its files at once."""
    call = read_mypy_hook(project, hook, named_paths)
    if names_targets(mypy_options):
        args = [*_drop_targets(call.args), *mypy_options]
    elif call.files is None:
        args = [*call.args, *mypy_options]
    elif call.files:
        args = [*call.args, *mypy_options, *call.files]
    else:
        return []
    command, env = _prepare_mypy(project, call.packages)
    runs = []
    for version_args in _list_version_args(project, mypy_options):
        label = " ".join(["mypy", *version_args, f"as in the hook {hook.settings.get('name', hook.id)!r}"])
        runs.append(_Run(label, [*command, *version_args, *args], env))
    return runs


def _list_version_args(project: Project, mypy_options: Sequence[str]) -> list[list[str]]:
    """Return the arguments for each configured Python version. A version that the user names replaces those."""
    if any(argument.option == VERSION_OPTION for argument in read_arguments(mypy_options, MYPY_SYNTAX)):
        return [[]]
    return [[f"{VERSION_OPTION}={version}"] for version in project.typecheck.python_versions] or [[]]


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


def _prepare_mypy(project: Project, hook_packages: Sequence[str] | None) -> tuple[list[str], dict[str, str]]:
    """Return the command and the variables for the project's version of mypy, which sees the project's packages.

    For a hook, it sees the `hook_packages` instead, unless the config names a Python.
    """
    env = build_tool_environment(project, project.typecheck.tool)
    python = find_configured_python(project, project.typecheck.tool, "typecheck")
    if python is None and hook_packages is not None:
        python = ensure_environment("mypy", [wanted_requirement(project, "mypy"), *hook_packages])
        return [str(python), "-m", "mypy"], env
    if python is None:
        extras = [requirement.line for requirement in requirements_named(project, STUB_PACKAGE_PATTERN)]
        extras += [*_list_plugin_packages(project), *_list_hook_packages(project)]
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


def _list_plugin_packages(project: Project) -> list[str]:
    """Return the declared packages that have the name of a plugin's top module, as pydantic has of `pydantic.mypy`."""
    lines = []
    for plugin in list_mypy_plugins(project):
        pattern = match_any_spelling(plugin.partition(".")[0])
        lines += [requirement.line for requirement in requirements_named(project, pattern)]
    return lines


def _list_hook_packages(project: Project) -> list[str]:
    """Return the packages that the project's hook for mypy installs, such as a plugin's."""
    lines = []
    for hook in read_hook_config(project).hooks:
        if hook.tool == "mypy" or hook.id == "mypy":
            lines += hook.words("additional_dependencies")
    return lines
