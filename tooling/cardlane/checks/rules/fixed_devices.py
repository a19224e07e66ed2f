"""Report literal device ids, which override the lease."""

import re
from collections.abc import Iterator
from typing import Any

from cardlane.checks.analysis.claims import Claim, is_exclusive, is_in_a_lane
from cardlane.checks.analysis.devices import device_claims, device_ids
from cardlane.checks.analysis.hosts import on_one_host
from cardlane.checks.analysis.processes import is_run_only_by_hand
from cardlane.checks.analysis.server_yaml import load_server_files
from cardlane.checks.analysis.yaml_users import find_severity
from cardlane.checks.context import CheckContext
from cardlane.checks.rule import make_finding
from cardlane.checks.values import Text, walk, with_location_of
from cardlane.devices.visibility import VISIBLE_DEVICES
from cardlane.findings import Finding

RULE = "fixed-devices"
CAUSE = f"in {VISIBLE_DEVICES} overrides the cards that the job was given"
_SETTING = re.compile(rf"{VISIBLE_DEVICES}\W+(\d[\d,]*)")


def check(context: CheckContext) -> Iterator[Finding]:
    for trace in context.traces:
        for claim in device_claims(context, trace):
            if not is_run_only_by_hand(context, trace.file):
                yield from _check_claim(context, trace.file, claim)
    for documents in load_server_files(context, on_one_host(_SETTING.pattern)):
        yield from _check_yaml(context, documents)


def _check_yaml(context: CheckContext, documents: list[Any]) -> Iterator[Finding]:
    for value in _values_in_yaml(documents):
        if not isinstance(value, Text) or not device_ids(value):
            continue
        severity = find_severity(context, value.place.path)
        if severity:
            location = context.documents.locate_word(value, value.place)
            cure = "Don't set this variable, or mark the job `exclusive` in its lane"
            yield make_finding(RULE, location, value, CAUSE, cure, is_warning=severity == "warning")


def _check_claim(context: CheckContext, file: str, claim: Claim) -> Iterator[Finding]:
    if claim.computed_in:
        subject = claim.computed_in
        cause = "chooses the device ids for this call, which overrides the cards that the job was given"
    else:
        subject = claim.value
        cause = CAUSE

    if not is_in_a_lane(context, file):
        cure = "Take the ids from the variable's value at the start of the test, or don't set the variable"
        yield make_finding(RULE, claim.location, subject, cause, cure, is_warning=True)
        return
    if not is_exclusive(context, file):
        cure = "Take the ids from `leased_cards()`, or don't set the variable, or mark the file `exclusive` in its lane"
        yield make_finding(RULE, claim.location, subject, cause, cure)
        return
    for job in context.layout.jobs[file]:
        lane = job.lane
        # With `cards = "auto"`, each test has a size of its own.
        if not lane.auto_cards and max(device_ids(claim.value)) >= lane.cards:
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
