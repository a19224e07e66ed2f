"""Count the cards that the servers in a YAML or JSON file need. A wrong count must be too high, never too low."""

import math
import re
import string
from collections.abc import Mapping
from typing import Any

from cardlane.checks.analysis.card_demand import NODE_COUNTS, engine_factors
from cardlane.checks.analysis.devices import device_ids
from cardlane.checks.analysis.launches import options_in
from cardlane.checks.documents import mapping
from cardlane.checks.values import as_integer, split_words, walk
from cardlane.devices.visibility import VISIBLE_DEVICES
from cardlane.vllm_ascend_project.conventions import SERVER_COMMAND_KEYS

# The entries under such a key run one after the other.
_CASES_KEY = re.compile(r"case|test|scenario|variant|benchmark|suite")
# The items of a list under such a key run at the same time. Those of any other list are cases.
_SERVERS_KEY = re.compile(r"server|service|instance|deploy|worker|stage|node|replica|engine|prefill|decode")
# Such a key only defines something for the rest of the file.
_TEMPLATE_KEY = re.compile(r"_|\.|x-")
# Such a key states the cards of the whole job.
_TOTAL_KEY = re.compile(r"(n|num)_?(npu|gpu|card|device)s?(_per_node)?|(npus?|gpus?|nproc)_per_node|world_size")
_HOST_COUNTS = (*NODE_COUNTS, "num_nodes")


class _UnknownSizeError(Exception):
    """A size isn't a number, or the file is for several hosts."""


def count_cards(documents: list[Any], env: Mapping[str, str] | None = None) -> int | None:
    """Return the most cards that a file uses at once, or None if it doesn't say. `env` fills in `$NAME`."""
    try:
        cards = max((_count(document, "", env or {}) for document in documents), default=0)
        if not cards:
            return None
        return max(cards, _find_stated_total(documents))
    except _UnknownSizeError:
        return None


def _count(value: Any, key: str, env: Mapping[str, str]) -> int:
    """Count the cards of a value that stands under a key. It is 0 if the value starts no server."""
    if isinstance(value, dict):
        return _count_mapping(value, env)
    words = _as_command(value)
    if words:
        return _count_command(words, key, env)
    if not isinstance(value, list):
        return 0
    counts = [_count(item, key, env) for item in value]
    if _runs_items_at_once(key):
        return sum(counts)
    return max(counts, default=0)


def _count_mapping(entries: dict[str, Any], env: Mapping[str, str]) -> int:
    settings = {_normalize(name): value for name, value in entries.items()}
    _require_one_host(settings)
    for name, value in settings.items():
        if name.startswith("env"):
            env = {**env, **{name: text for name, text in mapping(value).items() if isinstance(text, str)}}

    # A short name such as `dp` means too many things to count as a key.
    in_turn = [_count_engine({name: value for name, value in settings.items() if "_" in name}, env)]
    at_once = []
    parts_of_cases = {id(part) for name, value in entries.items() if _has_cases(name, value) for part in walk(value)}
    for name, value in _join_continuations(entries).items():
        if _has_cases(name, value):
            in_turn += [_count(case, "", env) for case in _list_cases(value)]
        elif _TEMPLATE_KEY.match(name) or id(value) in parts_of_cases:
            # It is counted where an alias uses it.
            in_turn.append(_count(value, _normalize(name), env))
        else:
            at_once.append(_count(value, _normalize(name), env))
    return max(sum(at_once), *in_turn)


def _has_cases(key: str, value: Any) -> bool:
    """Tell whether the value under a key is a list of cases, or a mapping of cases by their names."""
    if isinstance(value, dict):
        return _CASES_KEY.search(key.lower()) is not None and key.endswith("s") and all(map(mapping, value.values()))
    return isinstance(value, list) and any(map(mapping, value)) and not _runs_items_at_once(key.lower())


def _list_cases(cases: dict[str, Any] | list[Any]) -> list[Any]:
    if isinstance(cases, dict):
        return list(cases.values())
    return cases


def _runs_items_at_once(key: str) -> bool:
    return _SERVERS_KEY.search(key) is not None and not _CASES_KEY.search(key)


def _join_continuations(entries: dict[str, Any]) -> dict[str, Any]:
    """Add a command such as `server_cmd_extra` to the `server_cmd` beside it. The later option wins."""
    joined = dict(entries)
    for name, value in entries.items():
        base = re.sub(r"^(extra|additional)[-_]|[-_](extra|extras|overrides?)$", "", name)
        if base != name and _as_command(value) and _as_command(joined.get(base)):
            joined[base] = _as_command(joined[base]) + _as_command(joined.pop(name))
    return joined


def _as_command(value: Any) -> list[Any]:
    """Return the words of a text or a list that is a command line, or else an empty list."""
    words = []
    if isinstance(value, str):
        words = split_words(value)
    elif isinstance(value, list) and all(isinstance(word, str) for word in value):
        words = value
    if any(re.match(r"--?[a-z]", word) for word in words) or words[:2] == ["vllm", "serve"]:
        return words
    return []


def _count_command(words: list[Any], key: str, env: Mapping[str, str]) -> int:
    settings = dict(options_in(words))
    _require_one_host(settings)
    cards = _count_engine(settings, env)
    is_server = "serve" in words or any(name in key for name in SERVER_COMMAND_KEYS)
    if is_server or any("api_server" in word for word in words):
        return max(cards, 1)
    return cards


def _count_engine(settings: dict[str, Any], env: Mapping[str, str]) -> int:
    # On one host, the ranks that meet at this address are all here.
    settings.pop("data_parallel_address", None)
    sizes = []
    for value in engine_factors(settings).values():
        size = None
        if isinstance(value, str):
            size = as_integer(string.Template(value).safe_substitute(env))
        if not size:
            raise _UnknownSizeError
        sizes.append(size)
    if not sizes:
        return 0
    return math.prod(sizes)


def _require_one_host(settings: dict[str, Any]) -> None:
    if any(as_integer(settings[name]) != 1 for name in _HOST_COUNTS if name in settings):
        raise _UnknownSizeError


def _find_stated_total(documents: list[Any]) -> int:
    """Return the most cards that a file states outright, or names by their ids."""
    totals = [0]
    for part in walk(documents):
        for name, value in mapping(part).items():
            if name == VISIBLE_DEVICES:
                totals += [device_id + 1 for device_id in device_ids(value)]
            elif _TOTAL_KEY.fullmatch(_normalize(name)):
                totals.append(as_integer(value) or 0)
    return max(totals)


def _normalize(key: str) -> str:
    return key.lower().lstrip("-").replace("-", "_")
