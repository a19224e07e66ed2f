"""Add the results of a job's newest try to those of its earlier tries."""

import dataclasses
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence, Set

from cardlane.node_id import NodeId
from cardlane.results.attempt import AttemptResult
from cardlane.results.case import BAD_OUTCOMES, TestResult


def merge_last_try(earlier: Sequence[TestResult], tries: Sequence[AttemptResult]) -> list[TestResult]:
    """Return what the job's results are after the last of its tries. `earlier` is what they were before it."""
    last_try = tries[-1]
    if not earlier:
        return list(last_try.cases)

    collected_before: set[str] = set()
    for attempt in tries[:-1]:
        collected_before |= attempt.collected
    by_test = _index_by_test(_drop_renamed(earlier, collected_before, last_try.collected))

    _pass_failures_on(by_test, last_try, collected_before)

    # A failure outside any test has no test to pass in its place, so it goes to the first one that does.
    mended = []
    if tries[-2].requeue_reason != "rest":
        tests = collected_before | last_try.collected | _list_passed(last_try)
        mended = _find_mended_file_failures(by_test.values(), last_try, tests)
    for case in _index_by_test(last_try.cases).values():
        by_test[case.test] = _combine(by_test.get(case.test), case)
        if mended and case.outcome == "passed":
            failures = (*by_test[case.test].earlier_failures, *(by_test.pop(test) for test in mended))
            by_test[case.test] = dataclasses.replace(by_test[case.test], earlier_failures=failures)
            mended = []
    return list(by_test.values())


def _drop_renamed(earlier: Sequence[TestResult], collected_before: Set[str], collected: Set[str]) -> list[TestResult]:
    """Drop the results of tests that have come back under new ids, as when a parameter is a free port.

    A failure stays, because nothing shows that a test with another id is the same test.
    """
    vanished = set()
    for case in earlier:
        has_failed = (case.is_failure and case.was_tried) or case.is_flaky
        if case.test in collected_before and case.test not in collected and not has_failed:
            vanished.add(case.test)
    vanished_counts = Counter(map(_function_of, vanished))
    new_counts = Counter(map(_function_of, collected - collected_before))
    renamed = {test for test in vanished if new_counts[_function_of(test)] >= vanished_counts[_function_of(test)]}
    return [case for case in earlier if case.test not in renamed]


def _pass_failures_on(by_test: dict[str, TestResult], last_try: AttemptResult, collected_before: Set[str]) -> None:
    """Move the failure of a vanished id to a new id of its function that has failed too, so that it counts once."""
    vanished: dict[NodeId, list[str]] = defaultdict(list)
    for test, case in by_test.items():
        if case.is_failure and test in collected_before and test not in last_try.collected:
            vanished[_function_of(test)].append(test)
    for case in last_try.cases:
        is_new = case.test in last_try.collected and case.test not in collected_before and case.test not in by_test
        old_tests = vanished[_function_of(case.test)]
        if is_new and case.is_failure and case.was_tried and old_tests:
            by_test[case.test] = by_test.pop(old_tests.pop(0))


def _list_passed(attempt: AttemptResult) -> set[str]:
    """Name what has passed. A command that runs no pytest passes under its file's name, and collects nothing."""
    return {case.test for case in attempt.cases if case.outcome == "passed"}


def _function_of(test: str) -> NodeId:
    return NodeId.parse(test).function


def _find_mended_file_failures(earlier: Iterable[TestResult], last_try: AttemptResult, tests: Set[str]) -> list[str]:
    """Name the earlier failures outside any test, such as a failed import, if the last try has shown none."""
    if any(case.outcome in BAD_OUTCOMES and case.test not in tests for case in last_try.cases):
        return []
    # One that has no fault, such as a script's, is not tried again.
    return [case.test for case in earlier if case.is_failure and case.fault and case.test not in tests]


def _index_by_test(cases: Iterable[TestResult]) -> dict[str, TestResult]:
    """Keep one result for each test. If a test has several, a failure wins, and else the last one."""
    by_test: dict[str, TestResult] = {}
    for case in cases:
        kept = by_test.get(case.test)
        if kept is None or case.is_failure or not kept.is_failure:
            by_test[case.test] = case
    return by_test


def _combine(old: TestResult | None, new: TestResult) -> TestResult:
    """Combine two results of one test. Only a pass takes a failure back."""
    if old is None:
        return new
    if not old.was_tried and (new.was_tried or not old.is_failure):
        return new
    if not new.was_tried:
        return old
    if new.outcome != "passed" and not new.is_failure:
        return old
    earlier_failures = old.earlier_failures
    if old.is_failure:
        earlier_failures += (dataclasses.replace(old, earlier_failures=()),)
    return dataclasses.replace(new, earlier_failures=earlier_failures)
