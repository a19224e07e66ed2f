"""Find literal ports and device ids in a trace. They belong to the whole host, and not to a job's lease."""

import functools
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from cardlane.checks.analysis.launches import GROUP_JOINERS, Launch, options_in
from cardlane.checks.context import CheckContext
from cardlane.checks.files import folders_above
from cardlane.checks.interpreter.trace import Call, EnvironmentWrite, Trace
from cardlane.checks.python.modules import last_name
from cardlane.checks.values import HOLE, Located, Location, as_integer, walk, with_location_of
from cardlane.devices.visibility import VISIBLE_DEVICES

UNPRIVILEGED_PORTS = range(1024, 65536)
# A command with one of these words connects to a port, and doesn't listen on it.
CLIENT_COMMANDS = ("curl", "wget", "ssh", "bench", "nc", "redis-cli")
# The words of a command line that say which program it runs, as in `vllm bench serve`.
PROGRAM_WORDS = 3
# cardlane sets these for each job. This package can't import `leases`, so a test compares the two.
LEASED_VARIABLES = ("HCCL_IF_BASE_PORT", "MASTER_PORT", "VLLM_DP_MASTER_PORT", VISIBLE_DEVICES)

_LISTENER_NAME = re.compile(
    r"(TCPStore|(HTTP|TCP|UDP)Server|\b(create|start|make|start_http)_server"
    r"|uvicorn\.(run|Config)|ProcessGroup\.create)$"
)
_PORT_NAME = re.compile(r"(?:.*[_.-])?port(?:_start|_base)?", re.IGNORECASE)
_PORT_IN_ADDRESS = re.compile(r"(?:tcp://)?[^/\s]*:(\d+)")
_PORT_IN_JSON = re.compile(r"""["'](?:\w*_)?port["']\s*:\s*["']?(\d+)""")
# Ids with commas between them. All but the first may be unknown.
_DEVICE_LIST = re.compile(rf"\d{{1,4}}( ?, ?(\d{{1,4}}|{HOLE}))*")
_OPENS_A_CARD = re.compile(r"npu\b(?!\.device_count)|\.to$")
_PARALLEL_SIZE_NAME = re.compile(r"parallel_size|^[tdp]p(_size)?$")

# A value that may be a port or a list of ids, and the line of the test that led to its use.
_Use = tuple[Any, Location]


@dataclass(frozen=True)
class Claim:
    """A literal port, or a literal list of device ids, that a test uses."""

    value: str
    location: Location
    # If a helper in another file computes the value: the path of that file.
    computed_in: str | None = None


def as_port(value: Any) -> int | None:
    """Return the port that a value is or spells, or None if a test can't listen on such a port."""
    number = as_integer(value)
    if number is not None and int(number) in UNPRIVILEGED_PORTS:
        return number
    return None


def device_ids(value: Any) -> list[int]:
    """Return the known ids in a value of `ASCEND_RT_VISIBLE_DEVICES`."""
    if not isinstance(value, str | int):
        return []
    text = str(value)
    if not _DEVICE_LIST.fullmatch(text):
        return []
    return [int(number) for number in re.findall(r"\d+", text)]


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
            claims.append(_make_claim(str(port), value, test_line))
    if claims and _is_helper_of_exclusive_file(context, trace):
        return []
    return claims


def device_claims(context: CheckContext, trace: Trace) -> list[Claim]:
    """Return the literal ids that a trace puts into `ASCEND_RT_VISIBLE_DEVICES`, for code that then uses cards."""
    claims = []
    for value, test_line in _device_uses(context, trace):
        ids = device_ids(value)
        if ids:
            claims.append(_make_claim(",".join(map(str, ids)), value, test_line))
    if not claims or not _runs_on_cards(context, trace) or _is_helper_of_exclusive_file(context, trace):
        return []
    return claims


def is_exclusive(context: CheckContext, file: str) -> bool:
    """Tell whether a file is in a lane, and all its lanes run it alone on the host."""
    jobs = context.layout.jobs.get(file, ())
    return bool(jobs) and all(job.exclusive for job in jobs)


def is_in_a_lane(context: CheckContext, file: str) -> bool:
    """Tell whether a lane runs this file, or may use it as a helper."""
    layout = context.layout
    if layout.is_test_file(file):
        return file in layout.jobs
    folder = next(folders_above(file))
    return any(folder in folders_above(lane_file) for lane_file in layout.jobs)


def _ports_among(pairs: Iterable[tuple[Any, Any]]) -> Iterator[Any]:
    for name, value in pairs:
        if isinstance(name, str) and _PORT_NAME.fullmatch(name):
            yield value


def _port_uses(context: CheckContext, trace: Trace) -> Iterator[_Use]:
    for call in _listening_calls(trace):
        for port in _ports_bound_by(call):
            yield port, call.test_line

    launches = _certain_launches(context, trace)
    servers = [launch for launch in launches if not _is_client(launch) and not _has_mocked_socket(launch, trace)]
    for launch in servers:
        for port in named_ports(launch.words):
            yield port, launch.call.test_line

    # In a test that uses no card, the environment and the keywords of a call are only data.
    if not _runs_on_cards(context, trace):
        return
    for launch in servers:
        sources = [launch.env]
        if launch.kind != "process":
            sources.append(launch.call.keywords)
        for port in named_ports(sources):
            yield port, launch.call.test_line

    has_reader = bool(launches) or _joins_a_group(trace)
    for write in trace.writes:
        if _gives_way(context, trace, write):
            continue
        if write.name == "MASTER_PORT":
            is_read = not _meets_elsewhere(context, trace)
        else:
            is_read = has_reader and _PORT_NAME.fullmatch(write.name or "") is not None
        if is_read:
            yield write.value, write.test_line


def _gives_way(context: CheckContext, trace: Trace, write: EnvironmentWrite) -> bool:
    """Tell whether a write is only a default, for a variable that the lease or the lane sets."""
    if not write.is_default:
        return False
    jobs = context.layout.jobs.get(trace.file, ())
    return write.name in LEASED_VARIABLES or (bool(jobs) and all(write.name in job.lane.env for job in jobs))


def _meets_elsewhere(context: CheckContext, trace: Trace) -> bool:
    """Tell whether all groups of a trace meet through a file, a store or an address, and so ignore `MASTER_PORT`."""
    joins = [call for call in _listening_calls(trace) if call.short_name in GROUP_JOINERS]
    if not joins or any(launch.kind not in ("process", "ranks") for launch in _certain_launches(context, trace)):
        return False
    return all(map(_has_own_meeting_point, joins))


def _has_own_meeting_point(call: Call) -> bool:
    if call.keywords.get("store") is not None:
        return True
    arguments = (*call.args, *call.keywords.values())
    return any(isinstance(value, str) and value.startswith(("file:", "tcp:")) for value in arguments)


def _device_uses(context: CheckContext, trace: Trace) -> Iterator[_Use]:
    launches = _certain_launches(context, trace)
    for launch in launches:
        if VISIBLE_DEVICES in launch.env:
            yield launch.env[VISIBLE_DEVICES], launch.call.test_line
    for write in trace.writes:
        if write.name != VISIBLE_DEVICES or _gives_way(context, trace, write):
            continue
        if launches or _joins_a_group(trace) or _takes_effect(write, trace):
            yield write.value, write.test_line


def _make_claim(text: str, value: Any, test_line: Location) -> Claim:
    """Put a claim where its value is written, or else at the line of the test."""
    if not isinstance(value, Located):
        return Claim(text, test_line)
    if value.is_written or value.place.path == test_line.path:
        return Claim(text, value.place)
    return Claim(text, test_line, computed_in=value.place.path)


def _is_helper_of_exclusive_file(context: CheckContext, trace: Trace) -> bool:
    """Tell whether this is a helper that an exclusive file uses. It is judged only through the tests that call it."""
    if trace.test:
        return False
    for file in context.layout.jobs:
        if not is_exclusive(context, file):
            continue
        module = context.modules.get(file)
        if module is None:
            continue
        conftests = {conftest.path for conftest in context.modules.conftests(file)}
        if trace.file in conftests or trace.file in context.modules.imported_by(module):
            return True
    return False


def _certain_launches(context: CheckContext, trace: Trace) -> list[Launch]:
    return [launch for launch in context.launches(trace) if not launch.call.context.is_optional]


def _program_words(launch: Launch) -> list[str]:
    return [word for word in launch.words[:PROGRAM_WORDS] if isinstance(word, str)]


def _is_client(launch: Launch) -> bool:
    return any(word in CLIENT_COMMANDS for word in _program_words(launch))


def _has_mocked_socket(launch: Launch, trace: Trace) -> bool:
    """Tell whether a server is an object in the test's own process, which gets a mock in place of a socket."""
    return "socket" in trace.patched and launch.call.short_name.endswith("Server") and not launch.call.args


def _runs_on_cards(context: CheckContext, trace: Trace) -> bool:
    if trace.file in context.layout.jobs:
        return True
    if trace.is_import and "vllm" in context.project_files.text(trace.file):
        return True
    if _joins_a_group(trace):
        return True
    return any(_uses_cards(context, launch) for launch in _certain_launches(context, trace))


def _uses_cards(context: CheckContext, launch: Launch) -> bool:
    if launch.kind != "command":
        return launch.kind in ("engine", "declared") or "RANK" in launch.env
    for word in _program_words(launch):
        if re.match(r"(vllm|torchrun)\b", word):
            return True
        if word.endswith(".py") and context.project_files.files_with_same_name(word):
            return True
    return bool(launch.words) and any(_PARALLEL_SIZE_NAME.search(str(name)) for name in launch.settings)


def _takes_effect(write: EnvironmentWrite, trace: Trace) -> bool:
    """Tell whether a write can steer a card. A value that is restored before anything opens a card is only data."""
    if not write.is_undone:
        return True
    return any(_OPENS_A_CARD.search(call.name) for call in trace.calls[write.after_calls :])


def _joins_a_group(trace: Trace) -> bool:
    return any(call.short_name in GROUP_JOINERS for call in _listening_calls(trace))


def _listening_calls(trace: Trace) -> Iterator[Call]:
    for call in trace.calls:
        if _listens(call.name) and call.is_external and not call.context.is_optional and not trace.is_mocked(call):
            yield call


@functools.cache
def _listens(name: str) -> bool:
    """Tell whether a call with this name listens on a port."""
    short_name = last_name(name)
    if short_name == "bind":
        return "socket" in name.lower()
    return short_name in GROUP_JOINERS or _LISTENER_NAME.search(name) is not None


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
