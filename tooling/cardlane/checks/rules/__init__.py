"""The rules, with one module for each. docs/rules.md describes them for users.

A rule is a function `check(context)` that yields findings from `checks.rule.make_finding`. It reads the project only
through the `CheckContext`, and leaves silencing and the baseline to `checks.check`. What several rules compute from
traces is in `checks.analysis`. `unusable-file` has no module: `ProjectFiles.refuse` makes its findings.

A new rule also needs an entry in `RULES`, in `config.model.CHECK_RULES` and in docs/rules.md.
"""

from cardlane.checks.rules import (
    broken_skip,
    env_leak,
    fixed_devices,
    fixed_port,
    missing_file,
    missing_target,
    never_run,
    stale_guard,
    stale_skip,
    too_many_cards,
)

RULES = (
    too_many_cards.check,
    fixed_port.check,
    fixed_devices.check,
    never_run.check,
    missing_target.check,
    stale_skip.check,
    stale_guard.check,
    broken_skip.check,
    env_leak.check,
    missing_file.check,
)
