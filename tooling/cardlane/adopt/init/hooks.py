"""Add cardlane's pre-commit hooks to the project's own."""

import contextlib
import json
import re
import string
import textwrap
from collections.abc import Sequence
from pathlib import Path

import yaml

from cardlane.adopt.init.edits import append_paragraph, read_template
from cardlane.config import Project
from cardlane.errors import UsageError, tell
from cardlane.pythons.hook_config import read_hook_config

_INDENT = "  "


def find_missing_hooks(project: Project) -> list[str]:
    """Return the commands that need a hook. There are none if the project has already chosen among our hooks."""
    config = read_hook_config(project)
    if any(hook.id.startswith("cardlane-") for hook in config.hooks):
        return []
    if config.top != project.root:
        tell(f"Warning: no hooks are added, because pre-commit runs hooks in {config.top}, above this project.")
        return []
    if any(re.search(r"\bruff\b", f"{hook.id} {hook.settings.get('entry')}") for hook in config.hooks):
        # `format` and `lint` would run ruff a second time.
        return ["check"]
    return ["format", "lint", "check"]


def add_hooks(file: Path, text: str, commands: Sequence[str], requirement: str) -> str:
    """Return a pre-commit config with a hook for each command.

    They are local hooks, because a wheel is no repository. They come first, because the last hook of a list is often
    meant to be last.
    """
    template = "".join(read_template(f"hook_{command}.yaml") for command in commands)
    hooks = string.Template(template).safe_substitute(requirement=json.dumps(requirement))
    item = "- repo: local\n  hooks:\n" + textwrap.indent(hooks, _INDENT * 2)

    config = yaml.load(text, yaml.BaseLoader) or {}
    expected = {**config, "repos": [*yaml.load(item, yaml.BaseLoader), *(config.get("repos") or ())]}
    edited = _insert_first_repo(text, item)
    with contextlib.suppress(yaml.YAMLError):
        if yaml.load(edited, yaml.BaseLoader) == expected:
            return edited
    raise UsageError(
        f"The hooks can't be added to {file} without changing its other settings.",
        "Write `repos` as a list of `- ` items.",
    )


def _insert_first_repo(text: str, item: str) -> str:
    """Insert an item at the start of `repos`, in the style of that list."""
    found = _find_repos(text)
    if found is None:
        return append_paragraph(text, "repos:\n" + textwrap.indent(item, _INDENT))

    key, repos = found
    start = repos.start_mark.index
    if not repos.value:
        # Remove the `[]` of an empty list.
        text = text[:start].rstrip(" ") + text[repos.end_mark.index :]
        indent = " " * key.start_mark.column + _INDENT
    elif getattr(repos, "flow_style", False):
        flow_item = json.dumps(yaml.safe_load(item)[0])
        return f"{text[: start + 1]}{flow_item}, {text[start + 1 :]}"
    else:
        indent = " " * repos.start_mark.column

    lines = append_paragraph(text, "", empty_lines=0).split("\n")
    lines.insert(key.start_mark.line + 1, textwrap.indent(item, indent).rstrip("\n"))
    return "\n".join(lines)


def _find_repos(text: str) -> tuple[yaml.Node, yaml.Node] | None:
    """Return the nodes of the key `repos` and of its value. Nodes know their positions in the text."""
    document = yaml.compose(text, yaml.BaseLoader)
    if isinstance(document, yaml.MappingNode):
        for key, value in document.value:
            if key.value == "repos":
                return key, value
    return None
