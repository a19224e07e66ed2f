"""Remove the findings that a comment or the config turns off."""

import dataclasses
import re
from collections.abc import Iterable, Iterator
from typing import TypeVar

from cardlane.checks.context import CheckContext
from cardlane.findings import Finding

AnyFinding = TypeVar("AnyFinding", bound=Finding)

_COMMENT = re.compile(r"#\s*cardlane:\s*ignore\[(?P<rules>[^\]]*)\](?P<reason>[^#]*)")


def drop_silenced(findings: Iterable[AnyFinding], context: CheckContext) -> Iterator[AnyFinding]:
    """Yield the findings that aren't silenced. A comment without a reason silences nothing."""
    lines_by_path: dict[str, list[str]] = {}
    for finding in findings:
        if context.is_turned_off(finding.rule, finding.path):
            continue
        if finding.path not in lines_by_path:
            lines_by_path[finding.path] = context.project_files.text(finding.path).split("\n")
        reasons = _find_reasons(finding, lines_by_path[finding.path])
        if not reasons:
            yield finding
        elif not re.search(r"\w", "".join(reasons)):
            message = f"{finding.message} The comment silences this finding only with a reason."
            yield dataclasses.replace(finding, message=message)


def _find_reasons(finding: Finding, lines: list[str]) -> list[str]:
    """Return the reason of each comment that names the finding's rule, on its line or alone on the line above."""
    index = finding.line - 1
    searched = lines[index : index + 1]
    if 0 < index <= len(lines) and lines[index - 1].lstrip().startswith("#"):
        searched.insert(0, lines[index - 1])
    reasons = []
    # A `#` ends a reason, so the reason on the first line doesn't take in the second line.
    for comment in _COMMENT.finditer("#".join(searched)):
        if finding.rule in comment["rules"].replace(",", " ").split():
            reasons.append(comment["reason"])
    return reasons
