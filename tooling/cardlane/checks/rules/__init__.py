"""One module a rule, and a few that rules share."""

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
