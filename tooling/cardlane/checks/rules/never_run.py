"""A test file, or one test in it, that nothing reaches."""

from collections.abc import Iterator

from cardlane.checks.survey import Survey
from cardlane.checks.tree import finding
from cardlane.findings import Finding


def check(survey: Survey) -> Iterator[Finding]:
    if not any(survey.tests.values()):
        return
    reach, index = survey.reach, survey.reach.index()
    is_unreadable = any(path.startswith(".github/") and not path.endswith(".py") for path in survey.tree.unusable)
    if is_unreadable or (reach.blind_spots and not reach.has_lists):
        return
    for module, tests in survey.tests.items():
        lanes = {test: {job.lane.name for job in survey.layout.jobs_running(module.path, test.name)} for test in tests}
        idle = [
            test for test in tests if lanes[test].isdisjoint(reach.lanes) and not index.runs(module.path, test.name)
        ]
        is_whole_file = len(idle) == len(tests)
        for test in idle[:1] if is_whole_file else idle:
            if lanes[test]:
                lane = min(lanes[test])
                cause, cure = f"no workflow names it or runs its lane {lane}", f"Run `nox -s e2e-{lane}` in a workflow"
            elif reach.has_workflows:
                cause, cure = "no workflow, script or test list reaches it", "Add it to one"
            else:
                cause, cure = "neither a lane nor the unit tests hold it", "Add it to a lane"
            subject = module.path.rpartition("/")[2] if is_whole_file else test.name
            yield finding(
                "never-run", module.place(test.function), subject, f"never runs: {cause}", f"{cure}, or delete it"
            )
