"""The order in which a tiny language model writes its tokens.

Every token of a prompt is in stage 0, and after a token of one stage comes a token of the next. In each of the first
stages the context chooses one of several tokens, so even a short answer shows a fault. Then the model goes round a loop
that has one such choice, and only one token in each of its other stages. So a long answer has few chances of a tie.
"""

CHOICE_STAGES = 12
CERTAIN_STAGES = 15
STAGES = 1 + CHOICE_STAGES + CERTAIN_STAGES
CHOICES = "abcdefgh"


def next_stage(stage: int) -> int:
    """Return the stage whose tokens follow those of `stage`."""
    if stage == STAGES - 1:
        return CHOICE_STAGES
    return stage + 1


def stage_tokens(stage: int) -> list[str]:
    """Return the made-up words of a stage, spelt as a byte-level tokenizer stores them: "Ġ" is a space."""
    if stage == 0:
        return []
    if stage <= CHOICE_STAGES:
        return [f"Ġw{stage}{choice}" for choice in CHOICES]
    return [f"Ġw{stage}"]
