"""Decide which work is ruff's, in a project that also has other tools for its style."""

from collections.abc import Sequence

from cardlane.config import Project
from cardlane.pythons.hook_config import read_hook_config
from cardlane.pythons.requirements import find_nearest_ruff_config
from cardlane.quality.formatters import OTHER, has_ruff_settings, leaves_formatting_alone
from cardlane.quality.ruff.hooks import COMMANDS, RuffHook, has_own_hook
from cardlane.quality.tool_calls import RUFF_CHECK, find_hook_calls, find_script_calls
from cardlane.quality.tool_settings import find_settings

IMPORT_SORTERS = ("isort", "usort", "reorder-python-imports")
OTHER_LINTERS = ("flake8", "autoflake", "pyflakes", "pycodestyle", "pylint", *IMPORT_SORTERS)
OUR_RUFF_HOOKS = ("cardlane-format", "cardlane-lint")
# Each of these selects ruff's rule for the order of imports.
SORTING_SELECTORS = ("ALL", "I", "I0", "I00", "I001")


def choose_commands(project: Project, hooks: Sequence[RuffHook]) -> list[str]:
    """Return the commands of ruff that `lint` and `format` run.

    Beside another formatter, those are only the commands that the project itself has set up.
    """
    if not leaves_formatting_alone(project):
        return list(COMMANDS)
    commands = []
    if has_ruff_check(project, hooks):
        commands.append("check")
    if has_own_hook(hooks, "format"):
        commands.append("format")
    return commands


def has_ruff_check(project: Project, hooks: Sequence[RuffHook]) -> bool:
    """Tell whether the project itself lints with ruff."""
    if has_own_hook(hooks, "check"):
        return True
    return has_ruff_settings(project) and not _has_unused_ruff_settings(project)


def _has_unused_ruff_settings(project: Project) -> bool:
    """Tell whether other tools do the work of `ruff check`, and nothing calls ruff."""
    if not find_hook_calls(project, OTHER_LINTERS) and not find_script_calls(project, OTHER_LINTERS):
        return False
    if any(hook.id in OUR_RUFF_HOOKS for hook in read_hook_config(project).hooks):
        return False
    return not find_hook_calls(project, [RUFF_CHECK]) and not find_script_calls(project, [RUFF_CHECK])


def describe_work_left_out(project: Project, commands: Sequence[str]) -> list[str]:
    """Say, for the summary of `lint` or `format`, what isn't done because the project has another formatter."""
    if not leaves_formatting_alone(project):
        return []
    formatter = project.lint.formatter
    if formatter == OTHER:
        formatter = "the project's own tools"
    if "format" in commands:
        descriptions = [f"files without a hook for ruff format are left to {formatter}"]
    else:
        descriptions = [f"formatting is left to {formatter}"]
    if "check" not in commands:
        descriptions.append("did not run ruff check (the project doesn't use it)")
    return descriptions


def leaves_sorting_alone(project: Project, hooks: Sequence[RuffHook]) -> bool:
    """Tell whether another tool sorts the imports, and ruff would sort them too only because that is its default."""
    if has_own_hook(hooks, "check") or _selects_sorting(project):
        return False
    return find_settings(project, "isort") is not None or bool(find_hook_calls(project, IMPORT_SORTERS))


def _selects_sorting(project: Project) -> bool:
    """Tell whether ruff's config asks for sorted imports. One that extends another config may do so."""
    config = find_nearest_ruff_config(project)
    if config is None:
        return False
    if "extend" in config.values:
        return True
    for table in (config.values, config.values.get("lint")):
        for key in ("select", "extend-select"):
            if not isinstance(table, dict) or not isinstance(table.get(key), list):
                continue
            if any(selector in SORTING_SELECTORS for selector in table[key]):
                return True
    return False
