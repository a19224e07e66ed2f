"""Notice the tests that skip themselves for want of cards. In a lane with `cards = "auto"` each is an error."""

import contextlib
import functools
import unittest
from collections.abc import Callable, Generator
from typing import Any

import pytest

from cardlane.agent.card_words import OUR_MARKER, find_marked_size
from cardlane.agent.job_filter import NEEDS_CARD
from cardlane.agent.job_spec import JobSpec
from cardlane.agent.skip_causes import Shortage, find_shortage
from cardlane.agent.skip_origins import Origin, SkipOrigins, find_for_error

# A report of such a test has this attribute: the cards that it needs, or 0 if they aren't known. It survives xdist.
NEEDED_CARDS = "cardlane_needed_cards"


class CardSkips:
    """A plugin that marks the reports of such tests."""

    def __init__(self, spec: JobSpec) -> None:
        self._spec = spec
        self._origins = SkipOrigins()
        self._origins.start()

    def pytest_unconfigure(self) -> None:
        self._origins.stop()

    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        """Fail a test whose marker asks for more than the lease has. pytest's own skips have come first."""
        marked = _read_markers(item, self._spec.cards_markers)
        if self._spec.is_sized_by_tests and marked > self._spec.cards:
            pytest.fail(self._explain("A marker of this test asks for more cards", Shortage(marked)), pytrace=False)

    # It is the outermost wrapper, so that it sees the report as the other plugins have left it.
    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        # pytest replaces unittest's exception while it makes the report, and the traceback would be lost.
        raised = call.excinfo
        report = yield
        raised = raised or call.excinfo
        marked = _read_markers(item, [OUR_MARKER, *self._spec.cards_markers])
        is_xfail = hasattr(report, "wasxfail")
        if report.when == "call" and marked > self._spec.cards and (is_xfail or not report.skipped):
            setattr(report, NEEDED_CARDS, marked)
        elif report.skipped and raised:
            find_origin = self._origins.find_for_xfail if is_xfail else self._origins.find_for_test
            self._judge(report, functools.partial(find_origin, item, raised.value), marked)
        return report

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_make_collect_report(self) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        report = yield
        excinfo = getattr(getattr(report, "call", None), "excinfo", None)
        if report.skipped and excinfo and isinstance(excinfo.value, pytest.skip.Exception | unittest.SkipTest):
            self._judge(report, lambda _: find_for_error(excinfo.value), None)
        return report

    def _judge(self, report: Any, find_origin: Callable[[str], Origin], marked: int | None) -> None:
        """Mark the report of a skip if the skip is for want of cards, and make it an error where it is one."""
        shortage = None
        # This reads source files, and the tests may have left much of the standard library patched.
        with contextlib.suppress(Exception):
            reason = _read_reason(report)
            if not self._is_asked_for(reason):
                shortage = find_shortage(find_origin(reason), reason, self._spec.cards, marked)
        if shortage is None:
            return
        setattr(report, NEEDED_CARDS, shortage.needed or 0)
        if self._spec.is_sized_by_tests:
            report.outcome = "failed"
            # pytest counts no failure that has this attribute.
            vars(report).pop("wasxfail", None)
            report.longrepr = self._explain(f"It skipped itself for want of cards ({reason!r})", shortage)

    def _is_asked_for(self, reason: str) -> bool:
        """Tell whether a skip comes from the config."""
        return reason in self._spec.skips.values() or reason.startswith(NEEDS_CARD)

    def _explain(self, problem: str, shortage: Shortage) -> str:
        needed = shortage.needed or "N"
        cure = f"Declare its size with `@pytest.mark.cards({needed})`, with a number that stands in the source"
        if self._spec.takes_any_file:
            cure = f"Give the lane `cards = {needed}`, since its command chooses the tests"
        return f"{problem}, and the plan gave it {self._spec.cards}. {cure}."


def _read_reason(report: Any) -> str:
    """Return the reason of a skip or of an expected failure, without what pytest puts before it."""
    if hasattr(report, "wasxfail"):
        return str(report.wasxfail).removeprefix("reason: ").removeprefix("[NOTRUN] ")
    return str(report.longrepr[2]).removeprefix("Skipped").removeprefix(": ")


def _read_markers(item: pytest.Item, names: list[str]) -> int:
    """Return the most cards that one of these markers asks for, or 0."""
    markers = filter(None, map(item.get_closest_marker, names))
    return max((find_marked_size(marker.args, marker.kwargs) or 0 for marker in markers), default=0)
