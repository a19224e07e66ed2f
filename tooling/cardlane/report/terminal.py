"""A run as plain lines: live output, then a summary whose last line is the verdict."""

import sys
from collections import Counter
from pathlib import Path

from cardlane import events
from cardlane.errors import Status
from cardlane.report.results import BAD, JobResult, Results
from cardlane.text import plain

LIVE_CHARACTERS_PER_JOB = 1 << 18
MOST_FAILURES_LISTED = 50
# Every line starts with text of ours, so a test's `::error` is no command to GitHub Actions.
GUTTER = "  | "

_VERDICTS = {
    Status.PASSED: "PASSED",
    Status.FAILED: "FAILED",
    Status.USAGE: "BAD USAGE",
    Status.ENVIRONMENT: "COULD NOT RUN",
    Status.NOTHING_RAN: "NO TEST RAN",
}


class Terminal:
    def __init__(self, results: Results, folder: Path) -> None:
        self.results, self.folder = results, folder
        self._allowance = LIVE_CHARACTERS_PER_JOB
        self._last_written = "\n"
        self._is_gone = False

    def show(self, event: events.Event) -> None:
        """Call it after `results` has had the event."""
        match event:
            case events.RunStarted():
                self._say(f"Running {', '.join(event.lanes) or 'no lane'} on the {event.backend} backend.")
            case events.Notice():
                self._say(event.text)
            case events.LaneLeftOut():
                self._say(f"Leaving out lane {event.lane}. {event.reason}")
            case events.LaneBlocked():
                self._say(f"Lane {event.lane} can't run. {event.reason}")
            case events.JobStarted():
                self._allowance = LIVE_CHARACTERS_PER_JOB
                self._say(f"{self._title(event.job)} starts on cards {','.join(map(str, event.cards))}.")
            case events.JobOutput():
                self._relay(event.text)
            case events.TestFinished() if self._allowance <= 0:
                self._say(f"{event.outcome}: {event.test}")
            case events.JobFinished():
                counts = Counter(str(case.outcome) for case in self.results.all_jobs[event.job].cases)
                self._say(f"{self._title(event.job)}: {_counts_in_words(counts)} in {event.seconds:.0f} s.")
            case events.RunFinished():
                self._summarise(event)

    def _title(self, index: int) -> str:
        plan = self.results.all_jobs[index].plan
        return f"{plan.target} [{plan.lane}]"

    def _summarise(self, end: events.RunFinished) -> None:
        results = self.results
        for job in results.jobs:
            self._list_failures(job)
        if end.error:
            self._say(end.error, to_stderr=True)
        self._say(f"Reports and logs are in {self.folder}.")
        backend = results.run.backend + (" backend, no NPU used" if results.run.backend == "virtual" else " backend")
        remarks = [f"lane {job.plan.lane} ran {job.other_chip}" for job in results.jobs if job.other_chip]
        if results.status == Status.NOTHING_RAN:
            remarks += [f"lane {lane} ran no test" for lane in results.empty_lanes]
        remarks += [f"left out: {', '.join(results.left_out)}"] if results.left_out else []
        verdict = "INTERRUPTED" if end.signal else _VERDICTS[Status(results.status)]
        totals = f"{_counts_in_words(results.counts)} in {end.time - results.run.time:.0f} s"
        self._say("; ".join([f"{verdict} ({backend}): {totals}", *dict.fromkeys(remarks)]))

    def _list_failures(self, job: JobResult) -> None:
        failures = [case for case in job.cases if case.outcome in BAD] if job.end else []
        for case in failures[:MOST_FAILURES_LISTED]:
            headline = "\n".join(line[:300] for line in case.message.strip().splitlines()[:3])
            self._say(f"{case.outcome.upper()} {case.test} [{job.plan.lane}]\n{headline}")
        if failures:
            more = len(failures) - MOST_FAILURES_LISTED
            self._say(f"{f'And {more} more. ' if more > 0 else ''}Its log is {self.folder / job.plan.log}.")

    def _relay(self, text: str) -> None:
        if self._allowance <= 0:
            return
        lines = plain(text[: self._allowance]).split("\n")
        self._allowance -= len(text)
        for at, line in enumerate(lines):
            if line or at < len(lines) - 1:
                gutter = GUTTER if self._last_written.endswith("\n") else ""
                self._write(gutter + line + ("\n" if at < len(lines) - 1 else ""))
        if self._allowance <= 0:
            self._say("The rest of this job's output goes to its log alone.")

    def _say(self, text: str, *, to_stderr: bool = False) -> None:
        if not self._last_written.endswith("\n"):
            self._write("\n")
        self._write("cardlane: " + plain(text).strip().replace("\n", "\n" + GUTTER) + "\n", to_stderr=to_stderr)

    def _write(self, text: str, *, to_stderr: bool = False) -> None:
        # GitHub Actions also obeys `##[command]`, anywhere in a line, and one may straddle two pieces of output.
        whole = (self._last_written + text).replace("##[", "## [")
        text, self._last_written = whole[len(self._last_written) :], whole[-2:]
        if not self._is_gone:
            try:
                print(text, end="", file=sys.stderr if to_stderr else sys.stdout, flush=True)
            except OSError:
                # A closed pipe or terminal is no reason to lose the run or its reports.
                self._is_gone = True


def _counts_in_words(counts: Counter[str]) -> str:
    order = ("passed", "failed", "error", "skipped", "xfailed")
    words = [
        f"{counts[name]} {'errors' if name == 'error' and counts[name] > 1 else name}" for name in order if counts[name]
    ]
    return ", ".join(words) or "no tests"
