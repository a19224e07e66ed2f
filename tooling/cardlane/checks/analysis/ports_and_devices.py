"""Literal ports and device ids, which belong to the whole host and not to a job's lease."""

import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from cardlane.checks.analysis.launches import JOINING, Launch, is_mocked, options_in
from cardlane.checks.context import CheckContext
from cardlane.checks.interpreter.objects import Call, EnvironmentWrite, Trace
from cardlane.checks.interpreter.recorder import VISIBLE_DEVICES
from cardlane.checks.python.modules import last_name
from cardlane.checks.values import HOLE, Located, Location, as_integer, walk, with_location_of

LISTENING = re.compile(
    r"(TCPStore|(HTTP|TCP|UDP)Server|\b(create|start|make|start_http)_server|uvicorn\.(run|Config)|ProcessGroup\.create)$"
)
CLIENTS = ("curl", "wget", "ssh", "bench", "nc", "redis-cli")
PORT_NAME = re.compile(r"(?:.*[_.-])?port(?:_start|_base)?", re.IGNORECASE)
_ADDRESS = re.compile(r"(?:tcp://)?[^/\s]*:(\d+)")
_ON_A_CARD = re.compile(r"npu\b(?!\.device_count)|\.to$")
_IN_JSON = re.compile(r"""["']((?:\w*_)?port)["']\s*:\s*["']?(\d+)""")


@dataclass(frozen=True)
class Claim:
    value: str
    place: Location
    # The helper in another file that works the value out, if one does.
    through: str | None = None


def port_in(value: Any) -> int | None:
    number = as_integer(value)
    return number if number and 1024 <= number <= 65535 else None


def device_ids(value: Any) -> list[int]:
    text = str(value) if isinstance(value, str | int) else ""
    return (
        [int(it) for it in re.findall(r"\d+", text)]
        if re.fullmatch(rf"\d{{1,4}}( ?, ?(\d{{1,4}}|{HOLE}))*", text)
        else []
    )


def named_ports(value: Any) -> Iterator[Any]:
    """Wherever a key, an option or a key in a JSON text calls a value a port."""
    for part in walk(value):
        if isinstance(part, str):
            yield from (with_location_of(part, number) for _, number in _IN_JSON.findall(part))
        elif isinstance(part, list | dict):
            pairs = part.items() if isinstance(part, dict) else options_in(part)
            yield from (it for name, it in pairs if isinstance(name, str) and PORT_NAME.fullmatch(name))


def port_claims(context: CheckContext, trace: Trace) -> list[Claim]:
    started, listeners = _started(context, trace), _listeners(trace)
    servers = [it for it in started if not any(isinstance(word, str) and word in CLIENTS for word in it.words[:3])]
    ports = [(port, call.site) for call in listeners for port in _bound(call)]
    ports += [(port, it.call.site) for it in servers for port in named_ports(it.words)]
    if _is_on_cards(context, trace):
        for launch in servers:
            keywords = launch.call.keywords if launch.kind != "process" else {}
            ports += [(port, launch.call.site) for port in named_ports([launch.env, keywords])]
        is_read = started or _joins(trace)
        settings = (write for write in trace.writes if PORT_NAME.fullmatch(write.name or ""))
        ports += [(it.value, it.site) for it in settings if is_read or it.name == "MASTER_PORT"]
    return _claims(context, trace, [(str(port_in(it)), it, site) for it, site in ports if port_in(it)])


def device_claims(context: CheckContext, trace: Trace) -> list[Claim]:
    started, settings = _started(context, trace), (write for write in trace.writes if write.name == VISIBLE_DEVICES)
    ids = [(it.env[VISIBLE_DEVICES], it.call.site) for it in started if VISIBLE_DEVICES in it.env]
    ids += [(it.value, it.site) for it in settings if started or _joins(trace) or _takes_effect(it, trace)]
    literal = [(",".join(map(str, device_ids(it))), it, site) for it, site in ids if device_ids(it)]
    return _claims(context, trace, literal) if literal and _is_on_cards(context, trace) else []


def _started(context: CheckContext, trace: Trace) -> list[Launch]:
    return [it for it in context.launches(trace) if not it.call.context.is_optional]


def _listeners(trace: Trace) -> list[Call]:
    calls = (call for call in trace.calls if _listens(call.name) and call.parameters is None)
    return [call for call in calls if not call.context.is_optional and not is_mocked(call, trace)]


def _joins(trace: Trace) -> bool:
    return any(call.short_name in JOINING for call in _listeners(trace))


def _is_on_cards(context: CheckContext, trace: Trace) -> bool:
    """Elsewhere, the environment and a callee's keywords are only data."""
    is_leased = trace.file in context.layout.jobs or (
        trace.is_import and "vllm" in context.project_files.text(trace.file)
    )
    return is_leased or _joins(trace) or any(_uses_cards(context, it) for it in _started(context, trace))


def _claims(context: CheckContext, trace: Trace, found: list[tuple[str, Any, Location]]) -> list[Claim]:
    is_excused = found and not trace.test and _serves_an_exclusive_file(context, trace.file)
    return [] if is_excused else [_claim(*it) for it in found]


def is_alone(context: CheckContext, file: str) -> bool:
    jobs = context.layout.jobs.get(file, ())
    return bool(jobs) and all(job.exclusive for job in jobs)


def _serves_an_exclusive_file(context: CheckContext, helper: str) -> bool:
    """Such a helper is judged only through the tests that call it."""
    for file in (file for file in context.layout.jobs if is_alone(context, file)):
        module = context.modules.get(file)
        if module and helper in {
            *context.modules.imported_by(module),
            *(it.path for it in context.modules.conftests(file)),
        }:
            return True
    return False


def _claim(text: str, value: Any, site: Location) -> Claim:
    if not isinstance(value, Located):
        return Claim(text, site)
    if value.is_written or value.place.path == site.path:
        return Claim(text, value.place)
    return Claim(text, site, through=value.place.path)


def _takes_effect(write: EnvironmentWrite, trace: Trace) -> bool:
    """A value that is put back before anything could open a card was only data."""
    return not write.is_undone or any(_ON_A_CARD.search(call.name) for call in trace.calls[write.after_calls :])


def _uses_cards(context: CheckContext, launch: Launch) -> bool:
    if launch.kind == "command":
        first = [word for word in launch.words[:3] if isinstance(word, str)]
        is_vllm = any(re.match(r"(vllm|torchrun)\b", word) for word in first)
        is_own_script = any(word.endswith(".py") and context.project_files.namesakes(word) for word in first)
        has_a_size = any(re.search(r"parallel_size|^[tdp]p(_size)?$", str(name)) for name in launch.settings)
        return is_vllm or is_own_script or bool(launch.words and has_a_size)
    return launch.kind in ("engine", "declared") or "RANK" in launch.env


@functools.cache
def _listens(name: str) -> bool:
    short_name = last_name(name)
    if short_name == "bind":
        return "socket" in name.lower()
    return short_name in JOINING or bool(LISTENING.search(name))


def _bound(call: Call) -> Iterator[Any]:
    if call.short_name == "TCPStore" and call.argument(3, "is_master") is False:
        return
    yield from named_ports(call.keywords)
    for value in walk([call.args, call.keywords]):
        if isinstance(value, str) and (address := _ADDRESS.fullmatch(value)):
            yield with_location_of(value, address[1])
    if call.short_name not in JOINING:
        yield from (it for it in walk(call.args[:3]) if isinstance(it, int))
