"""Report a test file, or one test in it, that nothing runs."""

import ast
import posixpath
import re
from collections.abc import Iterator

from cardlane.checks.ci.reached_tests import Route
from cardlane.checks.context import CheckContext
from cardlane.checks.files import join_path
from cardlane.checks.python.collection import Test
from cardlane.checks.python.modules import Module
from cardlane.checks.rule import make_finding
from cardlane.findings import Finding

RULE = "never-run"
_QUOTED_PYTEST = re.compile(rb"""["']pytest["']""")


def check(context: CheckContext) -> Iterator[Finding]:
    if _ci_runs_all_tests(context):
        return
    reach = context.ci.reach
    for target in _targets_started_by_tests(context):
        reach.add(target, Route())
    # If it is unknown what a part of CI runs, that part may run any test.
    if reach.is_partial or (reach.blind_spots and not reach.has_lists):
        return
    for path in context.project_files.unusable.keys() & context.ci.files:
        if not context.is_turned_off("unusable-file", path):
            caution = f"never-run is silent until {path} can be read, because that file may run any test."
            context.cautions.append(caution)
            return

    for module, tests in context.tests.items():
        unreached = [test for test in tests if not _is_run(context, module, test)]
        if unreached and len(unreached) == len(tests):
            yield _report(context, module, tests[0], subject=posixpath.basename(module.path))
        else:
            for test in unreached:
                yield _report(context, module, test, subject=test.name)


def _ci_runs_all_tests(context: CheckContext) -> bool:
    """Read CI only until every chosen test is known to run, because a hook must be quick."""
    pending = [(module, test) for module, tests in context.tests.items() for test in tests]
    if not pending:
        return True

    def is_done() -> bool:
        while pending and _is_run(context, *pending[-1]):
            pending.pop()
        return not pending

    context.ci.read(is_done)
    return not pending


def _is_run(context: CheckContext, module: Module, test: Test) -> bool:
    reach = context.ci.reach
    if reach.runs(module.path, test.name):
        return True
    return any(reach.runs_job(job, test.name) for job in context.layout.jobs_running(module.path, test.name))


def _lanes_of(context: CheckContext, module: Module, test: Test) -> set[str]:
    return {job.lane.name for job in context.layout.jobs_running(module.path, test.name)}


def _report(context: CheckContext, module: Module, test: Test, subject: str) -> Finding:
    lanes = _lanes_of(context, module, test)
    if lanes:
        lane = min(lanes)
        cause = f"no workflow names it or runs its lane {lane}"
        cure = f"Run `nox -s e2e-{lane}` in a workflow, or delete the test"
    elif context.ci.reach.is_left_out(module.path, test.name) and context.ci.reach.has_workflows:
        cause = "each run of its folder or file leaves it out"
        cure = "Let one of those runs take the test, or delete the test"
    elif context.ci.reach.has_workflows:
        cause = "no workflow, script or test list reaches it"
        cure = "Add the test to one of them, or delete the test"
    else:
        cause = "it is in no lane, and isn't among the unit tests"
        cure = "Add the test to a lane, or delete the test"
    return make_finding(RULE, module.location_of(test.function), subject, f"never runs: {cause}", cure)


def _targets_started_by_tests(context: CheckContext) -> Iterator[str]:
    """Yield the paths that a test or a helper gives to a pytest process of its own."""
    for path in context.project_files.files:
        if not path.endswith(".py") or not context.layout.serves_tests(path):
            continue
        if not _QUOTED_PYTEST.search(context.project_files.content(path) or b""):
            continue
        module = context.modules.get(path)
        if module is None:
            continue
        for word in _words_of_pytest_commands(module):
            target = join_path(".", word)
            # A top folder alone, such as `tests`, is mostly a folder of a scratch project.
            if "/" in target:
                yield target


def _words_of_pytest_commands(module: Module) -> Iterator[str]:
    for node in ast.walk(module.syntax):
        if isinstance(node, ast.List | ast.Tuple):
            words = [item.value for item in node.elts if isinstance(item, ast.Constant) and isinstance(item.value, str)]
            if "pytest" in words:
                yield from words
