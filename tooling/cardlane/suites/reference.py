"""Check an engine's tokens against an independent reference: transformers on the CPU."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
import transformers

from cardlane.suites.models import Model

# The tolerance is in logits. Rounding to 16 bits adds to it, in proportion to the logit's size.
BASE_TOLERANCE = 0.1
ROUNDING_STEPS = 2
# Above this, float32 weights might not fit into the host's memory.
MOST_FLOAT32_PARAMETERS = 4e9


@dataclass(frozen=True)
class WrongToken:
    """A token whose logit is further below the reference's highest logit than the tolerance allows."""

    position: int
    token: int
    best_token: int
    gap: float
    tolerance: float


class Reference:
    """A model in transformers, on the CPU."""

    def __init__(self, model: Model) -> None:
        self.network = transformers.AutoModelForCausalLM.from_pretrained(model.folder, dtype="auto")
        self.network.requires_grad_(False)
        if self.network.num_parameters() <= MOST_FLOAT32_PARAMETERS:
            self.network.float()
        engine_dtype = getattr(torch, model.dtype)
        self.relative_tolerance = ROUNDING_STEPS * torch.finfo(engine_dtype).eps

    def find_wrong_token(self, prompt: Sequence[int], tokens: Sequence[int]) -> WrongToken | None:
        """Return the first of an engine's tokens that the reference wouldn't choose.

        Each token is judged on the engine's own prefix, so a near-tie that falls the other way spoils no later token.
        """
        output = self.network(torch.tensor([[*prompt, *tokens]]))
        # The logits at one position choose the token at the next.
        all_logits = output.logits[0, len(prompt) - 1 : -1].float()
        for position, (token, logits) in enumerate(zip(tokens, all_logits, strict=True)):
            gap = float(logits.max() - logits[token])
            tolerance = BASE_TOLERANCE + self.relative_tolerance * float(logits.max().abs())
            # Written with `not`, so that NaN counts as wrong.
            if not gap <= tolerance:
                return WrongToken(position, token, int(logits.argmax()), gap, tolerance)
        return None

    def assert_right(
        self, prompt: Sequence[int], tokens: Sequence[int], count: int, subject: str, hint: str = ""
    ) -> None:
        """Fail unless there are `count` tokens and all are right. `subject` says what gave the tokens."""
        __tracebackhide__ = True
        if len(tokens) != count:
            raise AssertionError(f"{subject} gave {len(tokens)} tokens, not the {count} that were asked for.")
        wrong = self.find_wrong_token(prompt, tokens)
        if wrong is not None:
            raise AssertionError(
                f"{subject} gave wrong tokens. At position {wrong.position}, token {wrong.token} is {wrong.gap:.2f} "
                f"logits below transformers' best token, {wrong.best_token}. The tolerance is {wrong.tolerance:.2f}. "
                f"{hint}\nprompt {list(prompt)}, tokens {list(tokens)}"
            )
