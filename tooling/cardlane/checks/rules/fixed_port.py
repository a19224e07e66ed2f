"""A literal port that a test binds or serves on."""

import re
from collections.abc import Iterator

from cardlane.checks.analysis.ports_and_devices import is_alone, named_ports, port_claims, port_in
from cardlane.checks.analysis.server_yaml import command_lines, deployments
from cardlane.checks.context import CheckContext
from cardlane.checks.files import make_finding
from cardlane.checks.values import Location
from cardlane.findings import Finding

_SIGN = re.compile(r"(?:port|PORT)\w*\W+\d{4}")
CAUSE = "is a literal port, so two jobs on one host collide"


def check(context: CheckContext) -> Iterator[Finding]:
    for trace in context.traces:
        for claim in () if is_alone(context, trace.file) else port_claims(context, trace):
            if trace.test or claim.place.path == trace.file:
                cure = "Take one from `free_port()`, or mark the file `exclusive` in its lane"
                yield make_finding("fixed-port", claim.place, claim.value, CAUSE, cure)
    for _, data in deployments(context, _SIGN):
        for value in named_ports([data, *command_lines(data)]):
            if port := port_in(value):
                place: Location = context.documents.place_of(value, value.place)
                yield make_finding("fixed-port", place, str(port), CAUSE, "Let the test fill in a free port")
