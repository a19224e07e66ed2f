"""A model as its files store it."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from safetensors.torch import load_file, save_file
from torch import Tensor

ENCODER_WEIGHT = re.compile(r"visual|vision|audio|\bvit\b")


@dataclass
class Checkpoint:
    """The content of config.json, and the weights under the names that they have on disk."""

    config: dict[str, Any]
    weights: dict[str, Tensor]

    @classmethod
    def read(cls, folder: Path) -> "Checkpoint":
        config = json.loads((folder / "config.json").read_text(encoding="utf-8"))
        # The loaded tensors map the file, which `write` replaces.
        weights = {name: weight.clone() for name, weight in load_file(folder / "model.safetensors").items()}
        return cls(config, weights)

    def write(self, folder: Path) -> None:
        write_json(folder / "config.json", self.config)
        save_file(self.weights, folder / "model.safetensors", metadata={"format": "pt"})

    @property
    def text_config(self) -> dict[str, Any]:
        """Return the fields of the language model, which a multimodal model keeps in a table of their own."""
        fields: dict[str, Any] = self.config.get("text_config", self.config)
        return fields

    def text_weights(self) -> dict[str, Tensor]:
        """Return the weights of the language model, without those of an encoder for images or sound."""
        return {name: weight for name, weight in self.weights.items() if not ENCODER_WEIGHT.search(name)}


def write_json(file: Path, content: object) -> None:
    file.parent.mkdir(exist_ok=True)
    file.write_text(json.dumps(content, indent=2) + "\n", encoding="utf-8")
