"""What `ports` and `devices` share. A literal port or device id claims a part of the host, and not of a job's lease."""

import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from cardlane.checks.analysis.launches import GROUP_JOINERS, Launch
from cardlane.checks.context import CheckContext
from cardlane.checks.files import folders_above
from cardlane.checks.interpreter.trace import Call, EnvironmentWrite, Trace
from cardlane.checks.python.modules import last_name
from cardlane.checks.values import Located, Location
from cardlane.devices.visibility import VISIBLE_DEVICES

# The words of a command line that say which program it runs, as in `vllm bench serve`.
PROGRAM_WORDS = 3
# cardlane sets these for each job. This package can't import `leases`, so a test compares the two.
LEASED_VARIABLES = ("HCCL_IF_BASE_PORT", "MASTER_PORT", "VLLM_DP_MASTER_PORT", VISIBLE_DEVICES)

_LISTENER_NAME = re.compile(
    r"(TCPStore|(HTTP|TCP|UDP)Server|\b(create|start|make|start_http)_server"
    r"|uvicorn\.(run|Config)|ProcessGroup\.create)$"
)
_PARALLEL_SIZE_NAME = re.compile(r"parallel_size|^[tdp]p(_size)?$")

# A value that may be a port or a list of ids, and the line of the test that led to its use.
Use = tuple[Any, Location]


@dataclass(frozen=True)
class Claim:
    """A literal port, or a literal list of device ids, that a test uses."""

    value: str
    location: Location
    # If a helper in another file computes the value: the path of that file.
    computed_in: str | None = None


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


def is_unused_default(context: CheckContext, trace: Trace, write: EnvironmentWrite) -> bool:
    """Tell whether a write is only a default, for a variable that the lease or the lane sets."""
    if not write.is_default:
        return False
    jobs = context.layout.jobs.get(trace.file, ())
    return write.name in LEASED_VARIABLES or (bool(jobs) and all(write.name in job.lane.env for job in jobs))


def make_claim(text: str, value: Any, test_line: Location) -> Claim:
    """Put a claim where its value is written, or else at the line of the test."""
    if not isinstance(value, Located):
        return Claim(text, test_line)
    if value.is_written or value.place.path == test_line.path:
        return Claim(text, value.place)
    return Claim(text, test_line, computed_in=value.place.path)


def is_helper_of_exclusive_file(context: CheckContext, trace: Trace) -> bool:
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


def certain_launches(context: CheckContext, trace: Trace) -> list[Launch]:
    """Return the launches of a trace, less those behind a check of the number of cards and those expected to fail."""
    return [launch for launch in context.launches(trace) if not launch.call.context.is_optional]


def program_words(launch: Launch) -> list[str]:
    """Return the known words among the first of a command line, which say what program it runs."""
    return [word for word in launch.words[:PROGRAM_WORDS] if isinstance(word, str)]


def runs_on_cards(context: CheckContext, trace: Trace) -> bool:
    """Tell whether a trace is in a lane, or shows a sign that it uses cards."""
    if trace.file in context.layout.jobs:
        return True
    if trace.is_import and "vllm" in context.project_files.text(trace.file):
        return True
    if joins_a_group(trace):
        return True
    return any(_uses_cards(context, launch) for launch in certain_launches(context, trace))


def _uses_cards(context: CheckContext, launch: Launch) -> bool:
    if launch.kind != "command":
        return launch.kind in ("engine", "declared") or "RANK" in launch.env
    for word in program_words(launch):
        if re.match(r"(vllm|torchrun)\b", word):
            return True
        if word.endswith(".py") and context.project_files.files_with_same_name(word):
            return True
    return bool(launch.words) and any(_PARALLEL_SIZE_NAME.search(str(name)) for name in launch.settings)


def joins_a_group(trace: Trace) -> bool:
    """Tell whether a trace joins a process group."""
    return any(call.short_name in GROUP_JOINERS for call in listening_calls(trace))


def listening_calls(trace: Trace) -> Iterator[Call]:
    """Yield the calls into libraries that listen on a port, less those that are mocked or optional."""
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
