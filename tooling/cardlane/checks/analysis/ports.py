"""Find the literal ports that a trace listens on."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from cardlane.checks.analysis.claims import (
    Claim,
    Use,
    certain_launches,
    is_helper_of_exclusive_file,
    is_unused_default,
    joins_a_group,
    listening_calls,
    make_claim,
    program_words,
    runs_on_cards,
)
from cardlane.checks.analysis.launches import GROUP_JOINERS, Launch, options_in
from cardlane.checks.context import CheckContext
from cardlane.checks.interpreter.trace import Call, Trace
from cardlane.checks.values import as_integer, walk, with_location_of

UNPRIVILEGED_PORTS = range(1024, 65536)
# A command with one of these words connects to a port, and doesn't listen on it.
CLIENT_COMMANDS = ("curl", "wget", "ssh", "bench", "nc", "redis-cli")
_PORT_NAME = re.compile(r"(?:.*[_.-])?port(?:_start|_base)?", re.IGNORECASE)
_PORT_IN_ADDRESS = re.compile(r"(?:tcp://)?[^/\s]*:(\d+)")
_PORT_IN_JSON = re.compile(r"""["'](?:\w*_)?port["']\s*:\s*["']?(\d+)""")


def as_port(value: Any) -> int | None:
    """Return the port that a value is or spells, or None if a test can't listen on such a port."""
    number = as_integer(value)
    if number is not None and int(number) in UNPRIVILEGED_PORTS:
        return number
    return None


def named_ports(value: Any) -> Iterator[Any]:
    """Yield each value, at any depth, that a key, an option or a key in a JSON text calls a port."""
    for part in walk(value):
        if isinstance(part, str):
            for number in _PORT_IN_JSON.findall(part):
                yield with_location_of(part, number)
        elif isinstance(part, dict):
            yield from _ports_among(part.items())
        elif isinstance(part, list):
            yield from _ports_among(options_in(part))


def port_claims(context: CheckContext, trace: Trace) -> list[Claim]:
    """Return the literal ports that a trace binds or serves on."""
    claims = []
    for value, test_line in _port_uses(context, trace):
        port = as_port(value)
        if port:
            claims.append(make_claim(str(port), value, test_line))
    if claims and is_helper_of_exclusive_file(context, trace):
        return []
    return claims


def _ports_among(pairs: Iterable[tuple[Any, Any]]) -> Iterator[Any]:
    for name, value in pairs:
        if isinstance(name, str) and _PORT_NAME.fullmatch(name):
            yield value


def _port_uses(context: CheckContext, trace: Trace) -> Iterator[Use]:
    for call in listening_calls(trace):
        for port in _ports_bound_by(call):
            yield port, call.test_line

    launches = certain_launches(context, trace)
    servers = [launch for launch in launches if not _is_client(launch) and not _has_mocked_socket(launch, trace)]
    for launch in servers:
        for port in named_ports(launch.words):
            yield port, launch.call.test_line

    # In a test that uses no card, the environment and the keywords of a call are only data.
    if not runs_on_cards(context, trace):
        return
    for launch in servers:
        sources = [launch.env]
        if launch.kind != "process":
            sources.append(launch.call.keywords)
        for port in named_ports(sources):
            yield port, launch.call.test_line

    has_reader = bool(launches) or joins_a_group(trace)
    for write in trace.writes:
        if is_unused_default(context, trace, write):
            continue
        if write.name == "MASTER_PORT":
            is_read = not _meets_elsewhere(context, trace)
        else:
            is_read = has_reader and _PORT_NAME.fullmatch(write.name or "") is not None
        if is_read:
            yield write.value, write.test_line


def _meets_elsewhere(context: CheckContext, trace: Trace) -> bool:
    """Tell whether all groups of a trace meet through a file, a store or an address, and so ignore `MASTER_PORT`."""
    joins = [call for call in listening_calls(trace) if call.short_name in GROUP_JOINERS]
    if not joins or any(launch.kind not in ("process", "ranks") for launch in certain_launches(context, trace)):
        return False
    return all(map(_has_own_meeting_point, joins))


def _has_own_meeting_point(call: Call) -> bool:
    if call.keywords.get("store") is not None:
        return True
    arguments = (*call.args, *call.keywords.values())
    return any(isinstance(value, str) and value.startswith(("file:", "tcp:")) for value in arguments)


def _is_client(launch: Launch) -> bool:
    return any(word in CLIENT_COMMANDS for word in program_words(launch))


def _has_mocked_socket(launch: Launch, trace: Trace) -> bool:
    """Tell whether a server is an object in the test's own process, which gets a mock in place of a socket."""
    return "socket" in trace.patched and launch.call.short_name.endswith("Server") and not launch.call.args


def _ports_bound_by(call: Call) -> Iterator[Any]:
    if call.short_name == "TCPStore" and call.argument(3, "is_master") is False:
        return
    yield from named_ports(call.keywords)
    for value in walk([call.args, call.keywords]):
        if not isinstance(value, str):
            continue
        address = _PORT_IN_ADDRESS.fullmatch(value)
        if address:
            yield with_location_of(value, address[1])
    # A listener takes its port among its first arguments. For a process group, those numbers are sizes and ranks.
    if call.short_name not in GROUP_JOINERS:
        for value in walk(call.args[:3]):
            if isinstance(value, int):
                yield value
