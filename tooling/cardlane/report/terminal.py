"""Show a run as it happens: plain lines, and on a terminal a live row for each card beneath them."""

import time
from typing import TYPE_CHECKING

from cardlane import events
from cardlane.node_id import NodeId
from cardlane.phrases import clock, counted
from cardlane.report import wording
from cardlane.report.console import GUTTER, Console
from cardlane.report.job_output import OutputMode, open_output_view
from cardlane.report.selection import print_choices
from cardlane.results.case import BAD_OUTCOMES
from cardlane.results.job import JobResult, describe_missing
from cardlane.results.run import RunResult, describe_cards
from cardlane.results.verdict import Verdict

if TYPE_CHECKING:
    # It imports rich, which is slow to load and is needed only on a terminal.
    from cardlane.report.live_table import LiveTable

# After this long without a line, a run says what is still running.
SILENT_SECONDS = 60
MAX_MESSAGE_LENGTH = 200


class Terminal:
    """A listener that prints the events of one run."""

    def __init__(self, result: RunResult, console: Console, live_table: "LiveTable | None", mode: OutputMode) -> None:
        self._result = result
        self._console = console
        self._live_table = live_table
        self._output = open_output_view(mode, result, console)
        self._shown_warnings: set[str] = set()
        self._is_debugging = False

    def show(self, event: events.Event) -> None:
        """Print what the user should know of the event. The run's result must already have the event."""
        if isinstance(event, events.DebuggerOpened | events.DebuggerClosed):
            self._is_debugging = isinstance(event, events.DebuggerOpened)
            self._console.end_line()
        if self._is_debugging and isinstance(event, events.JobOutput):
            self._console.relay(event.text, GUTTER)
            return
        self._output.show(event)
        message = self._describe(event)
        if message is not None:
            self._console.say(message)
        if isinstance(event, events.RunStarted):
            print_choices(Verdict([self._result]), self._console)
        if self._live_table:
            self._live_table.update(event)

    def _describe(self, event: events.Event) -> str | None:
        """Return the message for an event, or None if the event gets no line."""
        match event:
            case events.RunStarted():
                lanes = ", ".join(event.lanes) or "no lane"
                return f"Running {lanes} on the {event.backend} backend."
            case events.Notice() if event.is_warning:
                return self._describe_new_warning(event)
            case events.Notice():
                return event.text
            case events.LaneLeftOut():
                return f"Leaving out lane {event.subject}. {event.reason}"
            case events.LaneBlocked():
                return f"Lane {event.lane} can't run. {event.reason}"
            case events.JobBlocked():
                return f"{self._format_title(event.job)} can't run. {event.reason}"
            case events.CardsSetAside() | events.CardsReturned():
                return self._result.card_notes[-1]
            case events.JobCarriedOver():
                return self._describe_carried(event)
            case events.JobStarted():
                return self._describe_start(event)
            case events.TestsSelected() if event.missing:
                return f"{self._format_title(event.job)}: {describe_missing(event.missing)}"
            case events.JobOutput() if self._console.silent_seconds >= SILENT_SECONDS:
                return self._describe_what_is_running(event)
            case events.TestFinished() if event.outcome in BAD_OUTCOMES:
                return self._describe_failure(event)
            case events.JobFinished():
                return self._describe_end(event)
            case events.JobRequeued():
                return f"{self._format_title(event.job)}: {event.text}"
        return None

    def _describe_new_warning(self, warning: events.Notice) -> str | None:
        """Return the text of a warning, unless another job has given the same one."""
        if warning.text in self._shown_warnings:
            return None
        self._shown_warnings.add(warning.text)
        return warning.text

    def _describe_carried(self, event: events.JobCarriedOver) -> str:
        counts = wording.format_job_counts(self._result.all_jobs[event.job])
        message = f"CARRIED OVER {self._format_title(event.job)}: {counts}"
        if event.remaining:
            message += f"; {counted(len(event.remaining), 'test')} still to run"
        return f"{message}."

    def _describe_start(self, event: events.JobStarted) -> str:
        cards = describe_cards(event.cards, event.host)
        if event.exclusive:
            cards += ", alone on the host"
        return f"{self._format_title(event.job)} starts on {cards}."

    def _describe_what_is_running(self, output: events.JobOutput) -> str | None:
        if output.job is None:
            return "The prepare command is still running."
        if self._live_table:
            return None
        lines = [_describe_progress(job) for job in self._result.all_jobs if job.is_running]
        return "Still running: " + "\n".join(lines)

    def _describe_failure(self, event: events.TestFinished) -> str:
        label = wording.format_job_label(self._result.all_jobs[event.job])
        first_line = event.message.strip().partition("\n")[0]
        return f"{event.outcome}: {event.test} {label}: {first_line[:MAX_MESSAGE_LENGTH]}"

    def _describe_end(self, event: events.JobFinished) -> str:
        title = self._format_title(event.job)
        if event.ending == "stopped":
            return f"{title} was stopped."
        counts = wording.format_job_counts(self._result.all_jobs[event.job])
        message = f"{title}: {counts} in {event.seconds:.0f} s."
        if event.ending == "broken" and event.problem:
            message += f"\n{event.problem}"
        return message

    def _format_title(self, job_index: int) -> str:
        return wording.format_job_title(self._result.all_jobs[job_index])


def _describe_progress(job: JobResult) -> str:
    attempt = job.tries[-1]
    text = f"{wording.format_job_title(job)} for {clock(time.time() - attempt.start.time)}"
    if attempt.collected:
        text += f", {len(attempt.cases)}/{len(attempt.collected)} done"
    for test in attempt.running:
        text += f", in {NodeId.parse(test).name or test}"
    return text
