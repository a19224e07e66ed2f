"""Engine settings that the backend needs."""

import json
import os
from collections.abc import Mapping
from typing import Any


def engine_settings(**settings: Any) -> dict[str, Any]:
    """Return keyword arguments for vLLM's `LLM`: the backend's settings, overridden by the given ones.

    Nested dicts are merged. The `ascend` backend has no settings, so vllm-ascend's defaults stay on there.
    """
    backend_settings = json.loads(os.environ.get("CARDLANE_ENGINE_SETTINGS", "{}"))
    return _merge(backend_settings, settings)


def _merge(defaults: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(defaults)
    for key, value in overrides.items():
        default = defaults.get(key)
        if isinstance(default, Mapping) and isinstance(value, Mapping):
            merged[key] = _merge(default, value)
        else:
            merged[key] = value
    return merged
