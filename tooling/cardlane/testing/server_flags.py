"""Build the arguments of `vllm serve`, and check them before the server starts."""

import json
import math
import shlex
from collections.abc import Mapping, Sequence
from typing import Any

from cardlane.testing.lease import require_cards

# The sizes whose product is the number of cards. If several flags of one size are given, the first one here wins.
_FLAGS_BY_PARALLEL_SIZE = {
    "tp": ("--tensor-parallel-size", "-tp"),
    "pp": ("--pipeline-parallel-size", "-pp"),
    "dp": ("--data-parallel-size-local", "-dpl", "--data-parallel-size", "-dp"),
    "pcp": ("--prefill-context-parallel-size", "-pcp"),
}


def build_arguments(settings: Mapping[str, Any], args: Sequence[object]) -> list[str]:
    """Return the flags for `LLM`'s keyword arguments, followed by `args`. One string is split as a shell would."""
    arguments = []
    for name, value in settings.items():
        arguments.extend(_convert_setting(name, value))
    if isinstance(args, str):
        arguments.extend(shlex.split(args))
    else:
        arguments.extend(str(argument) for argument in args)
    return arguments


def check_arguments(arguments: Sequence[str]) -> None:
    """Refuse arguments that name a host or a port, or that need more cards than the lease has."""
    __tracebackhide__ = True
    flags = _parse_flags(arguments)
    if "--host" in flags or "--port" in flags:
        raise ValueError("vllm_server chooses the host and the port. Read them from the server's `url` and `port`.")
    sizes = _find_parallel_sizes(flags)
    subject = "A server"
    if sizes:
        subject += " with " + " x ".join(f"{name} {size}" for name, size in sizes.items())
    require_cards(math.prod(sizes.values()), subject)


def _convert_setting(name: str, value: object) -> list[str]:
    flag = name.replace("_", "-")
    if value is None:
        return []
    if value is True:
        return [f"--{flag}"]
    if value is False:
        return [f"--no-{flag}"]
    if isinstance(value, list | tuple):
        items = [str(item) for item in value]
        return [f"--{flag}", *items]
    if isinstance(value, dict):
        return [f"--{flag}={json.dumps(value)}"]
    return [f"--{flag}={value}"]


def _parse_flags(arguments: Sequence[str]) -> dict[str, str]:
    """Take every argument for a flag, and return its value: what follows its `=`, or else the next argument."""
    flags = {}
    for index, argument in enumerate(arguments):
        flag, equals, value = argument.partition("=")
        if not equals and index + 1 < len(arguments):
            value = arguments[index + 1]
        flags[flag.replace("_", "-")] = value
    return flags


def _find_parallel_sizes(flags: Mapping[str, str]) -> dict[str, int]:
    """Return the parallel sizes that the flags set to a number other than 1."""
    sizes = {}
    for name, spellings in _FLAGS_BY_PARALLEL_SIZE.items():
        values = [flags[flag] for flag in spellings if flag in flags]
        if values and values[0].isdecimal() and values[0] != "1":
            sizes[name] = int(values[0])
    return sizes
