"""A test file, or one test in it, that nothing reaches."""

import ast
import re
from collections.abc import Iterator

from cardlane.checks.context import CheckContext
from cardlane.checks.files import joined, make_finding
from cardlane.checks.python.collection import Test
from cardlane.checks.python.modules import Module
from cardlane.findings import Finding

_NAMES_PYTEST = re.compile(rb"""["']pytest["']""")


def check(context: CheckContext) -> Iterator[Finding]:
    pending = [(module, test) for module, tests in context.tests.items() for test in tests]
    if not pending:
        return
    reach = context.ci.reach

    def lanes_of(module: Module, test: Test) -> set[str]:
        return {job.lane.name for job in context.layout.jobs_running(module.path, test.name)}

    def runs(module: Module, test: Test) -> bool:
        return reach.runs(module.path, test.name) or not reach.lanes.isdisjoint(lanes_of(module, test))

    def all_run() -> bool:
        while pending and runs(*pending[-1]):
            pending.pop()
        return not pending

    context.ci.read(all_run)
    for target in _started_by_tests(context) if pending else ():
        reach.add(target)
    if not pending or reach.is_partial or (reach.blind_spots and not reach.has_lists):
        return
    for path in context.project_files.unusable.keys() & context.ci.files:
        if not context.is_turned_off("unusable-file", path):
            context.cautions.append(f"never-run is silent until {path} can be read, since it may run any test.")
            return
    for module, tests in context.tests.items():
        idle = [test for test in tests if not runs(module, test)]
        is_whole_file = len(idle) == len(tests)
        for test in idle[:1] if is_whole_file else idle:
            if lane := min(lanes_of(module, test), default=None):
                cause, cure = f"no workflow names it or runs its lane {lane}", f"Run `nox -s e2e-{lane}` in a workflow"
            elif reach.has_workflows:
                cause, cure = "no workflow, script or test list reaches it", "Add it to one"
            else:
                cause, cure = "neither a lane nor the unit tests hold it", "Add it to a lane"
            subject = module.path.rpartition("/")[2] if is_whole_file else test.name
            yield make_finding(
                "never-run", module.location_of(test.function), subject, f"never runs: {cause}", f"{cure}, or delete it"
            )


def _started_by_tests(context: CheckContext) -> Iterator[str]:
    """A test may run others in a pytest of their own. A bare top folder there is mostly a scratch project's."""
    for path in context.project_files.files:
        is_helper = path.endswith(".py") and context.layout.serves_tests(path)
        if (
            is_helper
            and _NAMES_PYTEST.search(context.project_files.content(path) or b"")
            and (module := context.modules.get(path))
        ):
            for command in (node for node in ast.walk(module.syntax) if isinstance(node, ast.List | ast.Tuple)):
                words = [it.value for it in command.elts if isinstance(it, ast.Constant) and isinstance(it.value, str)]
                if "pytest" in words:
                    yield from (target for word in words if "/" in (target := joined(".", word)))
