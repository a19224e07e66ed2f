"""Lay out built tiny models as a Hugging Face cache and a ModelScope cache."""

import os
import pickle
import shutil
from collections.abc import Mapping
from pathlib import Path

from cardlane.tiny_models.recipe import IMAGE_FOLDER


def hub_variables(hub: Path) -> dict[str, str]:
    """Return the variables that send the clients of both hubs to this folder."""
    return {
        "CARDLANE_TINY_MODELS": str(hub),
        "HF_HUB_CACHE": str(hub / "hf"),
        # Where the user has set it, sentence-transformers prefers it to the cache above.
        "SENTENCE_TRANSFORMERS_HOME": str(hub / "hf"),
        "HF_MODULES_CACHE": str(hub / "hf-modules"),
        "MODELSCOPE_CACHE": str(hub / "modelscope"),
        # ModelScope's client writes a file there even when it is offline.
        "MODELSCOPE_CREDENTIALS_PATH": str(hub / "modelscope-session"),
        "VLLM_ASSETS_CACHE": str(hub / "vllm-assets"),
        # Online, the hubs' clients would download the real model over the tiny one.
        "HF_HUB_OFFLINE": "1",
    }


def assemble_hub(models: Mapping[str, str], store: Path, hub: Path) -> None:
    """Make the folder `hub` in one step. `models` has the key of each model in `store`, by the model's name."""
    draft = hub.with_suffix(".draft")
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir(parents=True)
    for name, key in models.items():
        repository = draft / "hf" / f"models--{name.replace('/', '--')}"
        snapshot = repository / "snapshots" / key
        shutil.copytree(store / key, snapshot, copy_function=_link_or_copy)
        (repository / "refs").mkdir()
        (repository / "refs/main").write_text(key, encoding="utf-8")
        _add_to_modelscope(name, snapshot, draft / "modelscope/models")
        _add_images(snapshot, draft / "vllm-assets/vllm_public_assets")
    draft.rename(hub)


def _add_images(snapshot: Path, cache: Path) -> None:
    """Put the model's made-up pictures where vLLM's `ImageAsset` looks before it downloads one."""
    cache.mkdir(parents=True, exist_ok=True)
    for image in snapshot.glob(f"{IMAGE_FOLDER}/*"):
        shutil.copy(image, cache)


def _link_or_copy(source: str, destination: str) -> None:
    try:
        os.link(source, destination)
    except OSError:
        # Some file systems have no hard links.
        shutil.copy(source, destination)


def _add_to_modelscope(name: str, snapshot: Path, cache: Path) -> None:
    """Give the model a folder of links. ModelScope's client writes into that folder whenever it looks a model up."""
    owner, _, model = name.rpartition("/")
    if not owner:
        # ModelScope has no model without an owner.
        return
    folder = cache / owner / model.replace(".", "___")
    folder.mkdir(parents=True)
    index = []
    for file in sorted(snapshot.iterdir()):
        (folder / file.name).symlink_to(os.path.relpath(file, folder))
    for file in sorted(snapshot.rglob("*")):
        if file.is_file():
            index.append({"Path": file.relative_to(snapshot).as_posix(), "Revision": "master"})
    (folder / ".msc").write_bytes(pickle.dumps(index, protocol=4))
    if folder.name != model:
        (cache / name).symlink_to(folder.name)
