"""Judge the project's uses against one version of upstream. docs/upgrades.md describes the rules for users.

A rule is a function `judge(case)` that yields a `Verdict` for each use that it can judge, also for a use that is fine.
`comparison.py` above this package decides which faults become findings.

    case.py          what the rules share: the world, the uses, and the project's patches
    callers.py       upstream's calls of a function
    reach.py         whether the project has replaced the code that makes such a call
    replacements.py  the functions that the project overrides or patches
    moves.py         where a name has gone
    verdict.py       the result for one use
"""

from collections.abc import Iterator

from cardlane.upgrade.analysis.rules import abstract, calls, copied_init, names, operators, patch_targets, signatures
from cardlane.upgrade.analysis.rules.case import Case
from cardlane.upgrade.analysis.rules.verdict import Verdict

RULES = (names, operators, calls, patch_targets, signatures, abstract, copied_init)


def apply_rules(case: Case) -> Iterator[Verdict]:
    for rule in RULES:
        yield from rule.judge(case)
