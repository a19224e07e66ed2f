"""Each of these downloads gigabytes or a model: `nox -s unit -- tests/e2e --opt-in -m opt_in`."""

import subprocess

import pytest

from cardlane.backends.virtual.environment import build_virtual_python
from cardlane.config import Project

pytestmark = pytest.mark.opt_in

REAL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def test_aclgraph_passes_on_the_older_release(space, run_suite):
    run_suite("aclgraph", versions={"vllm-ascend": "0.23.0"}).expect(0)
    assert set(space.outcomes().values()) == {"passed"}
    assert space.properties()["vllm-ascend"] == "0.23.0"


def test_real_weights_give_transformers_tokens(space, run_suite):
    """The lora suite holds the plain model's tokens against transformers, as well as the adapted one's."""
    fetch = (
        "import huggingface_hub as hub;"
        f"hub.snapshot_download({REAL_MODEL!r}, allow_patterns=['*.json', '*.safetensors', '*.txt']);"
        "print(hub.constants.HF_HUB_CACHE)"
    )
    cache = subprocess.check_output([build_virtual_python(Project(space.root)), "-c", fetch], text=True).strip()
    run_suite("lora", CARDLANE_DENSE_MODEL=REAL_MODEL, HF_HUB_CACHE=cache).expect(0, "SmolLM2")
    assert list(space.outcomes().values()) == ["passed", "passed"]
