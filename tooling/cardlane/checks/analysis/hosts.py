"""Tell whether a YAML file describes a job that has several hosts to itself."""

import re
from typing import Any

from cardlane.checks.analysis.launches import options_in
from cardlane.checks.analysis.server_yaml import command_lines
from cardlane.checks.values import as_integer, walk

_HOST_COUNT_NAME = re.compile(r"(n|n_|num_?)(nodes|hosts|machines)|(node|host)_(count|num)", re.IGNORECASE)


def needs_several_hosts(documents: list[Any]) -> bool:
    """Tell whether a key or an option, such as `num_nodes` or `--nnodes`, asks for more than one host."""
    for part in walk(documents):
        if isinstance(part, dict) and any(_asks_for_several(name, value) for name, value in part.items()):
            return True
    return any(_asks_for_several(*option) for words in command_lines(documents) for option in options_in(words))


def _asks_for_several(name: Any, value: Any) -> bool:
    if not _HOST_COUNT_NAME.fullmatch(str(name).replace("-", "_")):
        return False
    return (as_integer(value) or 1) > 1
