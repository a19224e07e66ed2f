"""The one part of vLLM's cache that virtual jobs share: what vLLM has learnt about its model classes.

To learn that, vLLM imports itself in one more process, which takes seconds in every job. Sharing is safe: vLLM writes
each file in one step, and uses it only while the source of the model class is the same.
"""

from collections.abc import Mapping
from pathlib import Path

# The backend names the shared folder in this variable.
MODEL_INFOS_VARIABLE = "CARDLANE_MODEL_INFOS"


def link_model_infos(vllm_cache: Path, env: Mapping[str, str]) -> None:
    """Make a job's own vLLM cache use the shared folder, if the backend has named one."""
    if not env.get(MODEL_INFOS_VARIABLE):
        return
    shared = Path(env[MODEL_INFOS_VARIABLE])
    shared.mkdir(parents=True, exist_ok=True)
    vllm_cache.mkdir()
    (vllm_cache / "modelinfos").symlink_to(shared)
