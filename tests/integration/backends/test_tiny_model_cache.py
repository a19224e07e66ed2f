"""The cache of tiny models. A script stands in for the target Python, because the real builder needs torch."""

import concurrent.futures
import os
import pickle
import sys
import textwrap
from pathlib import Path

import pytest

from cardlane.backends.virtual.models import tiny_model_variables
from cardlane.config import load_project
from cardlane.errors import HostError, UsageError

TARGET_PYTHON = """
    import json, os, pathlib, sys

    if sys.argv[1] == "-c":
        print("cardlane-answer:" + json.dumps([os.environ.get("VERSIONS")]))
        sys.exit()
    store = pathlib.Path(sys.argv[-1])
    for key, recipe in json.load(sys.stdin).items():
        if recipe["name"] == os.environ.get("DIE_AT"):
            sys.exit("no space left")
        if recipe["name"] == os.environ.get("REFUSE"):
            (store / f"{key}.error").write_text("no such class")
            continue
        (store / key / "made-up-images").mkdir(parents=True)
        (store / key / "config.json").write_text(json.dumps(recipe["config"]))
        for image in recipe["images"]:
            (store / key / "made-up-images" / image).touch()
        with open(os.environ["BUILT"], "a") as built:
            print(recipe["name"], file=built)
"""
CONFIG = """
    [tool.cardlane.virtual]
    tiny-models = true
    recipes = ["own.toml"]
"""
RECIPE = """
    version = 1
    architecture = "LlamaForCausalLM"

    [models."own/model-1.5"]
    config.hidden_size = 64

    [models.ownerless]
"""


class Cache:
    def __init__(self, root):
        self.root = root
        self.python = root / "python"
        self.python.write_text(f"#!{sys.executable} -IS\n{textwrap.dedent(TARGET_PYTHON)}")
        self.python.chmod(0o755)
        (root / "pyproject.toml").write_text(CONFIG)
        (root / "own.toml").write_text(RECIPE)

    def serve(self, **variables):
        env = {**os.environ, "BUILT": str(self.root / "built"), **variables}
        return tiny_model_variables(load_project(self.root), self.python, env)

    def take_built_names(self):
        names = (self.root / "built").read_text().split()
        (self.root / "built").write_text("")
        return names


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("CARDLANE_CACHE_DIR", str(tmp_path / "cache"))
    return Cache(tmp_path)


def own_config(variables):
    repository = Path(variables["HF_HUB_CACHE"], "models--own--model-1.5")
    return repository / "snapshots" / (repository / "refs/main").read_text() / "config.json"


def test_both_hubs_serve_the_same_file_from_cardlanes_cache(cache):
    variables = cache.serve(HF_HUB_CACHE="/users/own", HF_HUB_OFFLINE="0")
    assert variables.pop("HF_HUB_OFFLINE") == "1"
    assert all(Path(folder).is_relative_to(cache.root / "cache") for folder in variables.values())
    assert own_config(variables).read_text() == '{"hidden_size": 64}'
    for spelling in ("model-1.5", "model-1___5"):
        folder = Path(variables["MODELSCOPE_CACHE"], "models/own", spelling)
        assert (folder / "config.json").resolve() == own_config(variables).resolve()
        assert pickle.loads((folder / ".msc").read_bytes()) == [{"Path": "config.json", "Revision": "master"}]
    assert Path(variables["VLLM_ASSETS_CACHE"], "vllm_public_assets/cherry_blossom.jpg").exists()


def test_only_what_changed_is_built_again(cache):
    before = cache.serve()
    everything = cache.take_built_names()
    assert cache.serve() == before
    assert cache.take_built_names() == []

    (cache.root / "own.toml").write_text(RECIPE.replace("64", "32") + "# a comment")
    after = cache.serve()
    assert cache.take_built_names() == ["own/model-1.5"]
    assert "32" in own_config(after).read_text()
    assert "64" in own_config(before).read_text()

    cache.serve(VERSIONS="newer")
    assert cache.take_built_names() == everything


def test_runs_at_the_same_time_build_each_model_once(cache):
    with concurrent.futures.ThreadPoolExecutor() as pool:
        first, second = pool.map(lambda _: cache.serve(), range(2))
    assert first == second
    names = cache.take_built_names()
    assert len(names) == len(set(names))


def test_a_build_that_died_is_continued(cache):
    with pytest.raises(HostError, match="no space left"):
        cache.serve(DIE_AT="own/model-1.5")
    cache.take_built_names()
    assert own_config(cache.serve()).exists()
    assert cache.take_built_names() == ["own/model-1.5", "ownerless"]


def test_a_python_without_torch_is_named(cache):
    cache.python.write_text("#!/bin/sh\necho 'PackageNotFoundError: torch' >&2; exit 1")
    with pytest.raises(HostError, match="could not build the tiny models: PackageNotFoundError: torch"):
        cache.serve()


def test_a_recipe_of_the_project_must_build(cache):
    with pytest.raises(UsageError, match=r"own\.toml: ownerless can't be built: no such class"):
        cache.serve(REFUSE="ownerless")


def test_a_shipped_recipe_that_does_not_build_is_left_out(cache, capsys):
    variables = cache.serve(REFUSE="Qwen/Qwen3-8B")
    assert "There will be no tiny Qwen/Qwen3-8B: no such class" in capsys.readouterr().err
    assert not Path(variables["HF_HUB_CACHE"], "models--Qwen--Qwen3-8B").exists()


def test_a_wrong_recipe_is_an_error_of_usage(cache):
    (cache.root / "own.toml").write_text("version = 2")
    with pytest.raises(UsageError, match="reads only version 1"):
        cache.serve()
