"""Add cardlane's pre-commit hooks to the project's own."""

import contextlib
import json
import re
import string
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import yaml

from cardlane.adopt.init.edits import append_paragraph, read_template
from cardlane.adopt.init.formatter import runs_ruff
from cardlane.config import Project
from cardlane.errors import UsageError, tell
from cardlane.pythons.hook_config import read_hook_config

_INDENT = "  "
_MOST_INDENT = 8
_YAML_LINT_HOOK = re.compile(r"\bid: *['\"]?(?:yamllint|yamlfmt|yamlfix|prettier|pretty-format-yaml)\b")


@dataclass(frozen=True)
class _Layout:
    """How a YAML file indents its lists."""

    # The columns from an item's dash to its text.
    dash_width: int = 2
    # The columns from a key to the dashes of its list.
    list_indent: int = 2

    def make_list_item(self, text: str) -> str:
        return "-" + textwrap.indent(text, " " * self.dash_width)[1:]

    def nest(self, items: str) -> str:
        """Indent the items of a list that is the value of a key."""
        return textwrap.indent(items, " " * self.list_indent)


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
    if not runs_ruff(project):
        # Their hooks would pass, and would have done nothing.
        return ["check"]
    return ["format", "lint", "check"]


def add_hooks(file: Path, text: str, commands: Sequence[str], requirement: str) -> str:
    """Return a pre-commit config with a hook for each command.

    They are local hooks, because a wheel is no repository. They come first, because the last hook of a list is often
    meant to be last.
    """
    item = _make_item(commands, requirement, _read_layout(text), has_yaml_lint=_has_yaml_lint(file, text))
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


def _make_item(commands: Sequence[str], requirement: str, layout: _Layout, *, has_yaml_lint: bool) -> str:
    """Return the item for `repos`."""
    dependencies = f" [{json.dumps(requirement)}]"
    if has_yaml_lint:
        # These tools refuse or break a long line, unless it is a list's item of one word.
        word = json.dumps(requirement.replace(" @ ", "@"))
        dependencies = "\n" + layout.nest(layout.make_list_item(word))
    hooks = ""
    for command in commands:
        template = string.Template(read_template(f"hook_{command}.txt"))
        hooks += layout.make_list_item(template.substitute(dependencies=dependencies))
    return layout.make_list_item(f"repo: local\nhooks:\n{layout.nest(hooks)}")


def _has_yaml_lint(file: Path, text: str) -> bool:
    return _YAML_LINT_HOOK.search(text) is not None or any(file.parent.glob(".yamllint*"))


def _read_layout(text: str) -> _Layout:
    """Return the layout of the first repository that has its hooks in a list of `- ` items."""
    found = _find_key(yaml.compose(text, yaml.BaseLoader), "repos")
    if found is None or not _is_block_list(found[1]):
        return _Layout()
    _, repos = found
    for repository in repos.value:
        found = _find_key(repository, "hooks")
        if found is None or not _is_block_list(found[1]):
            continue
        key, hooks = found
        layout = _Layout(
            dash_width=key.start_mark.column - repos.start_mark.column,
            list_indent=hooks.start_mark.column - key.start_mark.column,
        )
        # An alias has the position of its anchor, which may be anywhere.
        if layout.dash_width >= len("- ") and 0 <= layout.list_indent <= _MOST_INDENT:
            return layout
    return _Layout()


def _is_block_list(node: yaml.Node) -> bool:
    return isinstance(node, yaml.SequenceNode) and not node.flow_style


def _insert_first_repo(text: str, item: str) -> str:
    """Insert an item at the start of `repos`, in the style of that list."""
    found = _find_key(yaml.compose(text, yaml.BaseLoader), "repos")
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


def _find_key(mapping: yaml.Node | None, name: str) -> tuple[yaml.Node, yaml.Node] | None:
    """Return the nodes of a key and of its value. Nodes know their positions in the text."""
    if isinstance(mapping, yaml.MappingNode):
        for key, value in mapping.value:
            if key.value == name:
                return key, value
    return None
