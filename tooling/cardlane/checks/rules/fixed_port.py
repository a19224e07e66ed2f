"""Report a literal port that a test binds or serves on."""

from collections.abc import Iterator
from typing import Any

from cardlane.checks.analysis.claims import is_exclusive, is_in_a_lane
from cardlane.checks.analysis.hosts import MOST_CARDS_IN_A_HOST, on_one_host, on_several_hosts
from cardlane.checks.analysis.ports import as_port, named_ports, port_claims
from cardlane.checks.analysis.processes import is_run_only_by_hand
from cardlane.checks.analysis.server_yaml import command_lines, load_server_files
from cardlane.checks.analysis.versions import find_supported
from cardlane.checks.analysis.yaml_users import find_severity
from cardlane.checks.config_lines import CONFIG_FILE, locate_in_config
from cardlane.checks.context import CheckContext
from cardlane.checks.documents import YAML_SUFFIXES
from cardlane.checks.rule import make_finding
from cardlane.checks.values import Text
from cardlane.findings import Finding
from cardlane.lanes.commands import list_command_words

RULE = "fixed-port"
CAUSE = "is a literal port, so two jobs on one host may try to use it at the same time"
_PORT_NAME = r"(?:port|PORT)\w*\W+"

# Mooncake's Ascend transport listens on a random port for each card, in a block that the card's id chooses.
# The numbers are from `ascend_direct_transport.cpp` in its releases.
MOONCAKE_FIRST_PORT = 20_000
MOONCAKE_BLOCK = 100
MOONCAKE_OLD_BLOCK = 1000
MOONCAKE_FIRST_RELEASE_WITH_SMALL_BLOCKS = (0, 3, 8)


def check(context: CheckContext) -> Iterator[Finding]:
    yield from _check_traces(context)
    if any(path.endswith(YAML_SUFFIXES) for path in context.chosen_files):
        yield from _check_yaml(context)
        yield from _check_mooncake_range(context)
    if context.covers(CONFIG_FILE):
        yield from _check_lanes(context)


def _check_traces(context: CheckContext) -> Iterator[Finding]:
    for trace in context.traces:
        if is_exclusive(context, trace.file):
            continue
        for claim in port_claims(context, trace):
            # A helper that is traced alone answers only for the ports in its own file.
            if not trace.test and claim.location.path != trace.file:
                continue
            if is_in_a_lane(context, trace.file):
                cure = "Take a port from `free_port()`, or mark the file `exclusive` in its lane"
                yield make_finding(RULE, claim.location, claim.value, CAUSE, cure)
            elif not is_run_only_by_hand(context, trace.file):
                cure = "Let the system choose a free port"
                yield make_finding(RULE, claim.location, claim.value, CAUSE, cure, is_warning=True)


def _check_lanes(context: CheckContext) -> Iterator[Finding]:
    """Check `command` and `args`. A port in a lane's `env` is leased, or is known only to the test that reads it."""
    lanes = {job.group: job.lane for job in context.layout.all_jobs if not job.exclusive and job.starts_process}
    for lane in lanes.values():
        for port in map(as_port, named_ports(list_command_words(lane))):
            if port:
                location = locate_in_config(context.documents, f"lanes.{lane.name}", str(port))
                yield make_finding(RULE, location, str(port), CAUSE, "Write `{port}` in its place")


def _check_yaml(context: CheckContext) -> Iterator[Finding]:
    for documents in load_server_files(context, on_one_host(rf"{_PORT_NAME}\d{{4}}")):
        for value in _ports_in_yaml(documents):
            yield from _check_shared_host(context, value)


def _ports_in_yaml(documents: list[Any]) -> list[Text]:
    return [value for value in named_ports([documents, *command_lines(documents)]) if as_port(value)]


def _check_shared_host(context: CheckContext, value: Text) -> Iterator[Finding]:
    severity = find_severity(context, value.place.path)
    if severity is None:
        return
    cure = "Let the test fill in a free port, or mark the job `exclusive` in its lane"
    location = context.documents.locate_word(value, value.place)
    yield make_finding(RULE, location, str(as_port(value)), CAUSE, cure, is_warning=severity == "warning")


def _check_mooncake_range(context: CheckContext) -> Iterator[Finding]:
    """Report the ports that a job's own Mooncake may take first, though the job shares no host."""
    # Most projects have no such file, and then needn't be searched for Mooncake's release.
    if not any(_load_files_with_mooncake(context, _mooncake_ports(MOONCAKE_OLD_BLOCK))):
        return
    versions = find_supported(context, "mooncake").versions
    ports = _mooncake_ports(MOONCAKE_BLOCK)
    if any(version.release < MOONCAKE_FIRST_RELEASE_WITH_SMALL_BLOCKS for version in versions):
        ports = _mooncake_ports(MOONCAKE_OLD_BLOCK)

    cause = f"is among the ports {ports[0]} to {ports[-1]}, of which Mooncake takes some at random"
    cure = "Choose a port outside that range"
    for documents in _load_files_with_mooncake(context, ports):
        for value in _ports_in_yaml(documents):
            if int(value) in ports:
                location = context.documents.locate_word(value, value.place)
                yield make_finding(RULE, location, str(int(value)), cause, cure, is_warning=True)


def _load_files_with_mooncake(context: CheckContext, ports: range) -> Iterator[list[Any]]:
    """Yield the documents of each file for several hosts that names Mooncake, and may have one of these ports."""
    thousands = "|".join(str(number // 1000) for number in ports[::1000])
    return load_server_files(context, on_several_hosts("(?i:mooncake)", rf"{_PORT_NAME}({thousands})\d{{3}}"))


def _mooncake_ports(block: int) -> range:
    # A block includes its upper end.
    return range(MOONCAKE_FIRST_PORT, MOONCAKE_FIRST_PORT + block * MOST_CARDS_IN_A_HOST + 1)
