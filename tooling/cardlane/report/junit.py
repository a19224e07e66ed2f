"""`junit.xml`: one test suite for each job."""

from pathlib import Path

import junitparser
import junitparser.xunit2

from cardlane.results.job import JobResult, TestResult
from cardlane.results.run import RunResult
from cardlane.results.substitutions import names_by_kind
from cardlane.results.verdict import Verdict, cause_in_words
from cardlane.text import plain

_RESULT_BY_OUTCOME = {
    "failed": junitparser.Failure,
    "error": junitparser.Error,
    "skipped": junitparser.Skipped,
    "xfailed": junitparser.Skipped,
    # JUnit has no other element for a test that neither passed nor failed.
    "needs-card": junitparser.Skipped,
}
_TYPE_BY_OUTCOME = {"xfailed": "xfail", "needs-card": "needs-card"}


def write_junit(verdict: Verdict, path: Path) -> None:
    report = junitparser.JUnitXml(f"cardlane ({verdict.backends})")
    for run in verdict.runs:
        for job in run.jobs:
            report.append(_suite(job, run))
    report.update_statistics()
    report.write(str(path))


def _suite(job: JobResult, results: RunResult) -> junitparser.TestSuite:
    suite = junitparser.TestSuite(plain(f"{job.plan.lane}: {job.plan.target}"))
    properties = {"lane": job.plan.lane, "backend": results.run.backend}
    if job.start:
        properties |= {"cards": ",".join(map(str, job.start.cards)), "chip": job.start.chip, **job.versions}
    optional = {
        "host": job.start and job.start.host,
        "exclusive": job.start and job.start.exclusive and "true",
        "any-chip": job.other_chip,
        "lanes-left-out": ",".join(results.left_out),
        "notes": " ".join(job.notes),
    }
    for name, value in (properties | {name: value for name, value in optional.items() if value}).items():
        suite.add_property(name, plain(str(value)))
    for kind, names in names_by_kind([job]).items():
        suite.add_property(plain(f"{kind}s"), plain(",".join(names)))
    suite.add_testcases([_case(case) for case in job.cases])
    return suite


def _case(case: TestResult) -> junitparser.TestCase:
    address, bracket, parameters = plain(case.test).partition("[")
    file, *names = address.split("::")
    classname = ".".join([file.removesuffix(".py").replace("/", "."), *names[:-1]])
    element = junitparser.TestCase((names or [file])[-1] + bracket + parameters, classname, round(case.seconds, 3))
    if kind := _RESULT_BY_OUTCOME.get(case.outcome):
        message = case.message
        if case.outcome == "needs-card":
            # Most viewers show the message and not the type.
            message = f"needs a card: {message}"
        result = kind(plain(message), _TYPE_BY_OUTCOME.get(case.outcome) or _cause(case))
        result.text = plain(_story(case))
        element.result = [result]
    for earlier in case.earlier_failures:
        kept = junitparser.xunit2.FlakyFailure if case.is_flaky else junitparser.xunit2.RerunFailure
        element.append(failure := kept(plain(earlier.message), _cause(earlier)))
        failure.stack_trace = plain(_story(earlier))
    if case.fault and case.fault.output:
        element.system_out = plain(case.fault.output)
    return element


def _cause(case: TestResult) -> str | None:
    return case.fault.cause if case.fault else None


def _story(case: TestResult) -> str:
    if case.fault and (case.fault.meaning or case.fault.evidence):
        story = f"{case.details}\n\nCause: {cause_in_words(case)}\n{case.fault.evidence}"
        return "\n".join(filter(None, (story, case.fault.cure)))
    return case.details
