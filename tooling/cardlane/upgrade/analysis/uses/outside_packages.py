"""Choose the parts of tests and scripts that name upstream. The rest seldom reaches it, and would double the time."""

import re

from cardlane.checks.files import folders_above
from cardlane.upgrade.analysis.model.world import World


def is_in_package(world: World, path: str) -> bool:
    """Tell whether a file is a module of a package, or stands at the project's root."""
    files = world.project.files.files
    return "/" not in path or any(f"{folder}/__init__.py" in files for folder in folders_above(path))


def may_name_upstream(world: World, path: str) -> bool:
    """Tell whether a file imports upstream or has one of its dotted names in a text. The file isn't parsed."""
    for name in world.source.import_names:
        if any(world.project.find_lines(path, name, rf"""(import|from|,) +{name}\b|["']{name}\.\w""")):
            return True
    return False


def list_lines_naming_upstream(world: World, path: str) -> list[int]:
    """Return the lines that have upstream's name, or a name that the file imports from upstream."""
    module = world.project.modules.get(path)
    if module is None:
        return []
    names = {name for name, dotted_name in module.imports.items() if world.imports.is_upstream(dotted_name)}
    names.update(world.source.import_names)
    pattern = re.compile("|".join(map(re.escape, names)))
    return [number for number, line in enumerate(module.lines, 1) if _has_word(pattern, line, names)]


def _has_word(pattern: re.Pattern[str], line: str, names: set[str]) -> bool:
    return bool(pattern.search(line)) and not names.isdisjoint(re.findall(r"\w+", line))
