"""Make what `init` writes into the noxfile pass the project's own lint.

The settings of isort, yapf and flake8 are read. ruff has too many that matter, so the project's ruff is run.
"""

import dataclasses
import difflib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from cardlane.adopt.init.formatter import choose_formatter
from cardlane.adopt.init.inventory import Inventory
from cardlane.adopt.init.licence_header import find_usual_header
from cardlane.config import Project
from cardlane.errors import CardlaneError, tell
from cardlane.findings import Finding
from cardlane.pythons.hook_config import read_hook_config
from cardlane.quality.formatters import has_ruff_settings
from cardlane.quality.ruff.client import UnusableFileError
from cardlane.quality.ruff.fixer import SafeFixer
from cardlane.quality.ruff.hooks import read_ruff_hooks
from cardlane.quality.tool_calls import find_hook_calls, find_script_calls
from cardlane.quality.tool_settings import find_settings
from cardlane.text import one_line

FLAKE8_LINE_LENGTH = 79
ISORT_PROFILES_WITH_TWO_LINES = ("attrs", "pycharm")
# So many Python files, spread over the project, are enough to tell its usual header.
HEADER_SAMPLE_SIZE = 300


@dataclass(frozen=True)
class NoxfileStyle:
    """What the project's tools, other than ruff, ask of a new file."""

    licence_header: str = ""
    has_line_before_docstring: bool = False
    required_imports: Sequence[str] = ()
    # The comment above the imports of other people's packages.
    import_heading: str = ""
    lines_after_imports: int = 1
    # None if no tool limits the length of a comment.
    line_length: int | None = None


def read_noxfile_style(inventory: Inventory) -> NoxfileStyle:
    """Read the style from the project's Python files, and from its settings for isort, yapf and flake8."""
    python_files = [path for path in inventory.paths if path.endswith(".py")]
    sample = python_files[:: len(python_files) // HEADER_SAMPLE_SIZE + 1]
    isort = _read_settings(inventory.project, "isort")
    yapf = _read_settings(inventory.project, "yapf")

    lines_after_imports = 1
    if isort.get("profile") in ISORT_PROFILES_WITH_TWO_LINES:
        lines_after_imports = 2
    return NoxfileStyle(
        licence_header=find_usual_header(inventory.files.text(path) for path in sample),
        has_line_before_docstring=str(yapf.get("blank_line_before_module_docstring")).lower() == "true",
        required_imports=_read_list(isort.get("add_imports", "")),
        import_heading=str(isort.get("import_heading_thirdparty", "")),
        lines_after_imports=_read_count(isort.get("lines_after_imports"), default=lines_after_imports),
        line_length=_read_flake8_line_length(inventory.project),
    )


def satisfy_ruff(project: Project, path: str, old_text: str, new_text: str) -> str:
    """Return the new text of a file, changed so that the project's ruff accepts the lines that `init` adds.

    A new file is fixed and formatted. The old lines of a file never change.
    """
    if not has_ruff_settings(project) and not read_ruff_hooks(project):
        return new_text
    settings = dataclasses.replace(project.lint, formatter=choose_formatter(project))
    try:
        fixer = SafeFixer(dataclasses.replace(project, lint=settings))
        if not old_text.strip():
            new_text = fixer.fix_and_format(path, new_text.encode()).decode().replace("\r\n", "\n")
        findings = fixer.check(path, new_text.encode())
    except (CardlaneError, UnusableFileError) as error:
        tell(f"Warning: ruff could not check the new {path}, so run your lint on that file.\n{error}")
        return new_text
    return _add_noqa_comments(old_text, new_text, findings)


def _add_noqa_comments(old_text: str, new_text: str, findings: Sequence[Finding]) -> str:
    """Silence the findings in the added lines of code. In an added comment, nothing can be silenced."""
    lines = new_text.split("\n")
    old_line_indexes: set[int] = set()
    for block in difflib.SequenceMatcher(a=old_text.split("\n"), b=lines, autojunk=False).get_matching_blocks():
        old_line_indexes.update(range(block.b, block.b + block.size))

    rules_by_index = defaultdict(set)
    for finding in findings:
        index = finding.line - 1
        if index in old_line_indexes:
            continue
        if lines[index].startswith("#"):
            tell(one_line(f"Warning: ruff reports {finding.rule} in {finding.path}:{finding.line}: {finding.message}"))
        else:
            rules_by_index[index].add(finding.rule)
    for index, rules in rules_by_index.items():
        lines[index] += f"  # noqa: {', '.join(sorted(rules))}"
    return "\n".join(lines)


def _read_flake8_line_length(project: Project) -> int | None:
    has_settings = find_settings(project, "flake8") is not None
    if not (has_settings or find_hook_calls(project, ["flake8"]) or find_script_calls(project, ["flake8"])):
        return None
    return _read_count(_read_settings(project, "flake8").get("max_line_length"), default=FLAKE8_LINE_LENGTH)


def _read_settings(project: Project, tool: str) -> Mapping[str, Any]:
    """Return a tool's settings, with the options among the `args` of its hook on top."""
    values: dict[str, Any] = {}
    settings = find_settings(project, tool)
    if settings is not None:
        values.update(settings.values)
    for hook in read_hook_config(project).hooks:
        if hook.id != tool:
            continue
        args = hook.words("args")
        for word, next_word in zip(args, [*args[1:], ""], strict=False):
            option, equals, value = word.partition("=")
            if not equals:
                value = next_word
            if option.startswith("--"):
                values[option.removeprefix("--").replace("-", "_")] = value
    return values


def _read_count(value: object, default: int) -> int:
    if str(value).isdecimal():
        return int(str(value))
    return default


def _read_list(value: object) -> list[str]:
    """Read a list of TOML, or one of an INI file, whose items have commas or line breaks between them."""
    if isinstance(value, list):
        return [str(item) for item in value]
    items = str(value).replace("\n", ",").split(",")
    return [item.strip() for item in items if item.strip()]
