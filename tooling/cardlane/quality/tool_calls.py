"""Find the style tools that a project calls, in its hooks, Makefiles, scripts and CI.

This is a search in text, and runs nothing. It tells that a tool is called, and not on which files.
"""

import os
import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

from cardlane.config import Project
from cardlane.config.loading import MAX_FILE_BYTES
from cardlane.pythons.hook_config import HOOKS_FILE, Hook, folders_up_to_top, read_hook_config
from cardlane.quality.ruff.hook_calls import COMMAND_BY_HOOK_ID

RUFF_CHECK = "ruff check"
RUFF_FORMAT = "ruff format"
SCRIPT_FILES = (
    "*[Mm]akefile",
    "[Jj]ustfile",
    "Taskfile.y*ml",
    "noxfile.py",
    "tox.ini",
    "*.sh",
    "*/*format*.sh",
    "*/*lint*.sh",
    "*/*style*.sh",
    ".github/workflows/*.y*ml",
    ".gitlab-ci.yml",
    ".circleci/config.yml",
    "azure-pipelines.yml",
)

# The words that may stand before a program's name in a command, as in `- run: uv run --frozen python -m black .`.
_LAUNCHING_WORD = re.compile(
    r"""
    [-+!=\d].* | \w+=.* | \$.* | if | then | do | env | exec | time | xargs
    | commands | (?:run|script|cmd|command|uses):? | (?:session\.)?run
    | uvx? | tool | pipx | poetry | pdm | pipenv | pixi | hatch | rye | (?:ba)?sh | (?:.*/)?python[\d.]*
    """,
    re.VERBOSE,
)
_VARIABLE = re.compile(r"\$[({](\w+)[)}]")
_COMMENT = re.compile(r"(?:^|\s)#.*")
_WORD = re.compile(r"""[^\s"',()\[\]]+""")
# What follows a name in a requirement or a setting, as in `black >= 24`.
_NOT_AN_ARGUMENT = ("=", "<", ">", "~", "!", ":", "?")


class ToolCall(NamedTuple):
    tool: str
    # The name of the file that has the call.
    file: str


def find_hook_calls(project: Project, tools: Collection[str]) -> list[ToolCall]:
    """Return the calls of these tools among the project's pre-commit hooks."""
    calls = []
    for hook in read_hook_config(project).hooks:
        calls += [ToolCall(tool, HOOKS_FILE) for tool in _list_tools_of_hook(hook, tools)]
    return calls


def find_script_calls(project: Project, tools: Collection[str]) -> list[ToolCall]:
    """Return the calls of these tools in the Makefiles, scripts and CI of the project and of the folders above it."""
    programs = {tool.split()[0] for tool in tools}
    calls = []
    for folder in folders_up_to_top(project.root):
        for pattern in SCRIPT_FILES:
            for file in sorted(folder.glob(pattern)):
                if not file.is_file() or not os.access(file, os.R_OK) or file.stat().st_size > MAX_FILE_BYTES:
                    continue
                text = file.read_text(encoding="utf-8-sig", errors="replace")
                # Most files name no tool, and this test is much quicker than reading their commands.
                if any(program in text.lower() for program in programs):
                    name = os.path.relpath(file, project.root)
                    calls += [ToolCall(tool, name) for tool in _list_called_tools(text, tools)]
    return calls


def _list_tools_of_hook(hook: Hook, tools: Collection[str]) -> list[str]:
    if "entry" in hook.settings:
        # pre-commit adds the arguments and the files.
        command = " ".join([str(hook.settings["entry"]), *hook.words("args"), "FILES"])
        called = list(_list_called_tools(command, tools))
        if called:
            return called
    name = hook.id
    if name in COMMAND_BY_HOOK_ID:
        name = f"ruff {COMMAND_BY_HOOK_ID[name]}"
    # An id may have more parts, as `black-jupyter` and `nbqa-isort` do.
    return [tool for tool in tools if f"-{tool}-" in f"-{name}-"]


def _list_called_tools(script: str, tools: Collection[str]) -> Iterator[str]:
    for line in script.replace("\\\n", " ").splitlines():
        for command in re.split(r"[;&|]", _COMMENT.sub("", line)):
            tool = _find_called_tool(command, tools)
            if tool is not None:
                yield tool


def _find_called_tool(command: str, tools: Collection[str]) -> str | None:
    """Return the tool that a command starts, if it is one of these."""
    words = _WORD.findall(_VARIABLE.sub(r"$\1", command))
    for index, word in enumerate(words):
        program = _name_program(word)
        arguments = words[index + 1 :]
        if arguments and f"{program} {arguments[0]}" in tools:
            return f"{program} {arguments[0]}"
        if program in tools:
            has_arguments = bool(arguments) and not arguments[0].startswith(_NOT_AN_ARGUMENT)
            # A name alone is an item in a list of packages, unless it is an action or xargs adds the arguments.
            if has_arguments or "xargs" in words or "uses:" in words:
                return program
        if not _LAUNCHING_WORD.fullmatch(word.removeprefix("@")):
            return None
    return None


def _name_program(word: str) -> str:
    """Return the program in a word such as `@black`, `$BLACK`, `.venv/bin/black` or `psf/black@stable`."""
    if word.startswith("--"):
        return ""
    path = word.lstrip("@-$").partition("@")[0]
    return path.rpartition("/")[2].lower()
