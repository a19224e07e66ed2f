"""The rules, with one module for each. docs/rules.md describes them for users.

A rule is a function `check(context)` that yields findings from `checks.rule.make_finding`. It reads the project only
through the `CheckContext`, and leaves silencing and the baseline to `checks.check`. What several rules compute from
traces is in `checks.analysis`. `unusable-file` has no module: `ProjectFiles.refuse` makes its findings.

A new rule also needs an entry in `RULES`, in `config.model.CHECK_RULES` and in docs/rules.md.
"""

import importlib
from collections.abc import Iterator

from cardlane.checks.context import CheckContext
from cardlane.findings import Finding

RULES = (
    "too_many_cards",
    "fixed_port",
    "fixed_devices",
    "never_run",
    "missing_target",
    "stale_skip",
    "stale_guard",
    "broken_skip",
    "env_leak",
    "missing_file",
)
# Only these can find anything in the product's code or in a workflow.
RULES_WITHOUT_TESTS = ("missing_target", "stale_guard")


def apply_rules(context: CheckContext) -> Iterator[Finding]:
    """Yield the findings of all rules. A rule is imported only if it has work, because a hook must start fast."""
    names: tuple[str, ...] = RULES
    if not context.tests and all(path.endswith(".py") or path.startswith(".github/") for path in context.chosen_files):
        names = RULES_WITHOUT_TESTS
    for name in names:
        yield from importlib.import_module(f"{__name__}.{name}").check(context)
