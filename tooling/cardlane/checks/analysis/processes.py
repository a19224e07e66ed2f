"""Tell how a test file is run: in a process of its own, or in one that it shares with other files."""

from cardlane.checks.ci.reached_tests import Process, ReachedTests
from cardlane.checks.ci.unit_session import record_unit_tests
from cardlane.checks.context import CheckContext
from cardlane.checks.python.modules import Module
from cardlane.checks.python.scripts import is_script


def find_process(context: CheckContext, module: Module) -> Process:
    """Return the worst way in which a lane, CI or the `unit` session runs a test file."""
    # Each file of a lane has a job of its own. Asking the config first also spares a hook from reading CI.
    if module.path in context.layout.jobs:
        return Process.OWN
    if _is_named_as_unit_test(context, module):
        return Process.SHARED
    processes = _find_processes_in_ci(context, module)
    if Process.SHARED in processes:
        return Process.SHARED
    if processes == {Process.OWN} or is_script(module):
        return Process.OWN
    return Process.UNKNOWN


def is_run_only_by_hand(context: CheckContext, file: str) -> bool:
    """Tell whether a file is a script that no lane has, and that no call in CI surely runs."""
    module = context.modules.get(file)
    if module is None or file in context.layout.jobs or not is_script(module):
        return False
    return _find_processes_in_ci(context, module) <= {Process.UNKNOWN}


def _is_named_as_unit_test(context: CheckContext, module: Module) -> bool:
    if not context.project.unit.paths:
        return False
    reach = ReachedTests()
    record_unit_tests(context.layout, reach)
    return any(reach.runs(module.path, name) for name in _list_test_names(context, module))


def _list_test_names(context: CheckContext, module: Module) -> list[str]:
    """List the tests of a file. pytest also imports a file without any, for which the empty name stands."""
    return [test.name for test in context.tests.get(module, ())] or [""]


def _find_processes_in_ci(context: CheckContext, module: Module) -> set[Process]:
    """Return how the calls in CI run a file. The reading ends at the first call that runs it with other files."""
    names = _list_test_names(context, module)

    def is_shared() -> bool:
        routes = context.ci.reach.find_routes(module.path, names[0])
        return any(route.process_of(module.path) is Process.SHARED for route in routes)

    context.ci.read(is_shared)
    routes = [route for name in names for route in context.ci.reach.find_routes(module.path, name)]
    return {route.process_of(module.path) for route in routes}
