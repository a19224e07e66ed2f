"""Report literal device ids, which override the lease."""

import re
from collections.abc import Iterator
from typing import Any

from cardlane.checks.analysis.ports_and_devices import Claim, device_claims, device_ids, is_exclusive
from cardlane.checks.analysis.server_yaml import load_server_files
from cardlane.checks.context import CheckContext
from cardlane.checks.interpreter.recorder import VISIBLE_DEVICES
from cardlane.checks.rule import make_finding
from cardlane.checks.values import Text, walk, with_location_of
from cardlane.findings import Finding

RULE = "fixed-devices"
CAUSE = f"in {VISIBLE_DEVICES} overrides the lease"
_SETTING = re.compile(rf"{VISIBLE_DEVICES}\W+(\d[\d,]*)")


def check(context: CheckContext) -> Iterator[Finding]:
    for trace in context.traces:
        for claim in device_claims(context, trace):
            yield from _check_claim(context, trace.file, claim)
    for documents in load_server_files(context, _SETTING):
        for value in _values_in_yaml(documents):
            if isinstance(value, Text) and device_ids(value):
                location = context.documents.locate_word(value, value.place)
                yield make_finding(RULE, location, value, CAUSE, "Don't set this variable")


def _check_claim(context: CheckContext, file: str, claim: Claim) -> Iterator[Finding]:
    if claim.computed_in:
        subject = claim.computed_in
        cause = "chooses the device ids for this call, which overrides the lease"
    else:
        subject = claim.value
        cause = CAUSE

    if not is_exclusive(context, file):
        cure = "Take the ids from `leased_cards()`, or don't set the variable, or mark the file `exclusive` in its lane"
        yield make_finding(RULE, claim.location, subject, cause, cure)
        return
    for job in context.layout.jobs[file]:
        lane = job.lane
        if max(device_ids(claim.value)) >= lane.cards:
            cure = f"Lane {lane.name} gives an exclusive file the ids 0 to {lane.cards - 1}, so use only those"
            yield make_finding(RULE, claim.location, subject, cause, cure)


def _values_in_yaml(documents: list[Any]) -> Iterator[Any]:
    """Yield each value of the variable, where the variable is a key and where a command line sets it."""
    for part in walk(documents):
        if isinstance(part, dict):
            yield part.get(VISIBLE_DEVICES)
        elif isinstance(part, Text):
            for ids in _SETTING.findall(part):
                yield with_location_of(part, ids)
