"""Read the notes that `cardlane.agent.coverage_notes` has written in the processes of one job."""

import os
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

from cardlane.agent import coverage_notes

NOT_SAVED = "one of its processes was killed before it saved its coverage"


@dataclass
class JobNotes:
    """What the processes of a job have noted. The paths are absolute."""

    loaded: set[str] = field(default_factory=set)
    read: set[str] = field(default_factory=set)
    listed: set[str] = field(default_factory=set)
    # By file, the first lines of the functions whose code was looked at.
    inspected: dict[str, set[int]] = field(default_factory=lambda: defaultdict(set))
    # The programs that a Python got with `-c`.
    programs: set[str] = field(default_factory=set)
    # Why some of the job's code was not measured.
    gaps: list[str] = field(default_factory=list)


def read_notes(content: bytes, is_project_code: Callable[[str], bool]) -> JobNotes:
    """Add up the notes. A process that has loaded none of the project's code may die without saving."""
    notes = JobNotes()
    with_project_code: set[str] = set()
    unsaved: set[str] = set()
    # A full disk may have cut the last note short.
    for note in os.fsdecode(content).split("\0")[:-1]:
        pid, _, rest = note.partition(" ")
        kind, _, value = rest.partition(" ")
        match kind:
            case coverage_notes.LOADED:
                notes.loaded.add(value)
                if is_project_code(value):
                    with_project_code.add(pid)
                    unsaved.add(pid)
            case coverage_notes.FORKED if value in with_project_code:
                with_project_code.add(pid)
                unsaved.add(pid)
            case coverage_notes.SAVED:
                unsaved.discard(pid)
            case coverage_notes.READ:
                notes.read.add(value)
            case coverage_notes.LISTED:
                notes.listed.add(value)
            case coverage_notes.INSPECTED:
                line, _, file = value.partition(":")
                notes.inspected[file].add(int(line))
            case coverage_notes.PROGRAM:
                notes.programs.add(value)
            case coverage_notes.GAP:
                notes.gaps.append(value)
    if unsaved:
        notes.gaps.append(NOT_SAVED)
    return notes
