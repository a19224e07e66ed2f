"""Engine settings that the backend needs."""

import json
import os
from collections.abc import Mapping
from typing import Any


def engine_settings(**settings: Any) -> dict[str, Any]:
    """Keyword arguments for vLLM's `LLM`: the backend's, with these laid over them. Nested dicts are merged.

    The `ascend` backend has none, so vllm-ascend's defaults stay on there.
    """
    return _merged(json.loads(os.environ.get("CARDLANE_ENGINE_SETTINGS", "{}")), settings)


def _merged(below: Mapping[str, Any], above: Mapping[str, Any]) -> dict[str, Any]:
    merged = {**below, **above}
    for key in below.keys() & above.keys():
        if isinstance(below[key], Mapping) and isinstance(above[key], Mapping):
            merged[key] = _merged(below[key], above[key])
    return merged
