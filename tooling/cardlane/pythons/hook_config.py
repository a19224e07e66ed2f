"""Read a project's `.pre-commit-config.yaml`. Every scalar is a string, so `rev: 1.10` keeps its zero."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from cardlane.config import Project, read_text
from cardlane.errors import UsageError

HOOKS_FILE = ".pre-commit-config.yaml"
TOOL_BY_HOOK_REPOSITORY = {"ruff-pre-commit": "ruff", "mirrors-mypy": "mypy"}
MERGE_KEY = "<<"
DEFAULT_STAGE = "pre-commit"
# pre-commit knows only the old names before 3.2, and still accepts them.
OLD_STAGE_NAMES = {"pre-commit": "commit", "pre-push": "push", "pre-merge-commit": "merge-commit"}

# `pre-commit autoupdate --freeze` pins a commit, and leaves the version in a comment.
_FROZEN_REVISION = r"(\brev:[ \t]*)\S+[ \t]+#[ \t]*frozen:[ \t]*(\S+)"
# People and update bots who pin a commit write the tag alone.
_COMMIT_WITH_TAG = r"""(\brev:[ \t]*)['"]?[0-9a-f]{40}['"]?[ \t]+#[ \t]*(v?[0-9][0-9.]*[0-9])"""
_VERSION_TAG = r"v?(?P<version>[0-9]+(?:\.[0-9]+)+)"


@dataclass(frozen=True)
class Hook:
    """One entry of a repository's `hooks`, without the defaults from that repository's manifest."""

    settings: Mapping[str, Any]
    # The tool that its repository is known to provide, and the version that `rev` names.
    tool: str | None
    version: str | None

    @property
    def id(self) -> str:
        return str(self.settings.get("id"))

    def words(self, key: str) -> list[str]:
        """Return a list of strings, such as `args`."""
        value = self.settings.get(key)
        if not isinstance(value, list):
            return []
        return [word for word in value if isinstance(word, str)]


@dataclass(frozen=True)
class HookConfig:
    file: Path
    # The top folder of the repository. pre-commit runs hooks there, and counts paths from there.
    top: Path
    # The top-level keys, such as `exclude`.
    settings: Mapping[str, Any] = field(default_factory=dict)
    hooks: tuple[Hook, ...] = ()
    # The versions of the known tools, as pairs. A repository without hooks counts too.
    versions: tuple[tuple[str, str], ...] = ()

    def prefer_running(self, hooks: Sequence[Hook], stages: Sequence[str]) -> list[Hook]:
        """Return those of a tool's hooks that run in the stages. If none does, return them all."""
        names = spell_stages(stages)
        running = []
        for hook in hooks:
            own_stages = hook.words("stages") or self.settings.get("default_stages") or names
            if any(name in own_stages for name in names):
                running.append(hook)
        return running or list(hooks)


def spell_stages(stages: Sequence[str]) -> set[str]:
    """Return the new and the old names of some stages. No stage at all stands for the default one."""
    stages = stages or [DEFAULT_STAGE]
    return {*stages, *(OLD_STAGE_NAMES.get(stage, stage) for stage in stages)}


def folders_up_to_top(root: Path) -> list[Path]:
    """Return the root and the folders above it, up to the repository's top. Outside a repository, only the root."""
    folders = []
    for folder in (root, *root.parents):
        folders.append(folder)
        if (folder / ".git").exists():
            return folders
    return [root]


def read_hook_config(project: Project) -> HookConfig:
    """Read the config in the root, or else the nearest one above it. Without any, there are no hooks."""
    folders = folders_up_to_top(project.root)
    for folder in folders:
        file = folder / HOOKS_FILE
        if not file.is_file():
            continue
        try:
            return _parse(file, folders[-1])
        except (yaml.YAMLError, AttributeError, TypeError, ValueError, RecursionError) as error:
            raise UsageError(f"{file} is not a pre-commit config: {error}") from None
    return HookConfig(project.root / HOOKS_FILE, folders[-1])


def _parse(file: Path, top: Path) -> HookConfig:
    text = read_text(file)
    for pattern in (_FROZEN_REVISION, _COMMIT_WITH_TAG):
        text = re.sub(pattern, r"\1\2", text)
    # An alias stays one object, so nothing expands.
    loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
    document = _merged(yaml.load(text, loader) or {})

    hooks = []
    versions = []
    for entry in document.get("repos", ()):
        repository = _merged(entry)
        url = str(repository.get("repo")).rstrip("/").removesuffix(".git")
        tool = TOOL_BY_HOOK_REPOSITORY.get(url.rpartition("/")[2])
        version = None
        if tag := re.fullmatch(_VERSION_TAG, str(repository.get("rev"))):
            version = tag["version"]
        if tool and version:
            versions.append((tool, version))
        hooks += [Hook(_merged(hook), tool, version) for hook in repository.get("hooks", ())]
    return HookConfig(file, top, document, tuple(hooks), tuple(versions))


def _merged(mapping: Mapping[str, Any], done: dict[int, dict[str, Any]] | None = None) -> dict[str, Any]:
    """Apply YAML's `<<` key, which the loader of strings leaves as it is. `done` keeps repeated aliases cheap."""
    if done is None:
        done = {}
    if id(mapping) not in done:
        bases = mapping.get(MERGE_KEY, [])
        if not isinstance(bases, list):
            bases = [bases]
        result: dict[str, Any] = {}
        for base in reversed(bases):
            result.update(_merged(base, done))
        done[id(mapping)] = {**result, **mapping}
    return done[id(mapping)]
