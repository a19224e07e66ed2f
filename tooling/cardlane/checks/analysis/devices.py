"""Find the literal device ids that a trace makes visible."""

import re
from collections.abc import Iterator
from typing import Any

from cardlane.checks.analysis.claims import (
    Claim,
    Use,
    certain_launches,
    is_helper_of_exclusive_file,
    is_unused_default,
    joins_a_group,
    make_claim,
    runs_on_cards,
)
from cardlane.checks.context import CheckContext
from cardlane.checks.interpreter.trace import EnvironmentWrite, Trace
from cardlane.checks.values import HOLE
from cardlane.devices.visibility import VISIBLE_DEVICES

# Ids with commas between them. All but the first may be unknown.
_DEVICE_LIST = re.compile(rf"\d{{1,4}}( ?, ?(\d{{1,4}}|{HOLE}))*")
_OPENS_A_CARD = re.compile(r"npu\b(?!\.device_count)|\.to$")


def device_ids(value: Any) -> list[int]:
    """Return the known ids in a value of `ASCEND_RT_VISIBLE_DEVICES`."""
    if not isinstance(value, str | int):
        return []
    text = str(value)
    if not _DEVICE_LIST.fullmatch(text):
        return []
    return [int(number) for number in re.findall(r"\d+", text)]


def device_claims(context: CheckContext, trace: Trace) -> list[Claim]:
    """Return the literal ids that a trace puts into `ASCEND_RT_VISIBLE_DEVICES`, for code that then uses cards."""
    claims = []
    for value, test_line in _device_uses(context, trace):
        ids = device_ids(value)
        if ids:
            claims.append(make_claim(",".join(map(str, ids)), value, test_line))
    if not claims or not runs_on_cards(context, trace) or is_helper_of_exclusive_file(context, trace):
        return []
    return claims


def _device_uses(context: CheckContext, trace: Trace) -> Iterator[Use]:
    launches = certain_launches(context, trace)
    for launch in launches:
        if VISIBLE_DEVICES in launch.env:
            yield launch.env[VISIBLE_DEVICES], launch.call.test_line
    for write in trace.writes:
        if write.name != VISIBLE_DEVICES or is_unused_default(context, trace, write):
            continue
        if launches or joins_a_group(trace) or _takes_effect(write, trace):
            yield write.value, write.test_line


def _takes_effect(write: EnvironmentWrite, trace: Trace) -> bool:
    """Tell whether a write can steer a card. A value that is restored before anything opens a card is only data."""
    if not write.is_undone:
        return True
    return any(_OPENS_A_CARD.search(call.name) for call in trace.calls[write.after_calls :])
