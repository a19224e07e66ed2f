"""Find out whether a project formats its code with another tool than ruff, and say so."""

from typing import NamedTuple

from cardlane.config import Project
from cardlane.pythons.requirements import find_nearest_ruff_config
from cardlane.quality.tool_calls import RUFF_FORMAT, find_hook_calls, find_script_calls
from cardlane.quality.tool_settings import find_settings

RUFF = "ruff"
OTHER = "other"
OTHER_FORMATTERS = ("black", "yapf", "autopep8", "blue", "darker", "pyink", "ufmt")


class OtherFormatter(NamedTuple):
    """A formatter that a project uses in place of ruff's, or beside it."""

    tool: str
    # The name of the file that calls it, or has its settings.
    file: str

    @property
    def setting(self) -> str:
        """The value for `tool.cardlane.lint.formatter`."""
        if self.tool in ("black", "yapf"):
            return self.tool
        return OTHER


def find_other_formatter(project: Project) -> OtherFormatter | None:
    """Return the formatter that the project calls or, if it calls none, the one for which it has settings."""
    calls = find_hook_calls(project, OTHER_FORMATTERS) or find_script_calls(project, OTHER_FORMATTERS)
    if calls:
        return OtherFormatter(calls[0].tool, calls[0].file)
    with_settings = _find_formatter_with_settings(project)
    # Settings often stay behind when a project has moved to ruff.
    if with_settings is None or calls_ruff_format(project):
        return None
    return with_settings


def calls_ruff_format(project: Project) -> bool:
    """Tell whether a hook, a Makefile, a script or CI calls `ruff format`."""
    return bool(find_hook_calls(project, [RUFF_FORMAT]) or find_script_calls(project, [RUFF_FORMAT]))


def leaves_formatting_alone(project: Project) -> bool:
    """Tell whether the config says that ruff isn't the project's formatter."""
    return project.lint.formatter not in (None, RUFF)


def has_ruff_settings(project: Project) -> bool:
    """Tell whether the project has set up ruff. The one key that `init` writes doesn't count."""
    config = find_nearest_ruff_config(project)
    if config is None:
        return False
    if not config.table_path:
        # Even an empty ruff.toml was made for ruff.
        return True
    table = config.values
    for key in ("lint", "pyflakes", "allowed-unused-imports"):
        if not isinstance(table, dict) or table.keys() - {key}:
            return True
        table = table.get(key, {})
    return False


def _find_formatter_with_settings(project: Project) -> OtherFormatter | None:
    for tool in OTHER_FORMATTERS:
        settings = find_settings(project, tool)
        if settings is not None:
            return OtherFormatter(tool, settings.file)
    return None
