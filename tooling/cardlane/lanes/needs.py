"""What a lane needs of its Python, and which of the project's files it runs. The backends and `doctor` ask this."""

from pathlib import Path

from cardlane.config import Lane
from cardlane.lanes.commands import find_target, runs_pytest


def lane_needs_pytest(lane: Lane) -> bool:
    """Tell whether the lane can't run without pytest. A command that doesn't name pytest may need none."""
    return bool(lane.suites) or runs_pytest(lane)


def list_entries(root: Path, lane: Lane) -> tuple[str, ...]:
    """List the lane's paths. For a command without any, that is the file which it runs."""
    if lane.command and not lane.paths:
        target = find_target(root, lane)
        if target:
            return (target,)
    return lane.paths
