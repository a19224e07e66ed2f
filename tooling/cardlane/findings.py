"""What a check found, and how to print it: as text, as JSON or as GitHub annotations."""

import dataclasses
import json
import os
from collections.abc import Sequence
from typing import Literal

from cardlane.phrases import counted
from cardlane.text import one_line, plain

FORMATS = ("text", "json", "github")
# GitHub shows this many errors for a step, and as many warnings. It drops the others without a word.
MAX_ANNOTATIONS = 10
# GitHub cuts a message at 4096 characters, and the last message of a kind must have room for the count.
MAX_MESSAGE_BEFORE_COUNT = 3000


@dataclasses.dataclass(frozen=True)
class Finding:
    """One error or warning, at a line of a file. The path is relative to the root."""

    rule: str
    severity: Literal["error", "warning"]
    path: str
    line: int
    message: str


def default_format() -> str:
    """Return the format to use if the user names none."""
    if os.environ.get("GITHUB_ACTIONS") == "true":
        return "github"
    return "text"


def print_findings(findings: Sequence[Finding], output_format: str | None = None) -> None:
    """Print the findings in one of `FORMATS`, sorted by file and line."""
    output_format = output_format or default_format()
    ordered = sorted(findings, key=lambda finding: (finding.path, finding.line))
    if output_format == "json":
        text = json.dumps([dataclasses.asdict(finding) for finding in ordered], indent=2)
        # GitHub Actions takes `##[` anywhere in a line for a command. To a reader of JSON, the escape is the same text.
        print(text.replace("##[", "##\\u005b"))
    elif output_format == "github":
        annotated, others = limit_annotations(ordered, others_are_in="this step's log")
        for finding in annotated:
            print(_format_annotation(finding))
        for finding in others:
            print(_format_line(finding))
    else:
        for finding in ordered:
            print(_format_line(finding))


def limit_annotations(findings: Sequence[Finding], others_are_in: str) -> tuple[list[Finding], list[Finding]]:
    """Split the findings into those that GitHub shows as annotations, and the others.

    If there are more errors or more warnings, the last annotation of that kind says how many, and where they are.
    """
    annotated = []
    others = []
    for severity in ("error", "warning"):
        of_severity = [finding for finding in findings if finding.severity == severity]
        annotated += of_severity[:MAX_ANNOTATIONS]
        left_out = of_severity[MAX_ANNOTATIONS:]
        if left_out:
            last = annotated.pop()
            count = counted(len(left_out), f"more {severity}")
            note = f"GitHub shows only {MAX_ANNOTATIONS}; see {others_are_in} for {count}."
            annotated.append(dataclasses.replace(last, message=f"{last.message[:MAX_MESSAGE_BEFORE_COUNT]} ({note})"))
            others += left_out
    return annotated, others


def _format_line(finding: Finding) -> str:
    label = finding.rule
    if finding.severity == "warning":
        label = f"warning: {label}"
    return one_line(f"{finding.path}:{finding.line}: {label} {finding.message}")


def _format_annotation(finding: Finding) -> str:
    file = _percent_encode(finding.path, "%:,\n")
    title = _percent_encode(finding.rule, "%:,")
    # The log shows only the message, so the message repeats the file and the line.
    message = _percent_encode(_format_line(finding), "%")
    return f"::{finding.severity} file={file},line={finding.line},title={title}::{message}"


def _percent_encode(text: str, special_characters: str) -> str:
    codes = {ord(character): f"%{ord(character):02X}" for character in special_characters}
    return plain(text).translate(codes)
