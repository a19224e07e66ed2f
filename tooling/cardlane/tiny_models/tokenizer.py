"""Make the tokenizer of the tiny models.

Tests choose `max_model_len` for the real tokenizer, so a token for each byte would make their prompts too long. This
one is a byte-level BPE that is learnt from a list of common words, from numbers and from the layout of plain text.
It reads nothing of the project, so a prompt has the same tokens on every host and after every edit of a test.
"""

import functools
import itertools
import json
import string
from pathlib import Path
from typing import Any

import transformers
from tokenizers import Regex, Tokenizer, decoders, models, pre_tokenizers, processors, trainers

from cardlane.tiny_models.recipe import RecipeError
from cardlane.tiny_models.stages import STAGES, stage_tokens

VOCABULARY_SIZE = 2560
# The last ids are for a recipe's own tokens, such as the mark of an image.
RECIPE_TOKENS = 32

PAD = "<|endoftext|>"
START = "<|im_start|>"
END = "<|im_end|>"
COMMON_TOKENS = (PAD, START, END)

# A piece is a word, up to three digits, marks with the spaces before them, or white space. No token spans two pieces.
PIECES = r" ?\p{L}+| ?\p{N}{1,3}| *[^\s\p{L}\p{N}]+\n*|\s+(?!\S)|\s+"

CHAT_TEMPLATE = (
    "{% for message in messages %}<|im_start|>{{ message.role }}\n"
    "{% if message.content is string %}{{ message.content }}"
    "{% else %}{% for part in message.content %}"
    "{% if part.type == 'text' %}{{ part.text }}"
    "{% elif 'image' in part.type %}<|vision_start|><|image_pad|><|vision_end|>{% endif %}"
    "{% endfor %}{% endif %}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


def make_tokenizer(own_tokens: list[str]) -> Any:
    """Return a tokenizer of exactly `VOCABULARY_SIZE` tokens, in which each of `own_tokens` is one special token."""
    if len(own_tokens) > RECIPE_TOKENS:
        raise RecipeError(f"tokens has {len(own_tokens)} entries, and the limit is {RECIPE_TOKENS}.")
    tokenizer = Tokenizer.from_str(_learn_tokens())
    tokenizer.add_special_tokens(own_tokens)
    unused = range(tokenizer.get_vocab_size(), VOCABULARY_SIZE)
    tokenizer.add_special_tokens([f"<|unused_{number}|>" for number in unused])
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer,
        eos_token=END,
        pad_token=PAD,
        chat_template=CHAT_TEMPLATE,
    )


def adapt_to_encoder(tokenizer: Any, token_types: int) -> None:
    """Make the tokenizer behave as BERT's does: it marks the ends of a text, and which of two texts a token is in."""
    # Where there is a chat template, sentence-transformers applies it to a pair of texts and vLLM doesn't.
    tokenizer.chat_template = None
    tokenizer.backend_tokenizer.post_processor = processors.TemplateProcessing(
        single=f"{END} $A {END}",
        pair=f"{END} $A {END} $B:1 {END}:1",
        special_tokens=[(END, tokenizer.convert_tokens_to_ids(END))],
    )
    if token_types > 1:
        tokenizer.init_kwargs["model_input_names"] = ["input_ids", "token_type_ids", "attention_mask"]
        tokenizer.model_input_names = tokenizer.init_kwargs["model_input_names"]


@functools.cache
def _learn_tokens() -> str:
    """Return the tokenizer that all models share, as JSON."""
    output_tokens = [token for stage in range(STAGES) for token in stage_tokens(stage)]
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [
            pre_tokenizers.Split(Regex(PIECES), behavior="isolated"),
            pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
        ]
    )
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=VOCABULARY_SIZE - RECIPE_TOKENS - len(output_tokens),
        special_tokens=list(COMMON_TOKENS),
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator(_sample_pieces(), trainer)

    # No merge leads to these, so no prompt has them.
    content = json.loads(tokenizer.to_str())
    vocabulary = content["model"]["vocab"]
    for token in output_tokens:
        vocabulary[token] = len(vocabulary)
    return json.dumps(content)


def _sample_pieces() -> list[str]:
    """Return pieces of text to learn from. The more often a piece occurs, the sooner it becomes one token."""
    words = Path(__file__).with_name("words.txt").read_text(encoding="utf-8").split()
    pieces = []
    for word in words:
        pieces += [f" {word}"] * 4
        pieces.append(word)
    for word in words[:100]:
        pieces += [word, word.capitalize(), f" {word.capitalize()}"] * 4

    others = [f"{number:02}" for number in range(100)]
    others += [f" {character}" for character in string.ascii_letters + string.digits + string.punctuation]
    others += [f"{mark}\n" for mark in ".,:?!"]
    others += ["\n\n", " |\n"]
    for width in range(2, 17):
        others += [" " * width, " " * width + "|", "-" * width]
    # Syllables, for the names and the rare words that the list lacks.
    for consonant, vowel in itertools.product("bcdfghjklmnprstvw", "aeiou"):
        others += [consonant + vowel, vowel + consonant, f" {consonant.upper()}{vowel}"]
    return pieces + others * 5
