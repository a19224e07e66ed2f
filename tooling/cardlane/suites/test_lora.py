"""An adapter gives the tokens of the merged weights, and the same engine without it gives the base model's."""

import copy
import json
from dataclasses import dataclass
from pathlib import Path

import pytest
import torch
from safetensors.torch import save_file

from cardlane.suites.models import Model, dense_model
from cardlane.suites.reference import Reference
from cardlane.testing import Rank, run_ranks

pytestmark = pytest.mark.cards(1)

ADAPTER_RANK = 8
ADAPTED_LAYERS = ("q_proj", "v_proj", "o_proj")
# The size of the adapter's change, as a share of each weight's own: enough to change a real model's tokens too.
STRENGTH = 0.5
MAX_TOKENS = 8


@dataclass(frozen=True)
class Trial:
    prompts: list[list[int]]
    base: Reference
    merged: Reference
    with_adapter: list[list[int]]
    without_adapter: list[list[int]]


def write_adapter(base: Reference, folder: Path) -> Reference:
    """A random adapter in PEFT's layout. Returns the reference with it merged into the weights."""
    merged, generator = copy.deepcopy(base), torch.Generator().manual_seed(0)
    weights: dict[str, torch.Tensor] = {}
    for name, layer in merged.network.named_modules():
        if name.endswith(ADAPTED_LAYERS):
            spread = (STRENGTH * float(layer.weight.std()) / ADAPTER_RANK**0.5) ** 0.5
            down = spread * torch.randn(ADAPTER_RANK, layer.in_features, generator=generator)
            up = spread * torch.randn(layer.out_features, ADAPTER_RANK, generator=generator)
            weights |= {f"base_model.model.{name}.lora_A.weight": down, f"base_model.model.{name}.lora_B.weight": up}
            layer.weight += up @ down
    assert weights, f"The model has none of the layers {ADAPTED_LAYERS} to adapt."
    folder.mkdir()
    save_file(weights, folder / "adapter_model.safetensors")
    config = {"r": ADAPTER_RANK, "lora_alpha": ADAPTER_RANK, "target_modules": ADAPTED_LAYERS}
    (folder / "adapter_config.json").write_text(json.dumps(config))
    return merged


def generate(rank: Rank, model: Model, adapter: Path) -> list[list[list[int]]]:
    """With the adapter first, so that the second round also shows whether it is taken off again."""
    from vllm import LLM, SamplingParams
    from vllm.lora.request import LoRARequest

    llm = LLM(model.folder, **model.settings(enforce_eager=True, enable_lora=True, max_lora_rank=ADAPTER_RANK))
    prompts = [{"prompt_token_ids": prompt} for prompt in model.prompts]
    sampling = SamplingParams(temperature=0, max_tokens=MAX_TOKENS, ignore_eos=True)
    rounds = [
        llm.generate(prompts, sampling, lora_request=request, use_tqdm=False)
        for request in (LoRARequest("adapter", 1, str(adapter)), None)
    ]
    llm.llm_engine.engine_core.shutdown()
    return [[list(output.outputs[0].token_ids) for output in outputs] for outputs in rounds]


@pytest.fixture(scope="module")
def trial(workshop: Path) -> Trial:
    model = dense_model(workshop)
    base = Reference(model)
    merged = write_adapter(base, workshop / "adapter")
    ((with_adapter, without_adapter),) = run_ranks(generate, 1, args=(model, workshop / "adapter"))
    return Trial(model.prompts, base, merged, with_adapter, without_adapter)


def check(trial: Trial, answers: list[list[int]], right: Reference, wrong: Reference, who: str) -> None:
    pairs = list(zip(trial.prompts, answers, strict=True))
    fits_wrong_weights = not any(wrong.first_miss(prompt, tokens) for prompt, tokens in pairs)
    hint = "They are the tokens of the other weights." if fits_wrong_weights else ""
    for prompt, tokens in pairs:
        right.assert_right(prompt, tokens, MAX_TOKENS, who, hint)
    assert not fits_wrong_weights, "The adapter doesn't change this model's tokens, so the test would prove nothing."


def test_adapter_gives_the_tokens_of_the_merged_weights(trial: Trial) -> None:
    check(trial, trial.with_adapter, trial.merged, trial.base, "The engine with the adapter")


def test_without_the_adapter_the_tokens_are_the_base_models(trial: Trial) -> None:
    check(trial, trial.without_adapter, trial.base, trial.merged, "The engine without the adapter")
