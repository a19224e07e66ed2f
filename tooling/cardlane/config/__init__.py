"""A project's `[tool.cardlane]` table. It needs nothing that nox lacks, so a noxfile loads with nox alone."""

from cardlane.config.loading import load_project, read_text, read_toml
from cardlane.config.model import CHIPS, SUITE_CARDS, AscendSettings, Lane, Project, ToolSettings

__all__ = [
    "CHIPS",
    "SUITE_CARDS",
    "AscendSettings",
    "Lane",
    "Project",
    "ToolSettings",
    "load_project",
    "read_text",
    "read_toml",
]
