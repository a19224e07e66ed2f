"""Reading recipes, and shrinking a real config. Neither needs torch."""

import json
import re
import textwrap

import pytest

from cardlane.tiny_models.recipe import MAX_FILE_BYTES, SHIPPED_RECIPES, RecipeError, read_recipes
from cardlane.tiny_models.shrinking import shrink_config
from support.workspace import REPOSITORY

MANUAL = (REPOSITORY / "docs/tiny-models.md").read_text(encoding="utf-8")
START = 'version = 1\narchitecture = "LlamaForCausalLM"\n'
MODEL = '[models."org/name"]\n'


def write(file, text):
    file.parent.mkdir(exist_ok=True)
    file.write_text(textwrap.dedent(text), encoding="utf-8")
    return file


def test_a_models_own_keys_are_laid_over_those_of_its_file(tmp_path):
    text = """
        version = 1
        architecture = "LlamaForCausalLM"
        nulls = ["rank"]
        config = { hidden_size = 64, rope = { theta = 1, factor = 2 } }

        [models."org/plain"]

        [models."org/changed"]
        quantization = "w8a8"
        config = { rank = 8, rope = { factor = 4 } }
    """
    plain, changed = read_recipes([write(tmp_path / "family.toml", text)]).values()
    assert plain.config == {"rank": None, "hidden_size": 64, "rope": {"theta": 1, "factor": 2}}
    assert plain.quantization is None
    assert changed.config == {"rank": 8, "hidden_size": 64, "rope": {"theta": 1, "factor": 4}}
    assert changed.quantization == "w8a8"


def test_a_later_path_outranks_an_earlier_one(tmp_path):
    write(tmp_path / "own.toml", START + '[models."Qwen/Qwen3-8B"]')
    recipes = read_recipes([SHIPPED_RECIPES, tmp_path])
    assert recipes["Qwen/Qwen3-8B"].architecture == "LlamaForCausalLM"
    assert recipes["Qwen/Qwen3-0.6B"].architecture == "Qwen3ForCausalLM"


def test_two_recipes_for_one_model_in_one_folder_are_refused(tmp_path):
    write(tmp_path / "a.toml", START + MODEL)
    write(tmp_path / "b.toml", START + MODEL)
    with pytest.raises(RecipeError, match=r"b\.toml: org/name also has a recipe in .*a\.toml"):
        read_recipes([tmp_path])


def test_files_that_windows_saved_are_read(tmp_path):
    config = {"model_type": "gpt2", "architectures": ["GPT2LMHeadModel"]}
    (tmp_path / "real").mkdir()
    (tmp_path / "real/config.json").write_text(json.dumps(config), encoding="utf-8-sig")
    text = r"""
        version = 1
        shrink = 'real\config.json'

        [models."org/name"]
    """
    (tmp_path / "own.toml").write_text(textwrap.dedent(text), encoding="utf-8-sig", newline="\r\n")
    recipe = read_recipes([tmp_path])["org/name"]
    assert recipe.architecture == "GPT2LMHeadModel"
    assert recipe.real_config == config


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("version = ", "is not valid TOML"),
        (MODEL, "version is missing"),
        ("version = 2\nnew = 1", "reads only version 1"),
        ("version = '1'", "version must be a whole number with no quotes, not '1'"),
        (START, "names no model"),
        ("version = 1\n" + MODEL, "org/name has no architecture"),
        (START + "quantisation = 'w8a8'\n" + MODEL, "Did you mean 'quantization'?"),
        (START + MODEL + "quantization = 'W8A8'", "quantization can't be 'W8A8'. Did you mean 'w8a8'?"),
        (START + MODEL + "config = 3", 'models."org/name".config must be a table, not 3'),
        (START + MODEL + "tokens = [1]", "tokens must be a list of strings"),
        (START + MODEL + "config.day = 2024-01-02", "JSON can't store"),
        (START + MODEL + 'files."../other.json".a = 1', "files has '../other.json'"),
        (START + MODEL + "images = ['../cat.jpg']", "images has '../cat.jpg'"),
        (START + MODEL + "shrink = 'absent.json'", "absent.json can't be read: No such file"),
        (START + MODEL + "shrink = 'own.toml'", "is not valid JSON"),
        (START + '[models."../name"]', "is not a name of a model"),
        (START + '[models."org/a--b"]', "is not a name of a model"),
        (START + '[models]\n"org/name" = 1', "must be a table, not 1"),
        pytest.param("#" * (MAX_FILE_BYTES + 1), "is larger than the limit", id="large"),
    ],
)
def test_a_wrong_recipe_is_refused_with_its_cause(tmp_path, text, cause):
    with pytest.raises(RecipeError, match=re.escape(cause)):
        read_recipes([write(tmp_path / "own.toml", text)])


def test_a_path_that_has_no_recipe_is_refused(tmp_path):
    with pytest.raises(RecipeError, match="has no recipe"):
        read_recipes([tmp_path])
    with pytest.raises(RecipeError, match=re.escape('write a recipe that has shrink = "config.json"')):
        read_recipes([write(tmp_path / "config.json", "{}")])


def test_shrinking_keeps_one_layer_of_each_kind_and_all_that_is_not_a_size():
    real = {
        "hidden_size": 4096,
        "num_attention_heads": 9,
        "num_key_value_heads": 3,
        "head_dim": 128,
        "num_hidden_layers": 8,
        "layer_types": ["linear", "linear", "linear", "full"] * 2,
        "rope_theta": 5e6,
        "eos_token_id": 151645,
        "quantization_config": {"bits": 4},
    }
    assert shrink_config({"text_config": real})["text_config"] == {
        "hidden_size": 256,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "head_dim": 128,
        "num_hidden_layers": 2,
        "layer_types": ["linear", "full"],
        "rope_theta": 5e6,
    }


def test_shrinking_keeps_the_size_of_a_head_for_multimodal_rope():
    real = {"hidden_size": 3584, "num_attention_heads": 28, "rope_scaling": {"mrope_section": [16, 24, 24]}}
    tiny = shrink_config(real)
    assert tiny["hidden_size"] // tiny["num_attention_heads"] == 128


def test_the_manuals_recipes_are_right(tmp_path):
    write(tmp_path / "configs/smol.json", '{"model_type": "llama", "architectures": ["LlamaForCausalLM"]}')
    examples = re.findall(r'```toml title="recipes/(.*?)"\n(.*?)```', MANUAL, re.DOTALL)
    for name, text in examples:
        write(tmp_path / name, text)
    assert len(read_recipes([tmp_path])) == 3


def test_the_manual_names_every_shipped_model():
    assert [name for name in read_recipes([SHIPPED_RECIPES]) if f"`{name}`" not in MANUAL] == []
