"""Read a project's `[tool.cardlane]` table into a `Project`, which nearly every other package takes as its input.

`loading` finds the file, `sections` checks each section with the help of `table`, and `model` has the result's types.
For a lane, `lane_table` and `lane` do the same. `placeholders` fills in words such as `{cards}`.
`argument_files` reads the `@FILE` words of a command line.

A noxfile and every hook load this package. So it must load fast, and import nothing that nox itself doesn't need.
"""

from cardlane.config.lane import CHIPS, SUITE_CARDS, Lane, Variant, normalize_chip
from cardlane.config.loading import load_project, parse_toml, read_text, read_toml
from cardlane.config.model import (
    CHECK_RULES,
    AscendSettings,
    Project,
    ToolSettings,
    VirtualSettings,
)

__all__ = [
    "CHECK_RULES",
    "CHIPS",
    "SUITE_CARDS",
    "AscendSettings",
    "Lane",
    "Project",
    "ToolSettings",
    "Variant",
    "VirtualSettings",
    "load_project",
    "normalize_chip",
    "parse_toml",
    "read_text",
    "read_toml",
]
