"""Write `junit.xml`, with one test suite for each job."""

from collections.abc import Iterator
from pathlib import Path

import junitparser
import junitparser.xunit2

from cardlane.node_id import NodeId
from cardlane.report import wording
from cardlane.report.selection import OmissionGroup, group_omissions
from cardlane.results.case import TestResult
from cardlane.results.job import JobResult
from cardlane.results.run import RunResult
from cardlane.results.substitutions import group_substitutions
from cardlane.results.verdict import Verdict
from cardlane.text import plain

# JUnit's schema has no properties for a test case, so this is the case's output.
CARRIED_OVER = "Carried over from an earlier run. The test did not run again."


def write_junit(verdict: Verdict, file: Path) -> None:
    """Write the jobs of all runs to one file."""
    report = junitparser.JUnitXml(f"cardlane ({wording.format_backends(verdict)})")
    for run in verdict.runs:
        for job in run.jobs:
            report.append(_build_suite(job, run))
    for group in group_omissions(verdict):
        report.append(_build_omitted_suite(group))
    report.update_statistics()
    report.write(str(file))


def _build_suite(job: JobResult, run: RunResult) -> junitparser.TestSuite:
    label = wording.format_run_label(job.run_label)
    suite = junitparser.TestSuite(plain(f"{job.plan.lane}: {job.plan.title}{label}"))
    for name, value in _list_properties(job, run):
        suite.add_property(plain(name), plain(value))
    suite.add_testcases([_build_case(case, job) for case in job.cases])
    return suite


def _build_omitted_suite(group: OmissionGroup) -> junitparser.TestSuite:
    """Build a suite with one skipped test case for each job or entry that was left out."""
    elements = []
    for omission in group.omissions:
        classname, name = _split_test_name(plain(omission.target))
        name += omission.qualifier
        if omission.lane is not None:
            # Two lanes may have the same file.
            name += f" [{wording.format_lane(omission.lane, omission.run_label)}]"
        element = junitparser.TestCase(plain(name), classname, 0)
        element.result = [junitparser.Skipped(plain(group.heading), group.kind)]
        elements.append(element)
    suite = junitparser.TestSuite(group.kind)
    suite.add_testcases(elements)
    return suite


def _list_properties(job: JobResult, run: RunResult) -> Iterator[tuple[str, str]]:
    yield "lane", job.plan.lane
    if job.plan.variant is not None:
        yield "variant", job.plan.variant
    if job.plan.command:
        yield "command", wording.format_command(job)
    yield "backend", run.run.backend
    if job.run_label is not None:
        yield "label", job.run_label
    if job.plan.chosen_because:
        yield "chosen-because", job.plan.chosen_because
    if job.start:
        yield "cards", wording.format_card_ids(job)
    if job.chip:
        yield "chip", job.chip
        yield from job.versions.items()
    carried_count = sum(case.is_carried_over for case in job.cases)
    if carried_count:
        yield "carried-over", str(carried_count)
    if job.start:
        if job.start.host:
            yield "host", job.start.host
        if job.start.exclusive:
            yield "exclusive", "true"
    if job.other_chip:
        yield "any-chip", job.other_chip
    if run.left_out:
        yield "lanes-left-out", ",".join(run.left_out)
    if job.notes:
        yield "notes", " ".join(job.notes)
    for kind, names in group_substitutions([job]).items():
        yield f"{kind}s", ",".join(names)


def _build_case(case: TestResult, job: JobResult) -> junitparser.TestCase:
    classname, name = _split_test_name(plain(case.test))
    # Most viewers know a test by these two names alone, whatever its suite is.
    if job.plan.variant is not None:
        name += f" ({plain(job.plan.variant)})"
    name += plain(wording.format_run_label(job.run_label))
    element = junitparser.TestCase(name, classname, round(case.seconds, 3))
    if case.is_carried_over:
        element.system_out = CARRIED_OVER
    result = _build_result(case)
    if result is not None:
        result.text = plain(_format_details(case))
        element.result = [result]
    for earlier in case.earlier_failures:
        element.append(_build_earlier_failure(earlier, case.is_flaky))
    if case.fault and case.fault.output:
        element.system_out = plain(case.fault.output)
    return element


def _split_test_name(test: str) -> tuple[str, str]:
    """Return the `classname` and the `name` of a node id, as pytest's own JUnit report spells them."""
    # As in pytest, the parameters start at the first bracket, even if that is in the path.
    address, bracket, parameters = test.partition("[")
    node = NodeId.parse(address)
    module = node.path.removesuffix(".py").replace("/", ".")
    # A result for a whole file is named after the file.
    *classes, name = node.parts or [node.path]
    return ".".join([module, *classes]), name + bracket + parameters


def _build_result(case: TestResult) -> junitparser.Failure | junitparser.Error | junitparser.Skipped | None:
    """Build the element that gives the outcome. A test that passed has none."""
    message = plain(case.message)
    match case.outcome:
        case "failed":
            return junitparser.Failure(message, _get_cause(case))
        case "error":
            return junitparser.Error(message, _get_cause(case))
        case "skipped":
            return junitparser.Skipped(message, _get_cause(case))
        case "xfailed":
            return junitparser.Skipped(message, "xfail")
        case "needs-card":
            # JUnit has no other element for a test that neither passed nor failed.
            # Most viewers show the message and not the type.
            return junitparser.Skipped(f"needs a card: {message}", "needs-card")
    return None


def _build_earlier_failure(earlier: TestResult, passed_later: bool) -> junitparser.xunit2.InterimResult:
    element: junitparser.xunit2.InterimResult
    if passed_later:
        element = junitparser.xunit2.FlakyFailure(plain(earlier.message), _get_cause(earlier))
    else:
        element = junitparser.xunit2.RerunFailure(plain(earlier.message), _get_cause(earlier))
    element.stack_trace = plain(_format_details(earlier))
    return element


def _get_cause(case: TestResult) -> str | None:
    if case.fault is None:
        return None
    return case.fault.cause


def _format_details(case: TestResult) -> str:
    """Return pytest's own text, followed by what cardlane found out about the cause."""
    fault = case.fault
    if fault is None or not (fault.meaning or fault.evidence):
        return case.details
    details = f"{case.details}\n\nCause: {wording.format_cause(case)}\n{fault.evidence}"
    if fault.cure:
        details += f"\n{fault.cure}"
    return details
