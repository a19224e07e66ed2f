"""Report an unconditional skip that is too old, or whose `until` date has passed."""

import datetime
import posixpath
import re
from collections.abc import Iterator

from cardlane.checks.config_lines import CONFIG_FILE, locate_in_config
from cardlane.checks.context import CheckContext
from cardlane.checks.layout import TEST_FOLDERS
from cardlane.checks.python.collection import Test
from cardlane.checks.python.modules import PARSE_ERRORS, Module
from cardlane.checks.python.skip_history import SkipHistory
from cardlane.checks.python.skips import Skip, unconditional_skips
from cardlane.checks.rule import make_finding
from cardlane.checks.values import Location
from cardlane.config import parse_toml
from cardlane.findings import Finding
from cardlane.node_id import SEPARATOR, NodeId

RULE = "stale-skip"
_UNTIL = re.compile(r"until\W{1,3}(\d{4})[-/.](\d\d?)[-/.](\d\d?)", re.IGNORECASE)
# A reason says that its skip is meant to stay with the word `permanent`, or by saying that people run the test.
_MEANT_TO_STAY = re.compile(
    r"""\b(
        permanent
      | (local|manual)(ly)?([ -](tests?|testing|runs?|use|debugging))?[ -]only
      | only\ (for\ |run\ |runs\ )?(local|manual)(ly)?
      | run\ (it\ |this\ )?(locally|manually|by\ hand)
      | manual\ test
    )\b""",
    re.VERBOSE | re.IGNORECASE,
)


def check(context: CheckContext) -> Iterator[Finding]:
    skips = [*_skips_in_tests(context), *_skips_in_lanes(context)]
    if not skips:
        return
    repository = context.project_files.repository
    # The date of HEAD stands for today, so that the result for one commit never changes.
    head = repository.attempt("log", "-1", "--no-show-signature", "--format=%ct")
    if head.returncode:
        path, skip = skips[0]
        context.project_files.note(Location(path, skip.line), "the ages of skips, since git has no commit here")
        return
    now = int(head.stdout)
    days = context.project.check.skip_days
    history = SkipHistory(repository, now, days, {*context.layout.areas, *TEST_FOLDERS}, _read_old_skips)

    unknown_ages = 0
    for path, skip in skips:
        location = Location(path, skip.line)
        subject = skip.target or posixpath.basename(path)
        until = _UNTIL.search(f"{skip.reason} {skip.source}")
        if until:
            if _has_passed(until, now):
                cause = f"should have been skipped only {until[0]}"
                yield make_finding(RULE, location, subject, cause, "Fix or delete the test")
            continue
        if _MEANT_TO_STAY.search(skip.reason):
            continue
        is_old = history.is_old(path, skip)
        if is_old is None:
            unknown_ages += 1
            context.project_files.note(location, "the age of this skip")
        elif is_old:
            cure = "Fix or delete the test, or add `until YYYY-MM-DD` or `permanent` to the reason"
            yield make_finding(RULE, location, subject, f"has been skipped for more than {days} days", cure)

    if unknown_ages:
        context.cautions.append(
            f"This clone is shallow, so the ages of {unknown_ages} skips are unknown. "
            "Run `git fetch --unshallow` to get the whole history."
        )


def _has_passed(until: re.Match[str], now: int) -> bool:
    # Compared as numbers, because the text may be no real date.
    last_day = tuple(map(int, until.groups()))
    today = datetime.datetime.fromtimestamp(now, datetime.timezone.utc)
    return last_day < (today.year, today.month, today.day)


def _skips_in_tests(context: CheckContext) -> Iterator[tuple[str, Skip]]:
    for module, tests in context.tests.items():
        if not tests:
            continue
        collected = _collected_names(tests)
        for skip in unconditional_skips(module):
            target = NodeId(module.path, skip.target)
            if SEPARATOR.join(target.parts) in collected:
                yield module.path, skip


def _collected_names(tests: list[Test]) -> set[str]:
    """Return the names of the tests and of their classes, and the empty name that stands for the module."""
    names = {""}
    for test in tests:
        names.add(test.name)
        names.add(SEPARATOR.join(node.name for node in test.classes))
    return names


def _skips_in_lanes(context: CheckContext) -> Iterator[tuple[str, Skip]]:
    if not context.covers(CONFIG_FILE):
        return
    for lane in context.project.lanes.values():
        for entry, reason in lane.skip.items():
            location = locate_in_config(context.documents, f"lanes.{lane.name}", "skip", entry)
            yield CONFIG_FILE, Skip(entry, location.line, reason, source="")


def _read_old_skips(path: str, content: bytes) -> list[Skip]:
    """Return the skips in an earlier version of a file, which may be broken in any way."""
    try:
        if path == CONFIG_FILE:
            return _read_old_lane_skips(content)
        if b"skip" not in content.lower():
            return []
        return unconditional_skips(Module(path, content))
    except (*PARSE_ERRORS, RecursionError, MemoryError, AttributeError, TypeError):
        return []


def _read_old_lane_skips(content: bytes) -> list[Skip]:
    document = parse_toml(content.decode("utf-8-sig"))
    skips = []
    for lane in document["tool"]["cardlane"]["lanes"].values():
        for entry, reason in lane.get("skip", {}).items():
            # The config's own reader writes an entry in the same way.
            target = entry.removeprefix("./").rstrip("/")
            skips.append(Skip(target, 1, reason, source=""))
    return skips
