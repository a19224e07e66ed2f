"""Find the functions that the project overrides or patches, and whose code upstream has changed."""

import ast
import difflib
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from typing import NamedTuple

from cardlane.checks.python.modules import FunctionNode, first_line
from cardlane.checks.rule import make_finding
from cardlane.checks.values import Location
from cardlane.findings import Finding
from cardlane.upgrade.analysis.model.scopes import code_of
from cardlane.upgrade.analysis.model.trees import Place
from cardlane.upgrade.analysis.rules.case import Case
from cardlane.upgrade.analysis.rules.replacements import list_replacements

RULE = "changed-body"


@dataclass(frozen=True)
class ChangedBody(Finding):
    """A notice that upstream has changed a function which the project overrides or patches."""

    diff: str


class Body(NamedTuple):
    """A function of upstream, in one version."""

    name: str
    place: Place
    text: str
    # Its syntax tree, which has no comments, layout or docstring.
    code: str


def list_replaced_bodies(case: Case) -> dict[tuple[Place, str], Body]:
    """Return upstream's function for each replacement, by the replacement's place and name."""
    bodies = {}
    for replacement in list_replacements(case):
        theirs = replacement.theirs.scope
        ours = replacement.ours.scope
        if isinstance(theirs.node, FunctionNode) and ours.module.path not in case.uses.test_files:
            code = "\n".join(map(ast.dump, code_of(theirs.node)))
            place = Place(theirs.module.path, first_line(theirs.node))
            bodies[ours.place, replacement.name] = Body(theirs.name, place, theirs.module.source(theirs.node), code)
    return bodies


def compare_bodies(
    old: Mapping[tuple[Place, str], Body], new: Mapping[tuple[Place, str], Body], old_label: str, new_label: str
) -> Iterator[ChangedBody]:
    for key, after in new.items():
        before = old.get(key)
        if before is None or before.code == after.code:
            continue
        old_place = f"{before.place} in {old_label}"
        new_place = f"{after.place} in {new_label}"
        lines = difflib.unified_diff(before.text.split("\n"), after.text.split("\n"), old_place, new_place, lineterm="")
        cause = f"has changed, and this function replaces it ({old_place}; {new_place})"
        cure = "See whether it needs the same change"
        finding = make_finding(RULE, Location(*key[0]), after.name, cause, cure, is_warning=True)
        yield ChangedBody(**asdict(finding), diff="\n".join(lines))
