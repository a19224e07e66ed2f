"""Walk the project's code, and list what it does with upstream.

    walker.py            follows the statements of a file, and skips what this version doesn't run
    expressions.py       the same inside one expression
    narrowing.py         what `isinstance` says about a name
    recorder.py          notes the uses in one expression, import or assignment
    keywords.py          the keys of a dict that a call is given with `**`
    liveness.py          the modules and the functions that only guarded code needs
    outside_packages.py  the parts of tests and scripts that are worth a walk
    model.py             the kinds of use

Nothing is judged here, because a patch in any file can change what a use means.
"""

from collections import defaultdict
from collections.abc import Collection

from cardlane.checks.values import Location
from cardlane.upgrade.analysis.model.trees import Place
from cardlane.upgrade.analysis.model.world import World
from cardlane.upgrade.analysis.uses.liveness import drop_dead_uses
from cardlane.upgrade.analysis.uses.model import Uses
from cardlane.upgrade.analysis.uses.outside_packages import is_in_package, list_lines_naming_upstream, may_name_upstream
from cardlane.upgrade.analysis.uses.walker import Walker


def collect_uses(world: World, test_files: set[str]) -> Uses:
    """Return the uses in the code that runs with this version."""
    uses = Uses(test_files)
    for path in world.project.paths:
        if path in test_files:
            if may_name_upstream(world, path):
                _walk_file(world, uses, path, list_lines_naming_upstream(world, path))
        elif is_in_package(world, path) or may_name_upstream(world, path):
            _walk_file(world, uses, path, None)
    drop_dead_uses(uses)
    return uses


def collect_uses_near(world: World, places: Collection[Place], known: Uses) -> Uses:
    """Return the uses in the functions around some lines. `known` is the result of a whole walk for another version."""
    needs = {holders: set(names) for holders, names in known.needs.items() if len(holders) > 1}
    uses = Uses(known.test_files, readers=known.readers, writers=known.writers)
    uses.needs.update(needs)
    lines_by_path = defaultdict(list)
    for path, line in sorted(places):
        lines_by_path[path].append(line)
    for path in world.project.paths:
        if path in lines_by_path:
            _walk_file(world, uses, path, lines_by_path[path])
        else:
            uses.needs[path,] = known.needs[path,]
    drop_dead_uses(uses)
    return uses


def _walk_file(world: World, uses: Uses, path: str, lines: list[int] | None) -> None:
    scope = world.scope_of_file(world.project, path)
    if scope is None:
        return
    try:
        Walker(world, uses, lines).walk_module(scope)
    except RecursionError:
        cause = "nests its code or its definitions too deeply to be followed"
        world.project.files.refuse(Location(path, 1), cause, "Simplify the file")
