"""`junit.xml`: one test suite for each job."""

from pathlib import Path

import junitparser

from cardlane.report.results import Case, JobResult, Results
from cardlane.text import plain

_RESULT_BY_OUTCOME = {
    "failed": junitparser.Failure,
    "error": junitparser.Error,
    "skipped": junitparser.Skipped,
    "xfailed": junitparser.Skipped,
}


def write_junit(results: Results, path: Path) -> None:
    report = junitparser.JUnitXml(f"cardlane ({results.run.backend})")
    for job in results.jobs:
        report.append(_suite(job, results))
    report.update_statistics()
    report.write(str(path))


def _suite(job: JobResult, results: Results) -> junitparser.TestSuite:
    suite = junitparser.TestSuite(plain(f"{job.plan.lane}: {job.plan.target}"))
    properties = {"lane": job.plan.lane, "backend": results.run.backend}
    if job.start:
        properties |= {"cards": ",".join(map(str, job.start.cards)), "chip": job.start.chip, **job.versions}
    if job.other_chip:
        properties["any-chip"] = job.other_chip
    if results.left_out:
        properties["lanes-left-out"] = ",".join(results.left_out)
    for name, value in properties.items():
        suite.add_property(name, plain(value))
    suite.add_testcases([_case(case) for case in job.cases])
    return suite


def _case(case: Case) -> junitparser.TestCase:
    address, bracket, parameters = plain(case.test).partition("[")
    file, *names = address.split("::")
    classname = ".".join([file.removesuffix(".py").replace("/", "."), *names[:-1]])
    element = junitparser.TestCase((names or [file])[-1] + bracket + parameters, classname, round(case.seconds, 3))
    if kind := _RESULT_BY_OUTCOME.get(case.outcome):
        result = kind(plain(case.message), "xfail" if case.outcome == "xfailed" else None)
        result.text = plain(case.details)
        element.result = [result]
    return element
