"""The ways to show what jobs and `prepare` commands print: not at all, as it comes, or as folded groups."""

import tempfile
from typing import IO, Literal, Protocol

from cardlane import events
from cardlane.report import wording
from cardlane.report.console import GUTTER, Console
from cardlane.results.run import RunResult

OutputMode = Literal["quiet", "stream", "groups"]

PREPARE_TITLE = "The output of the prepare command"
# A longer log waits for its group in a temporary file.
MEMORY_BYTES = 1 << 20
CHUNK_CHARACTERS = 1 << 16


class OutputView(Protocol):
    """Shows the output among a run's events."""

    def show(self, event: events.Event) -> None:
        """Take in any event of the run. The run's result must already have it."""


class QuietOutput:
    """Leaves the output in the logs."""

    def show(self, event: events.Event) -> None:
        pass


class StreamedOutput:
    """Prints each piece as it comes. If the run has several jobs, each line starts with the cards of its job."""

    def __init__(self, result: RunResult, console: Console) -> None:
        self._result = result
        self._console = console

    def show(self, event: events.Event) -> None:
        if isinstance(event, events.JobOutput) and event.text:
            self._console.relay(event.text, self._choose_gutter(event.job))

    def _choose_gutter(self, job_index: int | None) -> str:
        if job_index is None or len(self._result.all_jobs) == 1:
            return GUTTER
        job = self._result.all_jobs[job_index]
        cards = wording.format_card_ids(job)
        if job.start and job.start.host:
            return f"  {job.start.host}:{cards} | "
        return f"  {cards} | "


class GroupedOutput:
    """Prints the log of each try when that try has ended, as a folded group of GitHub Actions.

    Groups can't overlap, so the output is kept until then.
    """

    def __init__(self, result: RunResult, console: Console) -> None:
        self._result = result
        self._console = console
        # By the job's index, or None for a `prepare` command.
        self._kept: dict[int | None, IO[str]] = {}

    def show(self, event: events.Event) -> None:
        if isinstance(event, events.JobOutput):
            self._keep(event)
            return
        # No event marks the end of a `prepare` command, but nothing else happens while one runs.
        self._print_group(None)
        if isinstance(event, events.JobFinished | events.JobRequeued):
            self._print_group(event.job)
        elif isinstance(event, events.RunFinished):
            for job_index in list(self._kept):
                self._print_group(job_index)

    def _keep(self, output: events.JobOutput) -> None:
        if not output.text:
            return
        if output.job not in self._kept:
            self._kept[output.job] = tempfile.SpooledTemporaryFile(MEMORY_BYTES, "w+", encoding="utf-8")  # noqa: SIM115
        self._kept[output.job].write(output.text)

    def _print_group(self, job_index: int | None) -> None:
        if job_index not in self._kept:
            return
        title = PREPARE_TITLE
        if job_index is not None:
            title = f"The log of {wording.format_job_title(self._result.all_jobs[job_index])}"
        with self._kept.pop(job_index) as log, self._console.folded_group(title):
            log.seek(0)
            while text := log.read(CHUNK_CHARACTERS):
                self._console.relay(text, GUTTER)


def open_output_view(mode: OutputMode, result: RunResult, console: Console) -> OutputView:
    """Make the view for one of the modes."""
    if mode == "stream":
        return StreamedOutput(result, console)
    if mode == "groups":
        return GroupedOutput(result, console)
    return QuietOutput()
