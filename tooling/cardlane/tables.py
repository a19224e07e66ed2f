"""Merge nested tables of settings. Code on the target Python uses this too, so it imports nothing of cardlane."""

from collections.abc import Mapping
from typing import Any


def merge_tables(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Return `base` with `changes` laid over it. Tables inside them are merged too."""
    merged = dict(base)
    for key, value in changes.items():
        if isinstance(value, Mapping) and isinstance(merged.get(key), Mapping):
            merged[key] = merge_tables(merged[key], value)
        else:
            merged[key] = value
    return merged
