"""Walk the project's code, and list what it does with upstream.

    walker.py       follows the statements of a file, and skips what this version doesn't run
    expressions.py  the same inside one expression
    narrowing.py    what `isinstance` says about a name
    recorder.py     notes the uses in one expression, import or assignment
    liveness.py     the modules and the functions that only skipped code needs
    model.py        the kinds of use

Nothing is judged here, because a patch in any file can change what a use means.
"""

from cardlane.checks.values import Location
from cardlane.upgrade.analysis.model.world import World
from cardlane.upgrade.analysis.uses.liveness import drop_dead_uses
from cardlane.upgrade.analysis.uses.model import Uses
from cardlane.upgrade.analysis.uses.walker import Walker


def collect_uses(world: World, test_files: set[str]) -> Uses:
    """Return the uses in the code that runs with this version."""
    uses = Uses(test_files)
    for path in world.project.paths:
        scope = world.scope_of_file(world.project, path)
        if scope is None:
            continue
        try:
            Walker(world, uses).walk_module(scope)
        except RecursionError:
            cause = "nests its code or its definitions too deeply to be followed"
            world.project.files.refuse(Location(path, 1), cause, "Simplify the file")
    drop_dead_uses(uses)
    return uses
