"""Choose the value of `tool.cardlane.lint.formatter` for a project that doesn't format with ruff."""

from cardlane.config import Project
from cardlane.errors import tell
from cardlane.pythons.hook_config import read_hook_config
from cardlane.pythons.requirements import ruff_config
from cardlane.quality.formatters import RUFF, OtherFormatter, calls_ruff_format, find_other_formatter
from cardlane.quality.ruff.hooks import read_ruff_hooks
from cardlane.quality.ruff.scope import IMPORT_SORTERS, OUR_RUFF_HOOKS, has_ruff_check
from cardlane.quality.tool_calls import RUFF_CHECK, find_hook_calls, find_script_calls
from cardlane.text import one_line

# A project that calls one of these, and no formatter, has chosen its style without ruff's formatter.
STYLE_CHECKERS = ("flake8", "pycodestyle", "pylint", "double-quote-string-fixer", RUFF_CHECK, *IMPORT_SORTERS)


def choose_formatter(project: Project) -> str:
    """Return the project's setting for the formatter, or else the one that fits the project."""
    if project.lint.formatter is not None:
        return project.lint.formatter
    formatter = _find_style_tool(project)
    if formatter is None:
        return RUFF
    return formatter.setting


def runs_ruff(project: Project) -> bool:
    """Tell whether `lint` and `format` will run ruff at all, once `init` has set up the project."""
    hooks = read_ruff_hooks(project)
    return choose_formatter(project) == RUFF or bool(hooks) or has_ruff_check(project, hooks)


def make_formatter_setting(project: Project) -> dict[str, str]:
    """Return the key for the `lint` table if the project needs and lacks it, and tell the user what it means."""
    if project.lint.formatter is not None:
        return {}
    formatter = _find_style_tool(project)
    if formatter is None:
        return {}
    reason = f"This project formats with {formatter.tool} ({formatter.file})"
    if formatter.tool in STYLE_CHECKERS:
        reason = f"This project calls {formatter.tool} ({formatter.file}) and no formatter"
    tell(
        f"{one_line(reason)}.\n"
        f'So init sets formatter = "{formatter.setting}": `format`, `lint` and the hooks leave formatting alone.\n'
        'To move to ruff, put the files on ruff\'s exclude list, set formatter = "ruff", and convert them with '
        "`cardlane batch apply`. `cardlane batch plan` prints these steps for this project."
    )
    return {"formatter": formatter.setting}


def _find_style_tool(project: Project) -> OtherFormatter | None:
    """Return the project's other formatter. In a project with no formatter at all, return what checks its style."""
    formatter = find_other_formatter(project)
    if formatter is not None:
        return formatter
    calls = find_hook_calls(project, STYLE_CHECKERS) or find_script_calls(project, STYLE_CHECKERS)
    if not calls or _has_chosen_ruff_format(project):
        return None
    return OtherFormatter(calls[0].tool, calls[0].file)


def _has_chosen_ruff_format(project: Project) -> bool:
    if "format" in ruff_config(project).values or calls_ruff_format(project):
        return True
    return any(hook.id in OUR_RUFF_HOOKS for hook in read_hook_config(project).hooks)
