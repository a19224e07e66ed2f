"""The suites' choice of model, and their judge of tokens."""

import shutil
import sys
import types
from unittest import mock

import huggingface_hub
import pytest
import torch
import transformers

from cardlane.suites import chips, models, test_lora
from cardlane.suites.reference import Reference


@pytest.fixture(scope="module")
def generated(tmp_path_factory):
    return models.prepare_moe_model(tmp_path_factory.mktemp("model"))


def generate_greedily(reference, prompt, count):
    tokens = []
    for _ in range(count):
        tokens.append(int(reference.network(torch.tensor([prompt + tokens])).logits[0, -1].argmax()))
    return tokens


def test_the_reference_takes_its_own_tokens_and_points_at_a_wrong_one(generated):
    reference = Reference(generated)
    prompt = generated.prompts[0]
    tokens = generate_greedily(reference, prompt, 6)
    reference.assert_right(prompt, tokens, 6, "It")
    with pytest.raises(AssertionError, match="gave 6 tokens, not the 7"):
        reference.assert_right(prompt, tokens, 7, "It")
    with pytest.raises(AssertionError, match="At position 4"):
        reference.assert_right(prompt, [*tokens[:4], tokens[4] ^ 1, tokens[5]], 6, "It")


def test_the_generated_models_tokens_depend_on_more_than_the_last_one(generated):
    """Otherwise attention over a stale cache would go unnoticed."""
    reference = Reference(generated)
    for prompt in generated.prompts:
        assert reference.find_wrong_token(prompt[-1:], generate_greedily(reference, prompt, 4))


def test_a_real_model_comes_from_a_folder_or_from_modelscope(generated, monkeypatch, tmp_path):
    monkeypatch.setenv("CARDLANE_MOE_MODEL", generated.folder)
    assert models.prepare_moe_model(tmp_path).folder == generated.folder

    asked = []

    def snapshot_download(*args, **kwargs):
        asked.append((args, kwargs))
        return generated.folder

    hub = types.SimpleNamespace(snapshot_download=snapshot_download)
    monkeypatch.setitem(sys.modules, "modelscope", hub)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setenv("VLLM_USE_MODELSCOPE", "True")
    monkeypatch.setenv("CARDLANE_MOE_MODEL", "some/model")
    assert models.prepare_moe_model(tmp_path).folder == generated.folder
    assert asked == [(("some/model",), {"local_files_only": True})]


def test_a_model_that_is_not_there_offline_is_named_with_the_cure(monkeypatch, tmp_path):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setenv("CARDLANE_DENSE_MODEL", "nobody/nothing")
    with pytest.raises(LookupError, match=r"CARDLANE_DENSE_MODEL is 'nobody/nothing'.*HF_HUB_OFFLINE=0"):
        models.prepare_dense_model(tmp_path)


def test_engines_start_on_the_fullest_card_that_counts_as_idle(generated, monkeypatch, tmp_path):
    monkeypatch.setenv("CARDLANE_MOE_MODEL", generated.folder)
    free_share = 1 - 6000 / 32768
    for model in (generated, models.prepare_moe_model(tmp_path)):
        assert model.make_settings()["gpu_memory_utilization"] < free_share


def test_the_generated_router_asks_for_no_renormalisation(generated):
    assert transformers.AutoConfig.from_pretrained(generated.folder).norm_topk_prob is False


def test_a_bfloat16_model_runs_in_float16_on_a_chip_without_bfloat16(generated, monkeypatch, tmp_path):
    folder = shutil.copytree(generated.folder, tmp_path / "model")
    transformers.AutoConfig.from_pretrained(folder, dtype="bfloat16").save_pretrained(folder)
    monkeypatch.setenv("CARDLANE_MOE_MODEL", str(folder))
    assert models.prepare_moe_model(tmp_path).dtype == "bfloat16"
    monkeypatch.setattr(chips, "HAS_BFLOAT16", False)
    assert models.prepare_moe_model(tmp_path).dtype == "float16"


def test_the_lora_engine_has_room_for_several_adapters(generated, monkeypatch, tmp_path):
    """With room for one, vllm-ascend wouldn't call the kernels that the suite is there to test."""
    vllm = mock.MagicMock()
    monkeypatch.setitem(sys.modules, "vllm", vllm)
    monkeypatch.setitem(sys.modules, "vllm.lora.request", vllm.lora.request)
    test_lora.generate(None, generated, tmp_path)
    assert vllm.LLM.call_args.kwargs["max_loras"] > 1
