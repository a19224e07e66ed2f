"""What a check found, and how to print it: as text, as JSON or as GitHub annotations."""

import dataclasses
import json
import os
from collections.abc import Sequence
from typing import Literal

from cardlane.text import one_line, plain

FORMATS = ("text", "json", "github")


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
        print(json.dumps([dataclasses.asdict(finding) for finding in ordered], indent=2))
    elif output_format == "github":
        for finding in ordered:
            print(_format_annotation(finding))
    else:
        for finding in ordered:
            print(_format_line(finding))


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
