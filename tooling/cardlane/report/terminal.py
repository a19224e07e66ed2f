"""A run as it happens: plain lines, and on a terminal a live row for each card beneath them."""

from typing import TYPE_CHECKING

from cardlane import events
from cardlane.report.console import GUTTER, Console
from cardlane.results.run import RunResult, cards_at
from cardlane.results.verdict import counts_of

if TYPE_CHECKING:
    from cardlane.report.live_table import LiveTable


class Terminal:
    def __init__(self, results: RunResult, lines: Console, board: "LiveTable | None") -> None:
        self.results, self.lines, self.board = results, lines, board
        self._silenced: set[int | None] = set()

    def show(self, event: events.Event) -> None:
        """Call it after `results` has had the event."""
        match event:
            case events.RunStarted():
                self.lines.say(f"Running {', '.join(event.lanes) or 'no lane'} on the {event.backend} backend.")
            case events.Notice():
                self.lines.say(event.text)
            case events.LaneLeftOut():
                self.lines.say(f"Leaving out lane {event.lane}. {event.reason}")
            case events.LaneBlocked():
                self.lines.say(f"Lane {event.lane} can't run. {event.reason}")
            case events.JobBlocked():
                self.lines.say(f"{self._title(event.job)} can't run. {event.reason}")
            case events.CardsSetAside() | events.CardsReturned():
                self.lines.say(self.results.card_notes[-1])
            case events.JobStarted():
                self._silenced.discard(event.job)
                alone = ", alone on the host" if event.exclusive else ""
                self.lines.say(f"{self._title(event.job)} starts on {cards_at(event.cards, event.host)}{alone}.")
            case events.JobOutput():
                self._relay(event)
            case events.TestFinished() if event.job in self._silenced:
                self.lines.say(f"{event.outcome}: {event.test}")
            case events.JobFinished() if event.ending == "stopped":
                self.lines.say(f"{self._title(event.job)} was stopped.")
            case events.JobFinished():
                counts = counts_of(self.results.all_jobs[event.job])
                self.lines.say(f"{self._title(event.job)}: {counts} in {event.seconds:.0f} s.")
            case events.JobRequeued():
                self.lines.say(f"{self._title(event.job)}: {event.text}")
        if self.board:
            self.board.update(event)

    def _title(self, index: int) -> str:
        plan = self.results.all_jobs[index].plan
        return f"{plan.target} [{plan.lane}]"

    def _relay(self, output: events.JobOutput) -> None:
        gutter = GUTTER
        if output.job is not None and len(self.results.all_jobs) > 1:
            if self.board:
                return  # Several jobs' output would bury the rows. It is in their logs.
            start = self.results.all_jobs[output.job].start
            gutter = (
                f"  {f'{start.host}:' if start.host else ''}{','.join(map(str, start.cards))} | " if start else GUTTER
            )
        self.lines.relay(output.text, gutter)
        if output.is_last:
            self._silenced.add(output.job)
            self.lines.say("The rest of this job's output goes to its log alone.")
