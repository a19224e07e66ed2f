"""Drop the uses in the modules and the definitions that only skipped code needs.

A version guard often stands around the import of a module, or around the line that installs a patch. The code behind it
is then as dead as if it stood inside the guard. If the guard can't be worked out, that code isn't judged either.
"""

import posixpath
from collections.abc import Iterator
from typing import TypeVar

from cardlane.upgrade.analysis.uses.model import Use, Uses

_UseKind = TypeVar("_UseKind", bound=Use)


def drop_dead_uses(uses: Uses) -> None:
    dead = _find_guarded_holders(uses, uses.skipped_needs, uses.undecided_needs)
    undecided = _find_guarded_holders(uses, uses.skipped_needs | uses.undecided_needs, set()) - dead

    def keep_live(found: list[_UseKind]) -> list[_UseKind]:
        live = [use for use in found if dead.isdisjoint(use.surroundings.holders)]
        for use in live:
            if not undecided.isdisjoint(use.surroundings.holders):
                use.surroundings = use.surroundings._replace(is_undecided=True)
        return live

    uses.imports = keep_live(uses.imports)
    uses.attributes = keep_live(uses.attributes)
    uses.calls = keep_live(uses.calls)
    uses.patches = keep_live(uses.patches)
    uses.operators = keep_live(uses.operators)
    uses.subclasses = keep_live(uses.subclasses)


def _find_guarded_holders(uses: Uses, guarded_needs: set[str], other_needs: set[str]) -> set[str]:
    """Return the files and the names of definitions that guarded code needs, and that no other code needs."""
    # A test may import a module for any version.
    needs = {holders: names for holders, names in uses.needs.items() if holders[0] not in uses.test_files}
    defined = {holder for holders in needs for holder in holders}
    suspects = guarded_needs & defined
    size = 0
    while size < len(suspects):
        size = len(suspects)
        for holders, names in needs.items():
            if not suspects.isdisjoint(holders):
                suspects.update(_select_helpers(holders[0], names & defined))
    # Upstream may call a method that it has too.
    methods = {name for use in uses.subclasses for cls in use.cls.order if cls.is_upstream for name in cls.bindings}
    dead = {name for name in suspects if name not in methods and not name.startswith("__")} - other_needs

    size = len(dead) + 1
    while size > len(dead):
        size = len(dead)
        for holders, names in needs.items():
            if dead.isdisjoint(holders):
                dead -= names
    return dead


def _select_helpers(path: str, needed: set[str]) -> Iterator[str]:
    """Yield what may exist only for this file. Anything else may be loaded by its name, as a plugin is."""
    folder = f"{posixpath.dirname(path)}/"
    for name in needed:
        if name.startswith(("_", folder)):
            yield name
