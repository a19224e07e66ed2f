"""Pick the report of the first cause, from among its echoes on other processes."""

import re
from collections.abc import Sequence

from cardlane.results.diagnosis.error_reports import Report
from cardlane.results.diagnosis.signatures import Weight

# The processes of vLLM, verl and Ray that wait for ranks.
_PARENT = re.compile(r"\((?:APIServer|ApiServer|EngineCore|TaskRunner|main_task|raylet|autoscaler)")


def find_culprit(reports: Sequence[Report]) -> Report | None:
    """Return the report that best explains a failure, or nothing if there is none worth showing."""
    for weight in (Weight.CARD, Weight.SPECIFIC):
        for report in reports:
            if _weight_of(report) is weight:
                return report

    echo = None
    ranks_with_echo = set()
    for report in reports:
        weight = _weight_of(report)
        if weight is Weight.ECHO:
            echo = echo or report
            ranks_with_echo.add(report.writer)
        elif weight is Weight.AFTERMATH or not _is_worth_showing(report):
            continue
        elif echo is None or weight is Weight.LIKELY:
            return report
        elif _is_from_a_rank(report) and report.writer not in ranks_with_echo:
            # A rank's own error may reach the log after its echo. A parent's error there only follows from the echo.
            return report
    return echo or next(filter(_is_worth_showing, reports), None)


def _weight_of(report: Report) -> Weight:
    return report.signature.weight if report.signature else Weight.GENERAL


def _is_worth_showing(report: Report) -> bool:
    """A bare exception with no known meaning is the test's own error, which pytest shows already."""
    has_meaning = report.signature is not None and bool(report.signature.meaning)
    return has_meaning or report.has_traceback or bool(report.writer)


def _is_from_a_rank(report: Report) -> bool:
    return bool(report.writer) and not _PARENT.match(report.writer[-1])
