"""Print each failure's whole traceback and the end of its log. They come between a run's progress and its summary."""

from collections.abc import Sequence

from cardlane.report import wording
from cardlane.report.console import GUTTER, Console
from cardlane.results.case import TestResult
from cardlane.results.verdict import Failure

LOG_LINES = 40
# This is all that the log has of a test that printed nothing.
PYTEST_VERDICTS = ("FAILED", "ERROR")


def print_tracebacks(failures: Sequence[Failure], console: Console) -> None:
    """Print all failures that have something to show. A traceback that several have, as from a fixture, comes once."""
    title_by_traceback: dict[str, str] = {}
    has_printed = False
    for _, job, case in failures:
        if job.end and job.end.ending == "bad-usage":
            # The summary has the few lines that matter.
            continue
        traceback = case.details.strip("\n")
        log_end = _find_log_end(case)
        if not traceback and not log_end:
            continue
        title = wording.format_test_title(job, case)
        console.heading(title)
        has_printed = True
        if traceback in title_by_traceback:
            console.say(f"The traceback is the same as for {title_by_traceback[traceback]}.")
        elif traceback:
            title_by_traceback[traceback] = title
            console.relay(f"{traceback}\n", GUTTER)
        if log_end:
            console.say("The end of its log:")
            console.relay(f"{log_end}\n", GUTTER)
    if has_printed:
        console.heading("Summary")


def _find_log_end(case: TestResult) -> str:
    """Return the last lines that the test printed, unless its details have them already, as after a crash."""
    if case.fault is None or case.fault.output in case.details or case.fault.output in PYTEST_VERDICTS:
        return ""
    if not case.details:
        # A command has no traceback but the one in its log.
        return case.fault.output
    return "\n".join(case.fault.output.splitlines()[-LOG_LINES:])
