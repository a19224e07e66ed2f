"""The calls in a trace that start an engine, a server, a command or ranks."""

import functools
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from cardlane.checks.interpreter.library import words_of
from cardlane.checks.interpreter.objects import Call, CallResult, Trace
from cardlane.checks.interpreter.operators import as_text, entries_of
from cardlane.checks.values import UNKNOWN, is_known_text, walk, with_location_of

Kind = Literal["engine", "command", "ranks", "process", "declared"]

ENGINES = ("LLM", "AsyncLLM", "from_engine_args")
COMMANDS = ("Popen", "run", "call", "check_call", "check_output", "getoutput", "system", "popen")
RANKS = ("spawn", "start_processes", "run_ranks", "run_data_parallel")
JOINING = ("init_process_group", "init_distributed_environment")
# A helper whose way to a launch can't be followed is known by its name.
_LAUNCHER_NAME = re.compile(r"(?!_?(Mock|Fake|Dummy|Stub))\w*(Runner|Server|LLM)|vllm_(runner|server)")
_SHORT_OPTIONS = {"-tp": "tp", "-dp": "dp", "-pp": "pp", "-pcp": "pcp", "-dpl": "data_parallel_size_local"}


@dataclass(frozen=True)
class Launch:
    kind: Kind
    call: Call
    words: list[Any]
    # Keywords and the command line's options alike, with underscores.
    settings: dict[Any, Any]
    env: dict[Any, Any]


def is_mocked(call: Call, trace: Trace) -> bool:
    return not trace.patched.isdisjoint(call.name.replace("()", "").split(".")) or "mock" in call.name.lower()


def launches(trace: Trace, declared: Mapping[str, object]) -> list[Launch]:
    found: list[Launch] = []
    # Inner calls come last, and tell more than the helpers around them.
    explained: set[Call] = set()
    for call in reversed(trace.calls):
        kind = None if call in explained else _kind(call.name, call.parameters is None)
        if call.short_name in declared:
            kind = "declared"
        if kind and not is_mocked(call, trace):
            found.append(_launch(kind, call))
            explained.update(helpers_around(call))
    return [
        it for it in reversed(found) if not any(helper.short_name in declared for helper in helpers_around(it.call))
    ]


def helpers_around(call: Call) -> Iterator[Call]:
    while call.context.helper:
        yield (call := call.context.helper)


def options_in(words: list[Any]) -> Iterator[tuple[str, Any]]:
    for word, following in zip(words, [*words[1:], UNKNOWN], strict=False):
        if isinstance(word, str) and word.startswith("-"):
            option, *value = re.split(r"[= ]", word, maxsplit=1)
            if is_known_text(option):
                name = _SHORT_OPTIONS.get(option) or option.lstrip("-").replace("-", "_")
                yield name, with_location_of(word, value[0]) if value else following


@functools.cache
def _kind(name: str, is_outside: bool) -> Kind | None:
    module, _, short_name = name.rpartition(".")
    if is_outside and (
        (module in ("subprocess", "os") and short_name in COMMANDS) or short_name.startswith("create_subprocess_")
    ):
        return "command"
    if is_outside and short_name in (*RANKS, "Process") and module not in ("psutil", "pexpect"):
        return "process" if short_name == "Process" else "ranks"
    if short_name in ENGINES or _LAUNCHER_NAME.fullmatch(short_name):
        return "command" if "server" in short_name.lower() else "engine"
    return None


def _launch(kind: Kind, call: Call) -> Launch:
    given = [*call.args, *call.keywords.values()]
    words: list[Any] = []
    if call.short_name == "create_subprocess_exec":
        words = call.args
    elif kind in ("command", "declared"):
        for value in given:
            words += words_of(value) if isinstance(value, str) else value if isinstance(value, list) else ()
    if "-c" in words[1:2] and isinstance(words[-1], str) and as_text(words[0]).endswith("sh"):
        words = words_of(words[-1])
    settings = {key: value for key, value in (call.parameters or {}).items() if "port" not in str(key)} | call.keywords
    settings |= entries_of(call.keywords.get("settings", {})) | dict(options_in(words))
    if call.short_name == "from_engine_args" and isinstance(engine_args := call.argument(0, "engine_args"), CallResult):
        settings |= engine_args.call.keywords
    tables = (
        walk(given) if kind in ("process", "ranks") else (it for key, it in call.keywords.items() if "env" in str(key))
    )
    env = {
        key: value for table in tables if isinstance(table, dict) for key, value in table.items() if str(key).isupper()
    }
    for word in words:
        if isinstance(word, str) and (assignment := re.fullmatch(r"([A-Z_]+)=(.*)", word)):
            env[assignment[1]] = with_location_of(word, assignment[2])
    return Launch(kind, call, words, settings, env)
