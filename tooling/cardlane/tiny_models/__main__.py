"""Build tiny models for the runner: `python -m cardlane.tiny_models FOLDER`, with a JSON table of recipes on stdin.

The model of each key goes into FOLDER/KEY, which appears in one step and only when it is whole. For a model that can't
be built, the cause goes into FOLDER/KEY.error, and the others are still built.
"""

import fcntl
import json
import shutil
import sys
from pathlib import Path

from safetensors import SafetensorError

from cardlane.tiny_models.recipe import Recipe, RecipeError

# transformers imports these where they are installed, though building needs none. A torchvision that was built for
# CUDA even fails to import beside a CPU build of torch.
UNWANTED_PACKAGES = ("scipy", "sklearn", "torch_npu", "torchvision", "triton")


def main() -> None:
    store = Path(sys.argv[1])
    recipes = json.load(sys.stdin)
    for package in UNWANTED_PACKAGES:
        sys.modules[package] = None  # type: ignore[assignment]
    # The runner has a lock too, but this process goes on building when its runner is killed.
    with open(store / "builder.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        for key, values in recipes.items():
            if not (store / key).exists():
                _store_model(Recipe(**values), store / key)


def _store_model(recipe: Recipe, folder: Path) -> None:
    # Imported late, because it imports transformers.
    from cardlane.tiny_models.build import build_model

    draft = folder.with_suffix(".draft")
    shutil.rmtree(draft, ignore_errors=True)
    try:
        build_model(recipe, draft)
    except (OSError, SafetensorError, ImportError, MemoryError):
        # A full disk or a broken environment says nothing about the recipe, and the next run must try again.
        raise
    except Exception as error:
        shutil.rmtree(draft, ignore_errors=True)
        folder.with_suffix(".error").write_text(_describe(error), encoding="utf-8")
    else:
        draft.rename(folder)


def _describe(error: Exception) -> str:
    if isinstance(error, RecipeError):
        return str(error)
    # transformers checks a config in many places, and raises errors of any class.
    return f"{type(error).__name__}: {error}"


if __name__ == "__main__":
    main()
