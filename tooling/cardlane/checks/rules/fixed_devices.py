"""Literal device ids that override the lease."""

import re
from collections.abc import Iterator

from cardlane.checks.analysis.ports_and_devices import device_claims, device_ids, is_alone
from cardlane.checks.analysis.server_yaml import deployments
from cardlane.checks.context import CheckContext
from cardlane.checks.files import make_finding
from cardlane.checks.interpreter.recorder import VISIBLE_DEVICES
from cardlane.checks.values import Text, walk, with_location_of
from cardlane.findings import Finding

_SETTING = re.compile(rf"{VISIBLE_DEVICES}\W+(\d[\d,]*)")
CAUSE = f"in {VISIBLE_DEVICES} overrides the lease"


def check(context: CheckContext) -> Iterator[Finding]:
    for trace in context.traces:
        for claim in device_claims(context, trace):
            subject, cause = claim.value, CAUSE
            if claim.through:
                subject, cause = claim.through, "numbers the devices itself for this call, which overrides the lease"
            if not is_alone(context, trace.file):
                cure = "Pick from `leased_cards()` or leave it unset, or mark the file `exclusive` in its lane"
                yield make_finding("fixed-devices", claim.place, subject, cause, cure)
                continue
            for lane in (job.lane for job in context.layout.jobs[trace.file]):
                if max(device_ids(claim.value)) >= lane.cards:
                    cure = f"Lane {lane.name} gives an exclusive file ids 0 to {lane.cards - 1}; keep within them"
                    yield make_finding("fixed-devices", claim.place, subject, cause, cure)
    for _, data in deployments(context, _SETTING):
        for part in walk(data):
            values = [with_location_of(part, it) for it in _SETTING.findall(part)] if isinstance(part, Text) else []
            for value in [part.get(VISIBLE_DEVICES)] if isinstance(part, dict) else values:
                if isinstance(value, Text) and device_ids(value):
                    place = context.documents.place_of(value, value.place)
                    yield make_finding("fixed-devices", place, value, CAUSE, "Leave it unset")
