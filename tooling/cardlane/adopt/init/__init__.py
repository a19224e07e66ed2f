"""Work out what a project lacks, as edits. Each part is added only where it is missing, so a second run adds none."""

import codecs
import functools
import json
from collections.abc import Callable
from pathlib import Path

from cardlane.adopt.init import ci_data
from cardlane.adopt.init.config_tables import missing_tables
from cardlane.adopt.init.edits import Edit, applied, edit_text
from cardlane.adopt.init.hooks import missing_hooks, with_hooks
from cardlane.adopt.init.inventory import Inventory
from cardlane.adopt.init.nox_file import NOXFILE, has_sessions, with_sessions
from cardlane.adopt.init.ruff_protection import with_protection
from cardlane.adopt.init.source import is_local, source_url
from cardlane.adopt.init.toml_edit import with_table
from cardlane.config import Project
from cardlane.errors import tell
from cardlane.lanes.durations import FILE_NAME as DURATIONS_FILE
from cardlane.pythons.requirements import HOOKS_FILE, ruff_config

__all__ = ["applied", "planned_edits"]


def planned_edits(project: Project, source: str | None) -> list[Edit]:
    inventory = Inventory(project)
    durations = ci_data.durations(inventory)
    requirement = functools.cache(lambda: _requirement(source))
    changes: dict[Path, list[Callable[[str], str]]] = {project.config_file: []}
    ruff = ruff_config(project)
    changes.setdefault(ruff.file, []).append(functools.partial(with_protection, project, ruff))
    for path, values in missing_tables(inventory, durations).items():
        add = functools.partial(with_table, project.config_file, path=("tool", "cardlane", *path), values=values)
        changes[project.config_file].append(add)
    noxfile, hooks_file = project.root / NOXFILE, project.root / HOOKS_FILE
    changes[noxfile] = [lambda text: text if has_sessions(text) else with_sessions(noxfile, text, requirement())]
    if commands := missing_hooks(project):
        changes[hooks_file] = [lambda text: with_hooks(hooks_file, text, commands, requirement())]
    if durations and not (project.root / DURATIONS_FILE).exists():
        changes[project.root / DURATIONS_FILE] = [lambda _: json.dumps(durations, indent=4) + "\n"]
    edits = [edit for file, steps in changes.items() for edit in edit_text(file, *steps)]
    refusers = {noxfile: "nox", project.config_file: "pytest and mypy"}
    for file in (edit.file for edit in edits if edit.file in refusers and edit.after.startswith(codecs.BOM_UTF8)):
        tell(f"Warning: {refusers[file]} can't read {file} until you save it without its byte order mark (BOM).")
    return edits


def _requirement(source: str | None) -> str:
    if is_local(url := source_url(source)):
        tell(
            f"Warning: the noxfile and the hooks install cardlane from {url}, a local path that your teammates and CI "
            "lack.\nBefore you commit, put a URL that they can reach in its place. `init --source URL` writes one."
        )
    return f"cardlane @ {url}"
