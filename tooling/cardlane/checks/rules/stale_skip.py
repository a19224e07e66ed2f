"""An unconditional skip that has outstayed its time."""

import datetime
import re
from collections.abc import Iterator

from cardlane.checks.context import CheckContext
from cardlane.checks.files import make_finding
from cardlane.checks.layout import TEST_FOLDERS
from cardlane.checks.python.modules import UNPARSABLE, Module
from cardlane.checks.python.skip_history import SkipHistory
from cardlane.checks.python.skips import Skip, unconditional_skips
from cardlane.checks.rules.missing_target import CONFIG, config_place
from cardlane.checks.values import Location
from cardlane.config import parse_toml
from cardlane.findings import Finding

_UNTIL = re.compile(r"until\W{1,3}(\d{4})[-/.](\d\d?)[-/.](\d\d?)", re.IGNORECASE)
CURE = "Fix or delete the test, or add `until YYYY-MM-DD` to the reason"


def check(context: CheckContext) -> Iterator[Finding]:
    skips = list(_skips(context))
    if not skips:
        return
    head = context.project_files.repository.attempt("log", "-1", "--no-show-signature", "--format=%ct")
    if head.returncode:
        context.project_files.note(
            Location(skips[0][0], skips[0][1].line), "the ages of skips, since git has no commit here"
        )
        return
    now, days = int(head.stdout), context.project.check.skip_days
    today = datetime.datetime.fromtimestamp(now, datetime.timezone.utc).timetuple()[:3]
    history, undated = (
        SkipHistory(context.project_files.repository, now, days, {*context.layout.areas, *TEST_FOLDERS}, _skips_in),
        0,
    )
    for path, skip in skips:
        place, subject = Location(path, skip.line), skip.owner or path.rpartition("/")[2]
        if until := _UNTIL.search(f"{skip.reason} {skip.source}"):
            if tuple(map(int, until.groups())) < today:
                yield make_finding(
                    "stale-skip", place, subject, f"was to be skipped only {until[0]}", "Fix or delete the test"
                )
        elif is_old := history.is_old(path, skip):
            yield make_finding("stale-skip", place, subject, f"has been skipped for more than {days} days", CURE)
        elif is_old is None:
            undated += 1
            context.project_files.note(place, "the age of this skip")
    if undated:
        context.cautions.append(
            f"This clone is shallow, so the ages of {undated} skips are unknown. `git fetch --unshallow` cures that."
        )


def _skips(context: CheckContext) -> Iterator[tuple[str, Skip]]:
    for module, tests in context.tests.items():
        names = {"", *(test.name for test in tests), *(test.name.rpartition("::")[0] for test in tests)}
        for skip in unconditional_skips(module) if tests else ():
            if skip.owner.partition("[")[0] in names:
                yield module.path, skip
    for lane in context.project.lanes.values() if context.covers(CONFIG) else ():
        for entry, reason in lane.skip.items():
            line = config_place(context, f"lanes.{lane.name}", entry, key="skip").line
            yield CONFIG, Skip(entry, line, reason, "")


def _skips_in(path: str, content: bytes) -> list[Skip]:
    """Of an earlier version, which may be broken in any way."""
    try:
        if path != CONFIG:
            return unconditional_skips(Module(path, content)) if b"skip" in content.lower() else []
        project = parse_toml(content.decode("utf-8-sig"))
        tables = (lane.get("skip", {}) for lane in project["tool"]["cardlane"]["lanes"].values())
        return [
            Skip(entry.removeprefix("./").rstrip("/"), 1, reason, "") for it in tables for entry, reason in it.items()
        ]
    except (*UNPARSABLE, AttributeError, TypeError):
        return []
