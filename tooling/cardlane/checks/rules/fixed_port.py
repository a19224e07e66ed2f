"""Report a literal port that a test binds or serves on."""

import re
from collections.abc import Iterator

from cardlane.checks.analysis.ports_and_devices import as_port, is_exclusive, named_ports, port_claims
from cardlane.checks.analysis.server_yaml import command_lines, load_server_files
from cardlane.checks.context import CheckContext
from cardlane.checks.rule import make_finding
from cardlane.findings import Finding

RULE = "fixed-port"
CAUSE = "is a literal port, so two jobs on one host may try to use it at the same time"
_PORT_SIGN = re.compile(r"(?:port|PORT)\w*\W+\d{4}")


def check(context: CheckContext) -> Iterator[Finding]:
    yield from _check_traces(context)
    yield from _check_yaml(context)


def _check_traces(context: CheckContext) -> Iterator[Finding]:
    cure = "Take a port from `free_port()`, or mark the file `exclusive` in its lane"
    for trace in context.traces:
        if is_exclusive(context, trace.file):
            continue
        for claim in port_claims(context, trace):
            # A helper that is traced alone answers only for the ports in its own file.
            if trace.test or claim.location.path == trace.file:
                yield make_finding(RULE, claim.location, claim.value, CAUSE, cure)


def _check_yaml(context: CheckContext) -> Iterator[Finding]:
    for documents in load_server_files(context, _PORT_SIGN):
        for value in named_ports([documents, *command_lines(documents)]):
            port = as_port(value)
            if port:
                location = context.documents.locate_word(value, value.place)
                yield make_finding(RULE, location, str(port), CAUSE, "Let the test fill in a free port")
