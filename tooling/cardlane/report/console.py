"""Lines for a terminal or a CI log, in which a test's text stays text."""

import sys

from cardlane.text import plain

# Every line starts with text of ours, so a test's `::error` is no command to GitHub Actions.
GUTTER = "  | "


class Console:
    def __init__(self) -> None:
        self._last_written = "\n"
        self._open_gutter = GUTTER
        self._is_gone = False

    def say(self, text: str, *, to_stderr: bool = False) -> None:
        self.end_line()
        self._write("cardlane: " + plain(text).strip().replace("\n", "\n" + GUTTER) + "\n", to_stderr=to_stderr)

    def command(self, text: str) -> None:
        """With nothing before it that would be copied along."""
        self._write("  " + plain(text).replace("\n", "\\n") + "\n")

    def relay(self, text: str, gutter: str) -> None:
        if gutter != self._open_gutter:
            self.end_line()
        self._open_gutter = gutter
        *whole, rest = plain(text).split("\n")
        for line in (*(f"{line}\n" for line in whole), *filter(None, [rest])):
            self._write(gutter + line if self._last_written.endswith("\n") else line)

    def end_line(self) -> None:
        if not self._last_written.endswith("\n"):
            self._write("\n")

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
