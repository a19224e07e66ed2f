"""Put together all the edits that `init` makes. No file is written here."""

import codecs
import functools
import json
from collections.abc import Callable
from pathlib import Path

from cardlane.adopt.init import ci_data
from cardlane.adopt.init.config_tables import find_missing_tables
from cardlane.adopt.init.edits import Change, Edit, make_edit
from cardlane.adopt.init.hooks import add_hooks, find_missing_hooks
from cardlane.adopt.init.inventory import Inventory
from cardlane.adopt.init.nox_file import NOXFILE, has_sessions, make_noxfile
from cardlane.adopt.init.ruff_protection import add_protected_imports
from cardlane.adopt.init.source import find_source_url, is_local
from cardlane.adopt.init.toml_edit import add_to_table
from cardlane.config import Project
from cardlane.errors import UsageError, tell
from cardlane.git import find_inner_repository
from cardlane.lanes.durations import FILE_NAME as DURATIONS_FILE
from cardlane.pythons.hook_config import HOOKS_FILE
from cardlane.pythons.requirements import ruff_config


def plan_edits(project: Project, source: str | None) -> list[Edit]:
    """Return an edit for each file that lacks something. `source` is the value of `--source`."""
    inventory = Inventory(project)
    durations = ci_data.read_durations(inventory)
    # This may warn or fail, so it is called only if a file needs the requirement, and only once.
    get_requirement = functools.cache(functools.partial(_make_requirement, source))

    changes = _plan_config_changes(inventory, durations)
    noxfile = project.root / NOXFILE
    changes[noxfile] = [functools.partial(_add_missing_sessions, inventory, get_requirement)]

    hooks_file = project.root / HOOKS_FILE
    commands = find_missing_hooks(project)
    if commands:
        changes[hooks_file] = [lambda text: add_hooks(hooks_file, text, commands, get_requirement())]

    durations_file = project.root / DURATIONS_FILE
    if durations and not durations_file.exists():
        changes[durations_file] = [lambda _: json.dumps(durations, indent=4) + "\n"]

    edits = []
    for file, file_changes in changes.items():
        edit = make_edit(file, *file_changes)
        if edit:
            _require_own_file(project, file)
            edits.append(edit)
    _warn_about_byte_order_marks(project, edits)
    return edits


def _require_own_file(project: Project, file: Path) -> None:
    repository = find_inner_repository(project.root, file)
    if repository is not None:
        raise UsageError(
            f"init needs to change {file.name}, but that is a link into another repository, {repository}.",
            "Replace the link with a copy of the file.",
        )


def _plan_config_changes(inventory: Inventory, durations: dict[str, float]) -> dict[Path, list[Change]]:
    """Return the changes to pyproject.toml and to ruff's config, which may be the same file."""
    project = inventory.project
    changes: dict[Path, list[Change]] = {project.config_file: []}
    ruff = ruff_config(project)
    changes.setdefault(ruff.file, []).append(functools.partial(add_protected_imports, project, ruff))
    for path, values in find_missing_tables(inventory, durations).items():
        change = functools.partial(add_to_table, project.config_file, path=("tool", "cardlane", *path), values=values)
        changes[project.config_file].append(change)
    return changes


def _add_missing_sessions(inventory: Inventory, get_requirement: Callable[[], str], text: str) -> str:
    if has_sessions(text):
        return text
    return make_noxfile(inventory, text, get_requirement())


def _make_requirement(source: str | None) -> str:
    url = find_source_url(source)
    if is_local(url):
        tell(
            f"Warning: the noxfile and the hooks install cardlane from {url}, a local path that your teammates and CI "
            "don't have.\nBefore you commit, replace the path with a URL that they can reach. "
            "`init --source URL` writes such a URL."
        )
    return f"cardlane @ {url}"


def _warn_about_byte_order_marks(project: Project, edits: list[Edit]) -> None:
    tools_by_file = {project.root / NOXFILE: "nox", project.config_file: "pytest and mypy"}
    for edit in edits:
        tools = tools_by_file.get(edit.file)
        if tools and edit.after.startswith(codecs.BOM_UTF8):
            tell(f"Warning: {tools} can't read {edit.file} until you save the file without its byte order mark (BOM).")
