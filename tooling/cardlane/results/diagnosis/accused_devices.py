"""Find the devices that a log gives evidence against.

Only torch_npu's stamp on an error is read. CANN's own lines have the driver's ids, which are not a process's numbers.
"""

import re
from collections import defaultdict
from collections.abc import Sequence

from cardlane.results.diagnosis.error_reports import Report
from cardlane.results.diagnosis.signatures import Weight

_STAMP = re.compile(r"\(PID: ?(?P<pid>\d{1,10}), Device: ?(?P<device>\d{1,4}), RankID: ?(?P<rank>-?\d{1,6})\)")
_CANN_PID = re.compile(r"\[PID: ?(\d{1,10})\]")
# vLLM shows each engine of a data-parallel group only its own cards.
_LATER_ENGINE = re.compile(r"_DP[1-9]")


def find_accused_devices(reports: Sequence[Report], text: str) -> tuple[int, ...]:
    """Return the device of each process that reports a fault of its own card, where the log leaves no doubt."""
    accusing = [report for report in reports if report.signature and report.signature.weight is Weight.CARD]
    if not accusing or _has_own_numbering(text):
        return ()
    devices_by_pid = defaultdict(set)
    for stamp in _STAMP.finditer(text):
        devices_by_pid[stamp["pid"]].add(int(stamp["device"]))

    accused: set[int] = set()
    for report in accusing:
        devices = _find_devices(report, devices_by_pid)
        if len(devices) == 1:
            accused |= devices
    return tuple(sorted(accused))


def _has_own_numbering(text: str) -> bool:
    """Tell whether some process sees only a part of the job's cards, and so counts them from 0, as under Ray."""
    if _LATER_ENGINE.search(text):
        return True
    return any(int(stamp["device"]) == 0 and int(stamp["rank"]) > 0 for stamp in _STAMP.finditer(text))


def _find_devices(report: Report, devices_by_pid: dict[str, set[int]]) -> set[int]:
    """Return the devices in a report's stamps, or else in other stamps of its process."""
    assert report.key_entry is not None
    line = report.key_entry.line
    stamps = [stamp for entry in report.entries for stamp in _STAMP.finditer(entry.line.message)]
    named = _CANN_PID.search(line.message)
    if named:
        # Where lines have no prefixes, another process's stamp may have got into the report.
        stamps = [stamp for stamp in stamps if stamp["pid"] == named[1]]
    if stamps:
        return {int(stamp["device"]) for stamp in stamps}
    pid = named[1] if named else line.pid
    return devices_by_pid.get(pid or "", set())
