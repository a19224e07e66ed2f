"""Read how many cards a script uses that starts its own ranks, from its arguments and their defaults."""

import ast
import functools
import re
from collections.abc import Sequence

from cardlane.adopt.init.from_ci.machines import MOST_CARDS
from cardlane.python_source import parse_python

_SIZE_OPTION = re.compile(
    r"--(world[-_]size|n(um)?[-_]?(proc(s|esses)?|ranks|npus?|gpus?|devices|cards)([-_]per[-_]node)?)", re.IGNORECASE
)
# Without such a word, the processes may only be workers that load data.
_STARTS_RANKS = re.compile(rb"torch\.distributed|torch\.multiprocessing|init_process_group|hccl|torchrun")
# As in a trainer's `trainer.n_gpus_per_node=8`.
_CARDS_PER_NODE = re.compile(r"[\w.+-]*(gpus|npus|devices|nproc)[-_]per[-_]node=([0-9]{1,2})")


def read_script_size(source: bytes, args: Sequence[str]) -> int | None:
    """Return the value of a Python script's option such as `--num-processes`, or else that option's default."""
    if not _STARTS_RANKS.search(source):
        return None
    for position, word in enumerate(args):
        option, has_value, value = word.partition("=")
        if _SIZE_OPTION.fullmatch(option):
            if not has_value:
                value = "".join(args[position + 1 : position + 2])
            return _parse_size(value)
    return _read_default_size(source)


def read_fewest_cards(words: Sequence[str]) -> int:
    """Return the largest number of cards for each host that a command's settings name, or 1."""
    sizes = [_parse_size(found[2]) for found in map(_CARDS_PER_NODE.fullmatch, words) if found]
    return max(filter(None, sizes), default=1)


@functools.lru_cache(maxsize=64)
def _read_default_size(source: bytes) -> int | None:
    try:
        tree = parse_python(source)
    except SyntaxError:
        return None
    for node in ast.walk(tree):
        if not isinstance(node, ast.Call):
            continue
        names = [argument.value for argument in node.args if isinstance(argument, ast.Constant)]
        if any(_SIZE_OPTION.fullmatch(str(name)) for name in names):
            for keyword in node.keywords:
                if keyword.arg == "default" and isinstance(keyword.value, ast.Constant):
                    return _parse_size(str(keyword.value.value))
    return None


def _parse_size(text: str) -> int | None:
    if re.fullmatch(r"[1-9][0-9]?", text) and int(text) <= MOST_CARDS:
        return int(text)
    return None
