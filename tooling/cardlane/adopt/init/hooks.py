"""cardlane's pre-commit hooks, added to the project's own."""

import json
import re
import string
import textwrap
from collections.abc import Sequence
from pathlib import Path

import yaml

from cardlane.adopt.init.edits import template, with_paragraph
from cardlane.config import Project
from cardlane.errors import UsageError, tell
from cardlane.pythons.requirements import hook_repositories


def missing_hooks(project: Project) -> list[str]:
    """None where the project has chosen among ours already. Ours that run ruff would be second to its own."""
    hooks = [hook for repo in hook_repositories(project) for hook in repo["hooks"]]
    if any(str(hook.get("id")).startswith("cardlane-") for hook in hooks):
        return []
    top = next((folder for folder in (project.root, *project.root.parents) if (folder / ".git").exists()), project.root)
    if top != project.root:
        tell(f"Warning: no hooks are added, because pre-commit runs them in {top}, above this project.")
        return []
    has_ruff = any(re.search(r"\bruff\b", f"{hook.get('id')} {hook.get('entry')}") for hook in hooks)
    return ["check"] if has_ruff else ["format", "lint", "check"]


def with_hooks(file: Path, text: str, commands: Sequence[str], requirement: str) -> str:
    """As local hooks, since a wheel is no repository. They come first: what is last in a list is often meant to be."""
    hooks = "".join(template(f"hook_{command}.yaml") for command in commands)
    hooks = string.Template(hooks).safe_substitute(requirement=json.dumps(requirement))
    entry = "- repo: local\n  hooks:\n" + textwrap.indent(hooks, "    ")
    before = yaml.load(text, yaml.BaseLoader) or {}
    expected = {**before, "repos": [*yaml.load(entry, yaml.BaseLoader), *(before.get("repos") or ())]}
    edited = _inserted(text, entry)
    try:
        if yaml.load(edited, yaml.BaseLoader) == expected:
            return edited
    except yaml.YAMLError:
        pass
    raise UsageError(
        f"The hooks can't be added to {file} without changing what it says.", "Write `repos` as a list of `- ` items."
    )


def _inserted(text: str, entry: str) -> str:
    document = yaml.compose(text, yaml.BaseLoader)
    pairs = document.value if isinstance(document, yaml.MappingNode) else ()
    key, repos = next(((key, value) for key, value in pairs if key.value == "repos"), (None, None))
    if key is None or repos is None:
        return with_paragraph(text, "repos:\n" + textwrap.indent(entry, "  "))
    start, end = repos.start_mark.index, repos.end_mark.index
    if repos.value and getattr(repos, "flow_style", False):
        return f"{text[: start + 1]}{json.dumps(yaml.safe_load(entry)[0])}, {text[start + 1 :]}"
    if not repos.value:
        text = text[:start].rstrip(" ") + text[end:]
    indent = repos.start_mark.column if repos.value else key.start_mark.column + 2
    lines = with_paragraph(text, "", gap=0).split("\n")
    lines.insert(key.start_mark.line + 1, textwrap.indent(entry, " " * indent).rstrip("\n"))
    return "\n".join(lines)
