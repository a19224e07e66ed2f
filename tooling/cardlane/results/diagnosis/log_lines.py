"""Split each line of a log into its message and the prefixes that launchers and loggers have put before it."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

MOST_PREFIXES = 16
LONGEST_UNKNOWN_PREFIX = 80

# Every repetition has a bound, so a very long line takes no longer than a short one.
_PREFIX = re.compile(
    r"""
    [ ]{0,8}
    (?:
        (?P<writer>
            \([^()]{0,120}pid=\d{1,10}[^()]{0,60}\)                  # vLLM and Ray: (Worker_TP1 pid=7)
          | \((?:raylet|autoscaler)[^()]{0,60}\)
          | \[(?i:rank|default|worker|trainer)[ _]?\d{1,5}\]:?       # torch and torchrun: [rank1]:
          | \[\d{1,5},\d{1,5}\][ ]?<std(?:out|err)>:                 # mpirun: [1,0]<stderr>:
          | \[\d{1,5}\]:?(?=[ ])
          | \d{1,5}:(?=[ ])                                          # srun: 1:
          | [a-z][\w.-]{0,60}[-_]\d{1,5}[ ]{1,30}\|                  # Docker Compose: worker-1  |
        )
      | (?P<cann_process>[A-Z_]{2,12}\(\d{1,10},[^()]{0,40}\)):      # CANN's own log: RUNTIME(7,python):
      | \[(?:[\d:., -]{8,30}[ ])?(?P<record_writer>(?:[A-Z_]{0,6}[DTEPC]P\d{1,4}[ ]?){1,6})\]   # SGLang: [12:00:00 TP1]
      | (?:[\w.]{1,80}[ ]-[ ](?=[A-Z]))?                          # a logger's name, then the level
        \[?(?P<level>DEBUG|INFO|WARNING|WARN|ERROR|CRITICAL|FATAL)\b[ ]{0,4}(?:\|[^\]]{1,80}(?=\]))?\]?:?
      | \[(?P<bracketed_level>[IWEF])(?:\d{3,4})?[ ][^\[\]]{1,160}\]     # torch: [W101 12:00:00.1 socket.cpp:9]
      | (?P<glog_level>[IWEF])\d{4}[ ][\d:.]{8,20}[ ]{1,8}\d{1,20}[ ][^\s\]]{1,200}\]
      | \[?(?:\d{4}[-/])?\d\d[-/]\d\d(?:/\d{4})?(?:[ T-]\d\d:\d\d:\d\d[\d.,]{0,12}(?:Z|[+-]\d\d:?\d\d)?)\]?:?
      | \[?\d\d:\d\d:\d\d[\d.,]{0,12}\]?:?
      | \[?[\w./-]{1,200}\.(?:py|cc|cpp):\d{1,6}(?:\]|[ ]--)         # the place of a logging call
      | \[(?!Error\]|Errno|PID)[^\[\]]{1,80}\]:?(?=[ \[]|$)          # any other tag
      | [-|](?=[ ]|$)
      | E(?=[ ]{3}|$)                                                # pytest, before what was raised
    )
    """,
    re.VERBOSE,
)
# These name a process so clearly that they also count behind a prefix of an unknown form.
_CLEAR_WRITER = re.compile(r"\([\w:. =-]{0,120}pid=\d{1,10}(?:, ip=[\w.:]{1,45})?\) |\[rank\d{1,5}\]:")
_HARMLESS_LEVELS = {"DEBUG", "INFO", "WARNING", "WARN", "I", "W"}
_PYTHON_WARNING = re.compile(r"\S{1,500}:\d{1,6}: \w{0,60}Warning: |\w{0,60}Warning: ")
_PID = re.compile(r"pid=(\d+)|^[A-Z_]+\((\d+),")


@dataclass(frozen=True, slots=True)
class Line:
    """One line of a log."""

    prefix: str
    # The rest of the line, with its indentation.
    message: str
    # The prefixes that tell one process from another, outermost first. Empty if the line has none.
    writer: tuple[str, ...]
    # The innermost log level, or an empty string.
    level: str

    @property
    def is_harmless(self) -> bool:
        """Whether the line is a warning or less. Libraries quote the errors that they can work around in these."""
        return self.level in _HARMLESS_LEVELS or bool(_PYTHON_WARNING.match(self.message))

    @property
    def pid(self) -> str | None:
        """The process id in the innermost prefix that has one."""
        for label in reversed(self.writer):
            match = _PID.search(label)
            if match:
                return match[1] or match[2]
        return None


def split_lines(lines: Iterable[str]) -> Iterator[Line]:
    """Split the lines of a log, and yield those that have a message."""
    # SGLang names the rank only on the first line of a record, so the lines after it inherit the name.
    inherited: tuple[str, ...] = ()
    for text in lines:
        line, record_writer = _split(text)
        if line.prefix:
            inherited = record_writer
        elif inherited:
            line = Line("", line.message, inherited, "")
        if line.message.strip():
            yield line


def _split(text: str) -> tuple[Line, tuple[str, ...]]:
    """Split one line. Also return the writer that lines without a prefix inherit from it, if any."""
    writer: list[str] = []
    level = ""
    is_inherited = False
    end = 0
    for _ in range(MOST_PREFIXES):
        prefix = _PREFIX.match(text, end)
        if prefix is None and not writer:
            prefix = _match_behind_unknown_prefix(text, end)
        if prefix is None:
            break
        end = prefix.end()
        kind = prefix.lastgroup
        if kind in ("writer", "record_writer"):
            writer.append(prefix[kind])
            is_inherited = kind == "record_writer"
        elif kind == "cann_process":
            # The name before the bracket is one of CANN's modules, and one process has many.
            writer.append("CANN(" + prefix[kind].partition("(")[2])
        elif kind is not None:
            level = prefix[kind]
    if end and text.startswith(" ", end):
        end += 1
    line = Line(text[:end], text[end:], tuple(writer), level)
    return line, line.writer if is_inherited else ()


def _match_behind_unknown_prefix(text: str, start: int) -> re.Match[str] | None:
    clear = _CLEAR_WRITER.search(text, start, start + 2 * LONGEST_UNKNOWN_PREFIX)
    if clear is None or clear.start() > start + LONGEST_UNKNOWN_PREFIX:
        return None
    # An error may quote another process's line.
    if re.search("Error|Exception", text[start : clear.start()]):
        return None
    return _PREFIX.match(text, clear.start())
