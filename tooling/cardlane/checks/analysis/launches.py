"""Find the calls in a trace that start an engine, a server, a command or ranks."""

import functools
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from cardlane.checks.interpreter.calls import RANK_STARTERS
from cardlane.checks.interpreter.operators import as_text, entries_of
from cardlane.checks.interpreter.trace import Call, CallResult, Trace
from cardlane.checks.values import UNKNOWN, is_known_text, split_words, walk, with_location_of
from cardlane.vllm_ascend_project.conventions import RUNNER_CLASS_SUFFIX, RUNNER_FIXTURE

# engine:   vLLM in the caller's own process
# command:  a command line, or a helper that starts a server
# ranks:    one function in several processes
# process:  one function in one child process
# declared: a function that the config names in `launchers`
Kind = Literal["engine", "command", "ranks", "process", "declared"]

ENGINES = ("LLM", "AsyncLLM", "from_engine_args")
# The functions of `subprocess` and `os` that run a command line.
COMMAND_RUNNERS = ("Popen", "run", "call", "check_call", "check_output", "getoutput", "system", "popen")
# A process that calls one of these is a rank of a group.
GROUP_JOINERS = ("init_process_group", "init_distributed_environment")
# If the interpreter can't follow a helper as far as a launch, the helper is known by its name.
_LAUNCHER_NAME = re.compile(
    rf"(?!_?(Mock|Fake|Dummy|Stub))\w*({RUNNER_CLASS_SUFFIX}|Server|LLM)|{RUNNER_FIXTURE}|vllm_server"
)
_SHORT_OPTIONS = {"-tp": "tp", "-dp": "dp", "-pp": "pp", "-pcp": "pcp", "-dpl": "data_parallel_size_local"}
_ASSIGNMENT = re.compile(r"([A-Z_]+)=(.*)")


@dataclass(frozen=True)
class Launch:
    kind: Kind
    call: Call
    # The command line, if there is one.
    words: list[Any]
    # The keywords and the options of the command line. `--max-model-len` is `max_model_len` here.
    settings: dict[Any, Any]
    # The environment variables that this call sets for what it starts.
    env: dict[Any, Any]


def find_launches(trace: Trace, declared: Mapping[str, object]) -> list[Launch]:
    """Return the launches of a trace in their order. `declared` is the config's `launchers`."""
    launches = []
    # An inner call tells more than the helpers around it. It comes after them, so the loop goes backwards.
    explained: set[Call] = set()
    for call in reversed(trace.calls):
        kind: Kind | None
        if call.short_name in declared:
            kind = "declared"
        elif call in explained:
            continue
        else:
            kind = _classify(call.name, call.is_external)
        if kind is None or trace.is_mocked(call):
            continue
        helpers = list(call.enclosing_calls())
        explained.update(helpers)
        # The config says what a declared launcher needs, whatever the launcher does inside.
        if not any(helper.short_name in declared for helper in helpers):
            launches.append(_make_launch(kind, call))
    launches.reverse()
    return launches


def options_in(words: list[Any]) -> Iterator[tuple[str, Any]]:
    """Yield the name and the value of each option in a command line. A flag gets the next word as its value."""
    next_words = [*words[1:], UNKNOWN]
    for word, next_word in zip(words, next_words, strict=False):
        if not isinstance(word, str) or not word.startswith("-"):
            continue
        option, *attached_value = re.split(r"[= ]", word, maxsplit=1)
        if not is_known_text(option):
            continue
        name = _SHORT_OPTIONS.get(option) or option.lstrip("-").replace("-", "_")
        if attached_value:
            yield name, with_location_of(word, attached_value[0])
        else:
            yield name, next_word


@functools.cache
def _classify(name: str, is_external: bool) -> Kind | None:
    module, _, short_name = name.rpartition(".")
    if is_external:
        if module in ("subprocess", "os") and short_name in COMMAND_RUNNERS:
            return "command"
        if short_name.startswith("create_subprocess_"):
            return "command"
        # These two have a `Process` and a `spawn` with other meanings.
        if module not in ("psutil", "pexpect"):
            if short_name == "Process":
                return "process"
            if short_name in RANK_STARTERS:
                return "ranks"
    if short_name not in ENGINES and not _LAUNCHER_NAME.fullmatch(short_name):
        return None
    if "server" in short_name.lower():
        return "command"
    return "engine"


def _make_launch(kind: Kind, call: Call) -> Launch:
    words = _command_line_of(kind, call)
    return Launch(kind, call, words, _settings_of(call, words), _environment_of(kind, call, words))


def _command_line_of(kind: Kind, call: Call) -> list[Any]:
    words: list[Any] = []
    if call.short_name == "create_subprocess_exec":
        words = call.args
    elif kind in ("command", "declared"):
        for value in (*call.args, *call.keywords.values()):
            if isinstance(value, str):
                words += split_words(value)
            elif isinstance(value, list):
                words += value
    # In `bash -c "..."`, the last word is the real command line.
    runs_a_shell = len(words) > 1 and words[1] == "-c" and as_text(words[0]).endswith("sh")
    if runs_a_shell and isinstance(words[-1], str):
        return split_words(words[-1])
    return words


def _settings_of(call: Call, words: list[Any]) -> dict[Any, Any]:
    settings = {}
    for name, value in (call.parameters or {}).items():
        # A helper may never use the default of its port, so only a port that the call passes counts.
        if "port" not in str(name):
            settings[name] = value
    settings.update(call.keywords)
    settings.update(entries_of(call.keywords.get("settings", {})))
    settings.update(options_in(words))
    if call.short_name == "from_engine_args":
        engine_args = call.argument(0, "engine_args")
        if isinstance(engine_args, CallResult):
            settings.update(engine_args.call.keywords)
    return settings


def _environment_of(kind: Kind, call: Call, words: list[Any]) -> dict[Any, Any]:
    if kind in ("process", "ranks"):
        # The child's function may get its variables in any argument.
        candidates = list(walk([*call.args, *call.keywords.values()]))
    else:
        candidates = [value for name, value in call.keywords.items() if "env" in str(name)]

    env = {}
    for candidate in candidates:
        if isinstance(candidate, dict):
            env.update({name: value for name, value in candidate.items() if str(name).isupper()})
    for word in words:
        if not isinstance(word, str):
            continue
        assignment = _ASSIGNMENT.fullmatch(word)
        if assignment:
            name, value = assignment.groups()
            env[name] = with_location_of(word, value)
    return env
