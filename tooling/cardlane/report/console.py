"""Print lines for a terminal or a CI log, so that a test's text can't act as a command there."""

import contextlib
import sys
import time
from collections.abc import Iterator

from cardlane.text import one_line, plain

# Every line starts with text of ours, so a test's `::error` is no command to GitHub Actions.
GUTTER = "  | "
# GitHub Actions also obeys `##[command]`, anywhere in a line.
_COMMAND_MARK = "##["
_HARMLESS_MARK = "## ["


class Console:
    """The one writer of a run's output. It knows whether the last line is still open."""

    def __init__(self) -> None:
        # The last characters that were written.
        self._tail = "\n"
        self._last_gutter = GUTTER
        self._is_closed = False
        self._last_write = time.monotonic()

    @property
    def silent_seconds(self) -> float:
        """The time since anything was printed."""
        return time.monotonic() - self._last_write

    def say(self, text: str, *, to_stderr: bool = False) -> None:
        """Print a message of cardlane's own, starting on a new line."""
        self.end_line()
        message = plain(text).strip().replace("\n", f"\n{GUTTER}")
        self._write(f"cardlane: {message}\n", to_stderr=to_stderr)

    def heading(self, text: str) -> None:
        """Print a line that stands out among long tracebacks."""
        self.end_line()
        self._write(f"\ncardlane: ===== {one_line(text)} =====\n")

    @contextlib.contextmanager
    def folded_group(self, title: str) -> Iterator[None]:
        """Have GitHub Actions fold all that is printed within a block."""
        self.end_line()
        # GitHub would read `%0A` as the end of a line.
        self._write(f"::group::{one_line(title).replace('%', '%25')}\n")
        try:
            yield
        finally:
            self.end_line()
            self._write("::endgroup::\n")

    def command(self, text: str) -> None:
        """Print one line for the user to copy, with only spaces before it."""
        line = plain(text).replace("\n", "\\n")
        self._write(f"  {line}\n")

    def relay(self, text: str, gutter: str) -> None:
        """Print a piece of another program's output, with the gutter before each line. It may end within a line."""
        if not text:
            return
        if gutter != self._last_gutter:
            self.end_line()
        self._last_gutter = gutter
        *whole_lines, rest = plain(text).split("\n")
        if whole_lines:
            self._write_behind_gutter(f"\n{gutter}".join(whole_lines) + "\n", gutter)
        if rest:
            self._write_behind_gutter(rest, gutter)

    def end_line(self) -> None:
        """End the last line, if it is still open."""
        if not self._is_at_line_start():
            self._write("\n")

    def _is_at_line_start(self) -> bool:
        return self._tail.endswith("\n")

    def _write_behind_gutter(self, text: str, gutter: str) -> None:
        if self._is_at_line_start():
            self._write(gutter + text)
        else:
            self._write(text)

    def _write(self, text: str, *, to_stderr: bool = False) -> None:
        # A mark may begin in one piece of output and end in the next.
        with_tail = (self._tail + text).replace(_COMMAND_MARK, _HARMLESS_MARK)
        text = with_tail[len(self._tail) :]
        self._tail = with_tail[-(len(_COMMAND_MARK) - 1) :]
        self._last_write = time.monotonic()
        if self._is_closed:
            return
        stream = sys.stdout
        if to_stderr:
            stream = sys.stderr
        try:
            print(text, end="", file=stream, flush=True)
        except OSError:
            # A closed pipe or terminal is no reason to lose the run or its reports.
            self._is_closed = True
