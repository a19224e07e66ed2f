"""An adapter gives the tokens of the merged weights, and the same engine without it gives the base model's."""

import copy
import json
from dataclasses import dataclass
from pathlib import Path

import pytest
import torch
from safetensors.torch import save_file

from cardlane.suites.models import Model, prepare_dense_model
from cardlane.suites.reference import Reference
from cardlane.testing import Rank, run_ranks

pytestmark = pytest.mark.cards(1)

ADAPTER_RANK = 8
# With room for only one adapter, vllm-ascend takes a shortcut past its sgmv and bgmv kernels.
ADAPTER_SLOTS = 2
ADAPTED_LAYERS = ("q_proj", "v_proj", "o_proj")
# The size of the adapter's change, as a share of each weight's own: enough to change a real model's tokens too.
# A large change also magnifies rounding errors. In bfloat16, they would make right tokens look wrong.
STRENGTH_BY_DTYPE = {"float16": 0.5, "bfloat16": 0.15}
MAX_TOKENS = 8


@dataclass(frozen=True)
class Generation:
    """The tokens that one engine gave for the prompts, and the references for both sets of weights."""

    prompts: list[list[int]]
    base: Reference
    merged: Reference
    with_adapter: list[list[int]]
    without_adapter: list[list[int]]


def write_adapter(base: Reference, folder: Path, strength: float) -> Reference:
    """Write a random adapter in PEFT's layout, and return a reference with that adapter merged into its weights."""
    merged = copy.deepcopy(base)
    generator = torch.Generator().manual_seed(0)
    weights: dict[str, torch.Tensor] = {}
    for name, layer in merged.network.named_modules():
        if not name.endswith(ADAPTED_LAYERS):
            continue
        spread = (strength * float(layer.weight.std()) / ADAPTER_RANK**0.5) ** 0.5
        down = spread * torch.randn(ADAPTER_RANK, layer.in_features, generator=generator)
        up = spread * torch.randn(layer.out_features, ADAPTER_RANK, generator=generator)
        weights[f"base_model.model.{name}.lora_A.weight"] = down
        weights[f"base_model.model.{name}.lora_B.weight"] = up
        layer.weight += up @ down
    assert weights, f"The model has none of the layers {ADAPTED_LAYERS} to adapt."

    folder.mkdir()
    save_file(weights, folder / "adapter_model.safetensors")
    config = {"r": ADAPTER_RANK, "lora_alpha": ADAPTER_RANK, "target_modules": ADAPTED_LAYERS}
    (folder / "adapter_config.json").write_text(json.dumps(config))
    return merged


def generate(rank: Rank, model: Model, adapter_folder: Path) -> tuple[list[list[int]], list[list[int]]]:
    """Return each prompt's tokens with the adapter, and then without it."""
    from vllm import LLM, SamplingParams
    from vllm.lora.request import LoRARequest

    settings = model.make_settings(
        enforce_eager=True, enable_lora=True, max_loras=ADAPTER_SLOTS, max_lora_rank=ADAPTER_RANK
    )
    llm = LLM(model.folder, **settings)
    inputs = [{"prompt_token_ids": prompt} for prompt in model.prompts]
    sampling = SamplingParams(temperature=0, max_tokens=MAX_TOKENS, ignore_eos=True)

    def generate_tokens(request: LoRARequest | None) -> list[list[int]]:
        outputs = llm.generate(inputs, sampling, lora_request=request, use_tqdm=False)
        return [list(output.outputs[0].token_ids) for output in outputs]

    # The adapter comes first, so that the second round also shows whether the engine takes it off again.
    with_adapter = generate_tokens(LoRARequest("adapter", 1, str(adapter_folder)))
    without_adapter = generate_tokens(None)
    llm.llm_engine.engine_core.shutdown()
    return with_adapter, without_adapter


@pytest.fixture(scope="module")
def generation(work_folder: Path) -> Generation:
    model = prepare_dense_model(work_folder)
    adapter_folder = work_folder / "adapter"
    base = Reference(model)
    merged = write_adapter(base, adapter_folder, STRENGTH_BY_DTYPE[model.dtype])
    results = run_ranks(generate, 1, args=(model, adapter_folder))
    with_adapter, without_adapter = results[0]
    return Generation(model.prompts, base, merged, with_adapter, without_adapter)


def check_tokens(
    prompts: list[list[int]], answers: list[list[int]], *, right: Reference, wrong: Reference, subject: str
) -> None:
    """Fail unless the answers fit the right weights, and don't fit the wrong ones."""
    pairs = list(zip(prompts, answers, strict=True))
    fits_wrong_weights = all(wrong.find_wrong_token(prompt, tokens) is None for prompt, tokens in pairs)
    hint = ""
    if fits_wrong_weights:
        hint = "These are the tokens of the other weights."
    for prompt, tokens in pairs:
        right.assert_right(prompt, tokens, MAX_TOKENS, subject, hint)
    assert not fits_wrong_weights, "The adapter doesn't change this model's tokens, so the test would prove nothing."


def test_adapter_gives_the_tokens_of_the_merged_weights(generation: Generation) -> None:
    check_tokens(
        generation.prompts,
        generation.with_adapter,
        right=generation.merged,
        wrong=generation.base,
        subject="The engine with the adapter",
    )


def test_without_the_adapter_the_tokens_are_the_base_models(generation: Generation) -> None:
    check_tokens(
        generation.prompts,
        generation.without_adapter,
        right=generation.base,
        wrong=generation.merged,
        subject="The engine without the adapter",
    )
