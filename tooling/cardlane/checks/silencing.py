"""Findings that a comment or the config turns off."""

import dataclasses
import functools
import re
from collections.abc import Iterable, Iterator

from cardlane.checks.context import CheckContext
from cardlane.findings import Finding

_COMMENT = re.compile(r"#\s*cardlane:\s*ignore\[([^\]]*)\]([^#]*)")


def unsilenced(findings: Iterable[Finding], context: CheckContext) -> Iterator[Finding]:
    lines_of = functools.cache(lambda path: context.project_files.text(path).split("\n"))
    for finding in findings:
        if context.is_turned_off(finding.rule, finding.path):
            continue
        lines = lines_of(finding.path)
        above = [line for line in lines[max(finding.line - 2, 0) : finding.line - 1] if line.lstrip().startswith("#")]
        comments = _COMMENT.findall("#".join([*above, *lines[finding.line - 1 : finding.line]]))
        reasons = [reason for rules, reason in comments if finding.rule in rules.replace(",", " ").split()]
        if not reasons:
            yield finding
        elif not re.search(r"\w", "".join(reasons)):
            yield dataclasses.replace(finding, message=f"{finding.message} The comment silences it only with a reason.")
