"""Judge `torch.ops.package.name`: does upstream register an operator with that name?"""

import functools
from collections.abc import Iterator

from cardlane.upgrade.analysis.model.trees import Place, Tree
from cardlane.upgrade.analysis.rules.case import Case
from cardlane.upgrade.analysis.rules.names import ATTRIBUTE_ERRORS, ATTRIBUTE_RULE
from cardlane.upgrade.analysis.rules.verdict import Fault, Verdict, key_for, weigh

# What stands before the name in `torch.library.custom_op("package::name")`, `library.define("name(...)")` and in a
# helper's `register_op(op_name="name")`.
_REGISTRATION = r"""(?:\bop_name *= *|\b(?:\w*custom_op|triton_op|define)\(\s*)["'](?:\w+::)?"""


def judge(case: Case) -> Iterator[Verdict]:
    find_registration = functools.cache(_find_registration)
    for use in case.uses.operators:
        if find_registration(case.world.project, use.name) or (use.surroundings.scope, use.name) in case.uses.probes:
            continue
        key = key_for(ATTRIBUTE_RULE, use.path, use.node, use.name)
        verdict = Verdict(
            key, f"torch.ops.{use.namespace}.{use.name}", find_registration(case.world.upstream, use.name)
        )
        if verdict.place is None:
            # Compiled code can register an operator too.
            fault = Fault("is not registered", is_certain=False)
            verdict.faults = weigh(fault, use.surroundings, ATTRIBUTE_ERRORS)
            verdict.cure = "Use the operator that replaces it"
        yield verdict


def _find_registration(tree: Tree, name: str) -> Place | None:
    return next(tree.search(name, rf"{_REGISTRATION}{name}\b"), None)
