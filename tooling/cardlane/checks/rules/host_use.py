"""Literal ports and device ids, which belong to the whole host and not to a job's lease."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from cardlane.checks.code.objects import Call, Trace
from cardlane.checks.rules.launches import JOINING, Launch, is_mocked, launches, options_in
from cardlane.checks.survey import Survey
from cardlane.checks.values import HOLE, Place, Placed, like, whole_number, within

VISIBLE = "ASCEND_RT_VISIBLE_DEVICES"
LISTENING = re.compile(
    r"bind|TCPStore|\w*(HTTP|TCP|UDP)Server|(create|start|make|start_http)_server|TCPSite|add_insecure_port"
)
CLIENTS = ("curl", "wget", "ssh", "bench", "nc", "redis-cli")
PORT_NAME = re.compile(r"(?:.*[_.-])?port", re.IGNORECASE)
_ADDRESS = re.compile(r"(?:tcp://)?[^/\s]*:(\d+)")
_IN_JSON = re.compile(r"""["']((?:\w*_)?port)["']\s*:\s*["']?(\d+)""")


@dataclass(frozen=True)
class Claim:
    is_port: bool
    value: str
    place: Place
    # The helper in another file that works the value out, if one does.
    through: str | None = None


def port_in(value: Any) -> int | None:
    number = whole_number(value)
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
    for part in within(value):
        if isinstance(part, str):
            yield from (like(part, number) for _, number in _IN_JSON.findall(part))
        elif isinstance(part, list | dict):
            pairs = part.items() if isinstance(part, dict) else options_in(part)
            yield from (it for name, it in pairs if isinstance(name, str) and PORT_NAME.fullmatch(name))


def claims(survey: Survey, trace: Trace) -> list[Claim]:
    started = launches(trace, survey.project.check.launchers)
    calls = [call for call in trace.calls if call.parameters is None and not call.context.is_optional]
    joins = [call for call in calls if call.verb in JOINING and not is_mocked(call, trace)]
    ports = [(port, call.site) for call in calls for port in _bound(call, trace)]
    ports += [(port, it.call.site) for it in started for port in _served(it)]
    ids = [(it.env[VISIBLE], it.call.site) for it in started if VISIBLE in it.env]
    # In a unit test the environment is only data for the code under test.
    if (
        started
        or joins
        or trace.file in survey.layout.jobs
        or (trace.is_import and "vllm" in survey.tree.text(trace.file))
    ):
        ids += [(write.value, write.site) for write in trace.writes if write.name == VISIBLE]
        ports += [
            (write.value, write.site)
            for write in trace.writes
            if PORT_NAME.fullmatch(write.name or "") and (started or joins or write.name == "MASTER_PORT")
        ]
    found = [_claim(True, str(port_in(it)), it, site) for it, site in ports if port_in(it)]
    return found + [_claim(False, ",".join(map(str, device_ids(it))), it, site) for it, site in ids if device_ids(it)]


def is_alone(survey: Survey, file: str) -> bool:
    jobs = survey.layout.jobs.get(file, ())
    return bool(jobs) and all(job.exclusive for job in jobs)


def _claim(is_port: bool, text: str, value: Any, site: Place) -> Claim:
    if not isinstance(value, Placed):
        return Claim(is_port, text, site)
    if value.is_written or value.place.path == site.path:
        return Claim(is_port, text, value.place)
    return Claim(is_port, text, site, through=value.place.path)


def _served(launch: Launch) -> Iterator[Any]:
    if not any(isinstance(word, str) and word in CLIENTS for word in launch.words[:3]):
        yield from named_ports([launch.words, launch.env, launch.call.keywords if launch.kind != "process" else {}])


def _bound(call: Call, trace: Trace) -> Iterator[Any]:
    is_socket = call.verb != "bind" or "socket" in call.name.lower()
    listens = (
        LISTENING.fullmatch(call.verb)
        or call.name in ("uvicorn.run", "uvicorn.Config")
        or "StatelessProcessGroup" in call.name
    )
    if not ((listens and is_socket) or call.verb in JOINING) or is_mocked(call, trace):
        return
    if call.verb == "TCPStore" and call.argument(3, "is_master") is False:
        return
    yield from named_ports(call.keywords)
    for value in within([call.args, call.keywords]):
        if isinstance(value, str) and (address := _ADDRESS.fullmatch(value)):
            yield like(value, address[1])
    if call.verb not in JOINING:
        yield from (it for it in within(call.args[:3]) if isinstance(it, int))
