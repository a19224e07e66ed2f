"""Build tiny models for the runner: `python -m cardlane.tiny_models FOLDER`, with a JSON table of recipes on stdin.

The model of each key goes into FOLDER/KEY, which appears in one step and only when it is whole. For a model that can't
be built, the cause goes into FOLDER/KEY.error, and the others are still built.
"""

import json
import shutil
import sys
from pathlib import Path

from cardlane.tiny_models.recipe import Recipe, RecipeError

# transformers imports these where they are installed, though building needs none. A torchvision that was built for
# CUDA even fails to import beside a CPU build of torch.
UNWANTED_PACKAGES = ("scipy", "sklearn", "torch_npu", "torchvision", "triton")


def main() -> None:
    for package in UNWANTED_PACKAGES:
        sys.modules[package] = None  # type: ignore[assignment]
    import transformers

    from cardlane.tiny_models.build import build_model

    store = Path(sys.argv[1])
    recipes = json.load(sys.stdin)
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    for key, values in recipes.items():
        draft = store / f"{key}.draft"
        shutil.rmtree(draft, ignore_errors=True)
        try:
            build_model(Recipe(**values), draft)
        except (OSError, ImportError, MemoryError):
            # A full disk or a broken environment says nothing about the recipe, and the next run must try again.
            raise
        except Exception as error:
            shutil.rmtree(draft, ignore_errors=True)
            (store / f"{key}.error").write_text(_describe(error), encoding="utf-8")
        else:
            draft.rename(store / key)


def _describe(error: Exception) -> str:
    if isinstance(error, RecipeError):
        return str(error)
    # transformers checks a config in many places, and raises errors of any class.
    return f"{type(error).__name__}: {error}"


if __name__ == "__main__":
    main()
