"""Make a package on the target's path look installed."""

from collections.abc import Mapping
from pathlib import Path


def write_dist_info(folder: Path, name: str, version: str, entry_points: Mapping[str, list[str]]) -> None:
    """The metadata that an install would leave. Ahead on the path, it hides that of any installed copy."""
    metadata = folder / f"{name}-{version}.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")
    lines = [line for group, points in entry_points.items() for line in (f"[{group}]", *points)]
    (metadata / "entry_points.txt").write_text("\n".join(lines) + "\n", encoding="utf-8")
