"""Engine settings that the backend needs."""

import json
import os
from typing import Any

from cardlane.tables import merge_tables


def engine_settings(**settings: Any) -> dict[str, Any]:
    """Return keyword arguments for vLLM's `LLM`: the backend's settings, overridden by the given ones.

    Nested dicts are merged. The `ascend` backend has no settings, so vllm-ascend's defaults stay on there.
    """
    backend_settings = json.loads(os.environ.get("CARDLANE_ENGINE_SETTINGS", "{}"))
    return merge_tables(backend_settings, settings)
