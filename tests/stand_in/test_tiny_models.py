"""Every shipped recipe builds, and gives a model on which a test of agreement means something."""

import dataclasses
import functools
import json
import os
import subprocess
import sys

import pytest
import torch
import transformers
from safetensors.torch import load_file

from cardlane.tiny_models.build import build_model
from cardlane.tiny_models.checkpoint import Checkpoint
from cardlane.tiny_models.recipe import SHIPPED_RECIPES, RecipeError, read_recipes
from cardlane.tiny_models.stages import CHOICE_STAGES, STAGES
from cardlane.tiny_models.tokenizer import VOCABULARY_SIZE, make_tokenizer

RECIPES = read_recipes([SHIPPED_RECIPES])
PROMPTS = [f"{first} is the first word of a question about the future" for first in (" Paris", " music", " water")]

pytestmark = pytest.mark.usefixtures("without_gradients")


@pytest.fixture
def without_gradients():
    with torch.no_grad():
        yield


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    @functools.cache
    def build(name):
        folder = tmp_path_factory.mktemp("model")
        build_model(RECIPES[name], folder)
        return folder

    return build


def dequantise(checkpoint):
    for name in list(checkpoint.weights):
        if name.endswith(".weight_scale"):
            weight = name.removesuffix("_scale")
            checkpoint.weights[weight] = checkpoint.weights[weight] * checkpoint.weights[name]


def convert_eagle3_to_llama(checkpoint):
    """Keep the half of attention that reads the tokens. There is no target here to give the other half."""
    checkpoint.config = checkpoint.config["transformer_layer_config"]
    hidden_size = checkpoint.config["hidden_size"]
    for name, weight in checkpoint.weights.items():
        if name.endswith(("q_proj.weight", "k_proj.weight", "v_proj.weight")):
            checkpoint.weights[name] = weight[:, :hidden_size].contiguous()


def load(recipe, folder):
    """Load the stored weights into transformers, which knows neither W8A8 nor EAGLE-3."""
    if recipe.quantization or recipe.draft == "eagle3":
        checkpoint = Checkpoint.read(folder)
        dequantise(checkpoint)
        if recipe.draft == "eagle3":
            convert_eagle3_to_llama(checkpoint)
        folder = folder / "plain"
        folder.mkdir()
        checkpoint.write(folder)
    model_class = getattr(transformers, recipe.architecture)
    network, report = model_class.from_pretrained(folder, dtype=torch.float32, output_loading_info=True)
    assert not report["missing_keys"]
    return network


def encode(folder, prompts):
    tokenizer = transformers.PreTrainedTokenizerFast.from_pretrained(folder)
    return torch.tensor(tokenizer(prompts).input_ids)


def write_greedily(network, tokens, count):
    options = {"max_new_tokens": count, "min_new_tokens": count, "do_sample": False}
    return network.generate(tokens, attention_mask=torch.ones_like(tokens), **options)[:, -count:]


def assert_first_token_matters(network, tokens):
    assert (tokens[0] != tokens[1]).nonzero().max() <= 1
    if network.can_generate():
        answers = write_greedily(network, tokens, CHOICE_STAGES)
        assert len(answers.unique(dim=0)) > 1
        return
    # A classifier gives scores, and an encoder gives a state for each token.
    results = network(tokens)[0]
    if results.ndim == 3:
        results = results[:, -1]
    assert (results - results[0]).abs().max() > 1e-2


@pytest.mark.parametrize("name", [name for name, recipe in RECIPES.items() if not recipe.adapter])
def test_the_output_depends_on_the_first_token(built, name):
    folder = built(name)
    assert_first_token_matters(load(RECIPES[name], folder), encode(folder, PROMPTS))


@pytest.mark.parametrize("name", ["Qwen/Qwen3-8B", "Qwen/Qwen3-30B-A3B"])
def test_most_tokens_of_a_long_answer_are_far_from_a_tie(built, name):
    network = load(RECIPES[name], built(name))
    prompt = encode(built(name), PROMPTS[:1])
    answer = write_greedily(network, prompt, 2 * STAGES)
    logits = network(torch.cat([prompt, answer], dim=1)).logits[0, prompt.shape[1] - 1 : -1]
    best, second = logits.topk(2).values.T
    is_open = best - second < 5
    assert is_open[:CHOICE_STAGES].all()
    assert is_open[CHOICE_STAGES:].sum() == 2


@pytest.mark.parametrize("name", ["Qwen/Qwen3-30B-A3B", "unsloth/gpt-oss-20b-BF16"])
def test_routers_use_every_expert_and_are_far_from_a_tie(built, name):
    network = load(RECIPES[name], built(name))
    tokens = torch.arange(300, 364)[None]
    for logits in network(tokens, output_router_logits=True).router_logits:
        assert logits.sort().values.diff().min() > 0.1
        assert len(logits.argmax(dim=-1).unique()) == logits.shape[-1]


def test_an_adapter_changes_the_answer_of_its_model(built):
    folder = built("Qwen/Qwen3-1.7B")
    network = load(RECIPES["Qwen/Qwen3-1.7B"], folder)
    tokens = encode(folder, PROMPTS)
    before = write_greedily(network, tokens, CHOICE_STAGES)
    adapter = load_file(built("vllm-ascend/qwen-linear-algebra-coder") / "adapter_model.safetensors")
    for name, down in adapter.items():
        if ".lora_A." in name:
            weight = network.get_parameter(name.removeprefix("base_model.model.").replace(".lora_A.", "."))
            weight += adapter[name.replace("lora_A", "lora_B")] @ down
    assert not torch.equal(write_greedily(network, tokens, CHOICE_STAGES), before)
    assert_first_token_matters(network, tokens)


def test_the_builder_gives_the_same_files_in_another_process_and_goes_past_a_wrong_recipe(built, tmp_path):
    name = "Eco-Tech/Qwen3.5-35B-A3B-w8a8-mtp"
    recipe = dataclasses.asdict(RECIPES[name])
    recipes = {"wrong": {**recipe, "architecture": "Absent"}, "right": recipe}
    # What a killed build leaves.
    (tmp_path / "right.draft").mkdir()
    (tmp_path / "right.draft/half.json").touch()

    command = [sys.executable, "-m", "cardlane.tiny_models", tmp_path]
    env = {**os.environ, "TORCH_DEVICE_BACKEND_AUTOLOAD": "0"}
    subprocess.run(command, input=json.dumps(recipes), env=env, text=True, check=True)

    assert "no model class Absent" in (tmp_path / "wrong.error").read_text()
    assert not (tmp_path / "wrong").exists()
    assert (tmp_path / "right/model.safetensors").exists()
    for file in (tmp_path / "right").rglob("*.*"):
        assert file.read_bytes() == (built(name) / file.relative_to(tmp_path / "right")).read_bytes(), file.name


def test_the_tokenizer_keeps_prose_short_and_loses_no_text():
    tokenizer = make_tokenizer(["<|picture|>"])
    assert len(tokenizer) == VOCABULARY_SIZE
    prose = "The old harbour was quiet that morning, and the boats waited for the wind to come back from the south."
    assert len(tokenizer.encode(prose)) < 2 * len(prose.split())
    odd = "  naïve\t你好 <|picture|>\r\n3.14159 "
    assert tokenizer.decode(tokenizer.encode(odd)) == odd
    assert len(tokenizer.encode("<|picture|>")) == 1


def test_an_encoders_tokenizer_marks_the_two_texts_of_a_pair(built):
    tokenizer = transformers.AutoTokenizer.from_pretrained(built("dengcao/ms-marco-MiniLM-L6-v2"))
    assert tokenizer.chat_template is None
    assert tokenizer(" the", " water is").token_type_ids == [0, 0, 0, 1, 1, 1]


def read_own_recipe(folder, keys):
    file = folder / "own.toml"
    file.write_text(f'version = 1\n{keys}\n[models."own/model"]')
    return read_recipes([file])["own/model"]


@pytest.mark.parametrize(
    "real",
    [
        {"model_type": "llama", "architectures": ["LlamaForCausalLM"], "num_attention_heads": 8},
        {"model_type": "gpt2", "architectures": ["GPT2LMHeadModel"], "n_embd": 1600, "n_head": 25},
        {"model_type": "mixtral", "architectures": ["MixtralForCausalLM"], "quantization_config": {"bits": 4}},
        {"model_type": "bert", "architectures": ["BertForMaskedLM"]},
    ],
    ids=lambda real: real["model_type"],
)
def test_a_real_config_shrinks_to_a_model_that_reads_its_prompt(tmp_path, real):
    (tmp_path / "config.json").write_text(json.dumps(real))
    recipe = read_own_recipe(tmp_path, 'shrink = "config.json"')
    build_model(recipe, tmp_path / "model")
    network = load(recipe, tmp_path / "model")
    assert network.num_parameters() < 10_000_000
    assert_first_token_matters(network, encode(tmp_path / "model", PROMPTS))


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ('architecture = "LlamaForCasualLM"', "has no model class LlamaForCasualLM"),
        ('architecture = "LlamaForCausalLM"', "parameters, and the limit is 100,000,000"),
        ('architecture = "LlamaForCausalLM"\nconfig.eos_token_id = "<stop>"', "'<stop>', which is not a token"),
        (
            'architecture = "LlamaForCausalLM"\nconfig.hidden_act = "siluu"',
            "hidden_act is 'siluu', which is not an activation .* Did you mean 'silu'",
        ),
    ],
)
def test_a_recipe_that_cannot_be_built_is_refused_with_its_cause(tmp_path, keys, cause):
    with pytest.raises(RecipeError, match=cause):
        build_model(read_own_recipe(tmp_path, keys), tmp_path / "model")
