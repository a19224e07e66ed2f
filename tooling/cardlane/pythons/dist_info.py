"""Make a package on the target's path look installed."""

from collections.abc import Mapping
from pathlib import Path


def write_dist_info(folder: Path, name: str, version: str, entry_points: Mapping[str, list[str]]) -> None:
    """Write the metadata that an install would leave. Ahead on the path, it hides that of any installed copy."""
    dist_info = folder / f"{name}-{version}.dist-info"
    dist_info.mkdir()
    (dist_info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")
    lines = []
    for group, entries in entry_points.items():
        lines.append(f"[{group}]")
        lines.extend(entries)
    (dist_info / "entry_points.txt").write_text("\n".join(lines) + "\n", encoding="utf-8")
