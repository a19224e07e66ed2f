"""transformers on the CPU, as the independent judge of an engine's tokens."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
import transformers

from cardlane.suites.models import Model

# In logits. Rounding to 16 bits adds to it, in proportion to the logit's size.
BASE_TOLERANCE = 0.1
ROUNDING_STEPS = 2
# Above this, float32 weights might not fit into the host's memory.
MOST_FLOAT32_PARAMETERS = 4e9


@dataclass(frozen=True)
class Miss:
    position: int
    token: int
    best: int
    gap: float
    tolerance: float


class Reference:
    def __init__(self, model: Model) -> None:
        self.network = transformers.AutoModelForCausalLM.from_pretrained(model.folder, dtype="auto").requires_grad_(
            False
        )
        if self.network.num_parameters() <= MOST_FLOAT32_PARAMETERS:
            self.network.float()
        self.rounding = ROUNDING_STEPS * torch.finfo(getattr(torch, model.dtype)).eps

    def first_miss(self, prompt: Sequence[int], tokens: Sequence[int]) -> Miss | None:
        """Each token is judged on the engine's own prefix, so a near-tie that falls the other way spoils no other."""
        logits = self.network(torch.tensor([[*prompt, *tokens]])).logits[0, len(prompt) - 1 : -1].float()
        for position, (token, scores) in enumerate(zip(tokens, logits, strict=True)):
            gap, tolerance = (
                float(scores.max() - scores[token]),
                BASE_TOLERANCE + self.rounding * float(scores.max().abs()),
            )
            if not gap <= tolerance:
                return Miss(position, token, int(scores.argmax()), gap, tolerance)
        return None

    def assert_right(self, prompt: Sequence[int], tokens: Sequence[int], count: int, who: str, hint: str = "") -> None:
        __tracebackhide__ = True
        if len(tokens) != count:
            raise AssertionError(f"{who} gave {len(tokens)} tokens, not the {count} that were asked for.")
        if miss := self.first_miss(prompt, tokens):
            raise AssertionError(
                f"{who} gave wrong tokens. At position {miss.position}, token {miss.token} lies {miss.gap:.2f} logits "
                f"below transformers' best, {miss.best}; the tolerance is {miss.tolerance:.2f}. {hint}\n"
                f"prompt {list(prompt)}, tokens {list(tokens)}"
            )
