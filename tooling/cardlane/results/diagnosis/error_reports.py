"""Gather the lines of each process into reports of errors, however the processes' lines are mixed in the log."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Enum, auto

from cardlane.results.diagnosis.log_lines import Line, split_lines
from cardlane.results.diagnosis.signatures import Match, Signature, SignatureFinder, Weight

# After this many ordinary lines of a process, its report is over.
LONGEST_GAP = 40
# How many lines of all processes are read after a sign of an error.
LINES_AFTER_SIGN = 500

_SIGN_OF_ERROR = 'Error|Exception|Traceback|Fatal Python error|File "'
_LINE = re.compile(r".+")
_TRACEBACK = re.compile(r"Traceback \(most recent call last\)|Fatal Python error|^Exception ignored in")
_FRAME = re.compile(r'\s*File "')
_INSTALLED_FRAME = re.compile(r'\s*File "[^"]{0,1000}/(?:site|dist)-packages/')
# These lead from one exception to the next. The last opens the members of an exception group.
_CHAIN = ("During handling of the above exception", "The above exception was the direct cause", "+-+-")
# Ray puts a second name in brackets. With a code in the brackets, it is CANN's title for a detail of the same error.
_RAISED = re.compile(r"\s{0,8}(?:[\w.]{0,200}\w(?:Error|Exception)|Exception)(?:\([A-Za-z_.]{1,80}\))?(?::|$)")
# Right after the frames of a traceback, any name is that of an exception.
_RAISED_AFTER_FRAMES = re.compile(r"[A-Za-z_][\w.<>]{0,200}(?::|$)")
# Advice names faults that didn't occur. The frames of C++, underlines and rules only take room.
_NOISE = re.compile(
    r"\s*(?:Possible Cause:|Solution:|Rectify the fault|\d\. ?[A-Z]|frame #\d|Exception raised from "
    r"|Since the operator is called async|Note: ASCEND_LAUNCH_BLOCKING|TraceBack \(most recent|[~^+-]+\s*$)"
)
# pytest quotes the text that a test expected, which is no sign that it occurred.
_EXPECTED_TEXT = re.compile(r"""\s*(?:AssertionError: )?(?:assert|(?:Expected r|R)egex:) (?:'[^']*'|"[^"]*")""")


class Role(Enum):
    """What a line is to its report."""

    HEADING = auto()
    FRAME = auto()
    CHAIN = auto()
    RAISED = auto()
    OTHER = auto()


@dataclass(frozen=True, slots=True)
class Entry:
    """A line of a report."""

    line: Line
    role: Role
    match: Match | None

    @property
    def states_error(self) -> bool:
        return self.role is Role.RAISED or (self.role is Role.OTHER and self.match is not None)


@dataclass(slots=True)
class Report:
    """What one process wrote about one error: a traceback, CANN's messages, or both."""

    entries: list[Entry] = field(default_factory=list)
    # The first line with the report's weightiest signature.
    key_entry: Entry | None = None
    has_traceback: bool = False
    has_raised: bool = False
    # Whether the last lines are the frame of an installed package.
    ends_in_installed_package: bool = False
    # How many lines at the end are neither a traceback's nor an error's.
    gap: int = 0

    @property
    def signature(self) -> Signature | None:
        if self.key_entry is None or self.key_entry.match is None:
            return None
        return self.key_entry.match.signature

    @property
    def writer(self) -> tuple[str, ...]:
        return self.entries[0].line.writer

    @property
    def is_optional_import(self) -> bool:
        """Whether a library has caught a failed import, and has logged it as no error. So it can do without it."""
        steps = [entry for entry in self.entries if entry.role is not Role.OTHER or entry.match]
        roles = [entry.role for entry in steps]
        if roles[:2] != [Role.HEADING, Role.FRAME] or Role.CHAIN in roles:
            return False
        heading, first_frame, last = steps[0].line, steps[1].line, steps[-1].line
        if heading.level or not heading.message.startswith("Traceback"):
            return False
        # The traceback of an error that nothing caught starts in a program, or in the standard library.
        was_caught = bool(_INSTALLED_FRAME.match(first_frame.message)) and "<module>" not in first_frame.message
        return was_caught and last.message.startswith(("ImportError", "ModuleNotFoundError"))

    def is_continued_by(self, role: Role) -> bool:
        """Tell whether the next line of the same process belongs to this report."""
        if self.gap >= LONGEST_GAP:
            return False
        last = self.entries[-1]
        if last.role is Role.CHAIN or role in (Role.CHAIN, Role.OTHER):
            return True
        if last.role in (Role.HEADING, Role.FRAME):
            return role is not Role.HEADING or last.role is Role.HEADING
        # An error whose line ends with a colon goes on to quote another.
        return not self.has_raised or (last.role is Role.RAISED and last.line.message.rstrip().endswith(":"))

    def add(self, entry: Entry) -> None:
        """Append a line."""
        if entry.match and self._is_explained_better_by(entry.match.signature):
            self.key_entry = entry
        self.entries.append(entry)
        self.has_traceback |= entry.role in (Role.HEADING, Role.FRAME)
        self.has_raised |= entry.role is Role.RAISED
        if entry.role is not Role.FRAME or _FRAME.match(entry.line.message):
            self.ends_in_installed_package = bool(_INSTALLED_FRAME.match(entry.line.message))
        self.gap = self.gap + 1 if entry.role is Role.OTHER and entry.match is None else 0

    def _is_explained_better_by(self, signature: Signature) -> bool:
        if self.signature is not None:
            return signature.weight < self.signature.weight
        # What follows an error doesn't make that error an aftermath.
        return signature.weight is not Weight.AFTERMATH or not self.has_raised


def read_reports(text: str) -> list[Report]:
    """Return the reports in a log, in the order in which they begin."""
    finder = SignatureFinder(text)
    reports: list[Report] = []
    latest_by_writer: dict[tuple[str, ...], Report] = {}
    for line in split_lines(_lines_near_errors(text, finder)):
        report = latest_by_writer.get(line.writer)
        entry = _read_entry(line, report, finder)
        if entry is None:
            continue
        if report and report.is_continued_by(entry.role):
            report.add(entry)
        elif entry.role is not Role.OTHER or entry.match:
            report = latest_by_writer[line.writer] = Report()
            report.add(entry)
            reports.append(report)
    return [report for report in reports if not report.is_optional_import]


def _lines_near_errors(text: str, finder: SignatureFinder) -> Iterator[str]:
    """Yield each line that may be about an error, and the lines soon after it. Most of a long log is neither."""
    sign = re.compile(f"{_SIGN_OF_ERROR}|{finder.rough_pattern}")
    position = 0
    while found := sign.search(text, position):
        lines = _LINE.finditer(text, text.rfind("\n", 0, found.start()) + 1)
        remaining = LINES_AFTER_SIGN
        while remaining and (line := next(lines, None)):
            yield line[0]
            position = line.end()
            remaining = LINES_AFTER_SIGN if sign.search(line[0]) else remaining - 1


def _read_entry(line: Line, report: Report | None, finder: SignatureFinder) -> Entry | None:
    """Find a line's role and signature, given its process's latest report. Return nothing for a line to leave out."""
    if _NOISE.match(line.message):
        return None
    role = _find_role(line.message, report.entries[-1].role if report else Role.OTHER)
    match = None
    # The source lines of a traceback may spell a signature that never occurred.
    if role is not Role.FRAME:
        expected = _EXPECTED_TEXT.match(line.message)
        start = expected.end() if expected else 0
        is_installed = report is not None and report.ends_in_installed_package
        match = finder.find_best(line.message, start, in_installed_package=is_installed)
    # torch_npu reports a card's fault as a warning if it meets the fault during shutdown.
    if line.is_harmless and not (match and match.signature.weight is Weight.CARD):
        return None
    return Entry(line, role, match)


def _find_role(message: str, previous: Role) -> Role:
    if _FRAME.match(message):
        return Role.FRAME
    if _RAISED.match(message):
        return Role.RAISED
    if _TRACEBACK.search(message):
        return Role.HEADING
    if message.lstrip().startswith(_CHAIN):
        return Role.CHAIN
    if previous is Role.FRAME and message.startswith("  "):
        return Role.FRAME
    if previous is Role.FRAME and _RAISED_AFTER_FRAMES.match(message):
        return Role.RAISED
    return Role.OTHER
