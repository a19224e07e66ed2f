"""A project's `[tool.cardlane]` table. It needs nothing that nox lacks, so a noxfile loads with nox alone."""

from cardlane.config.loading import load_project
from cardlane.config.model import CHIPS, SUITE_CARDS, AscendSettings, Lane, Project

__all__ = ["CHIPS", "SUITE_CARDS", "AscendSettings", "Lane", "Project", "load_project"]
