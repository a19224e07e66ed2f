"""What a check found, and its three forms: text, JSON and GitHub annotations."""

import dataclasses
import json
import os
from collections.abc import Sequence
from typing import Literal

from cardlane.text import one_line, plain

FORMATS = ("text", "json", "github")


@dataclasses.dataclass(frozen=True)
class Finding:
    rule: str
    severity: Literal["error", "warning"]
    path: str
    line: int
    message: str


def default_format() -> str:
    return "github" if os.environ.get("GITHUB_ACTIONS") == "true" else "text"


def print_findings(findings: Sequence[Finding], form: str | None = None) -> None:
    ordered = sorted(findings, key=lambda finding: (finding.path, finding.line))
    if (form := form or default_format()) == "json":
        print(json.dumps([dataclasses.asdict(finding) for finding in ordered], indent=2))
        return
    for finding in ordered:
        print(_annotation(finding) if form == "github" else _line(finding))


def _line(finding: Finding) -> str:
    warning = "warning: " if finding.severity == "warning" else ""
    return one_line(f"{finding.path}:{finding.line}: {warning}{finding.rule} {finding.message}")


def _annotation(finding: Finding) -> str:
    def escaped(text: str, special: str) -> str:
        return "".join(f"%{ord(letter):02X}" if letter in special else letter for letter in plain(text))

    where = f"file={escaped(finding.path, '%:,' + chr(10))},line={finding.line},title={escaped(finding.rule, '%:,')}"
    # The log shows only the message, so it repeats the place.
    return f"::{finding.severity} {where}::{escaped(_line(finding), '%')}"
