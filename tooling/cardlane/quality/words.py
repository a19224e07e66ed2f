"""Tell the paths among a tool's arguments from its options."""

import os
from collections.abc import Collection, Sequence

from cardlane.errors import UsageError


def split_paths(
    words: Sequence[str], path_options: Collection[str], text_options: Collection[str] = ()
) -> tuple[list[str], list[str]]:
    """The paths, made absolute because they count from where the user stands, and the other words.

    The value of one of `path_options` is made absolute too, and stays with it. That of `text_options` stays as it is.
    """
    paths: list[str] = []
    rest: list[str] = []
    for previous, word in zip(["", *words], words, strict=False):
        path, mark, node = word.partition("::")
        may_be_value = previous.startswith("-") and "=" not in previous
        if word.startswith("-") or not path or previous in text_options or (may_be_value and not os.path.exists(path)):
            rest.append(word)
        elif not os.path.exists(path):
            raise UsageError(f"{path} doesn't exist. Paths count from the current folder, {os.getcwd()}.")
        else:
            (rest if previous in path_options else paths).append(os.path.abspath(path) + mark + node)
    return paths, rest
