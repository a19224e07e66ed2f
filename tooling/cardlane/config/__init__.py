"""A project's `[tool.cardlane]` table. It needs nothing that nox lacks, so a noxfile loads with nox alone."""

from cardlane.config.loading import load_project, parse_toml, read_text, read_toml
from cardlane.config.model import (
    CHECK_RULES,
    CHIPS,
    SUITE_CARDS,
    AscendSettings,
    Lane,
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
    "VirtualSettings",
    "load_project",
    "parse_toml",
    "read_text",
    "read_toml",
]
