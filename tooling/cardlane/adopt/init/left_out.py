"""Tell the user what CI's routes, runners and shared job say, and the new lanes don't."""

import re
from collections.abc import Iterator, Sequence

from cardlane.adopt.init.folder_names import Machine
from cardlane.adopt.init.from_ci.shared_job import SharedJobs
from cardlane.adopt.init.inventory import Inventory
from cardlane.adopt.init.lanes import FoundLane
from cardlane.adopt.init.routes import Routes
from cardlane.adopt.init.runners import list_runners
from cardlane.errors import tell
from cardlane.phrases import counted
from cardlane.text import plain

# In CI's list of tests, such a key says for which changes the tests run.
_CHOOSING_KEY = re.compile(r"depend|label|optional|trigger|changed", re.IGNORECASE)


def report_left_out(inventory: Inventory, lanes: Sequence[FoundLane], shared_jobs: SharedJobs) -> None:
    """Print what the user still has to move over, or may drop."""
    routes = Routes(inventory)
    lines = [
        *_describe_routes(routes, lanes),
        *_describe_choosing_rules(inventory, routes),
        *_describe_runners(inventory, lanes),
        *_describe_installs(shared_jobs),
    ]
    if lines:
        tell(plain("\n  ".join(["These parts of CI were left out:", *lines])))


def _describe_routes(routes: Routes, lanes: Sequence[FoundLane]) -> Iterator[str]:
    kept = {(path, Machine(lane.chip, lane.cards)) for lane in lanes for path in lane.paths}
    for route in routes.list_for_new_tests():
        if (route.glob, route.machine) not in kept:
            machine = f"{counted(route.machine.cards or 1, 'card')} of {route.machine.chip}"
            yield f"{route.source}: the route from {route} to {machine}; check the lane of each new test there"


def _describe_choosing_rules(inventory: Inventory, routes: Routes) -> Iterator[str]:
    for source in sorted({route.source for route in routes.list_for_new_tests()}):
        tables = [table for file, table in inventory.ci_tables if file == source and "tests" in table]
        keys = sorted({key for table in tables for key in table if _CHOOSING_KEY.search(key)})
        if keys:
            rules = f"the rules that choose tests for a change ({', '.join(keys)})"
            yield f"{source}: {rules}; a lane runs all its tests, unless you pass --since or --tests-from"


def _describe_runners(inventory: Inventory, lanes: Sequence[FoundLane]) -> Iterator[str]:
    used_machines = {Machine(lane.chip, lane.cards) for lane in lanes}
    labels = [runner.label for runner in list_runners(inventory) if runner.machine not in used_machines]
    if labels:
        yield f"runners that no lane needs: {', '.join(sorted(labels))}"


def _describe_installs(shared_jobs: SharedJobs) -> Iterator[str]:
    installs = {}
    for place, command in sorted(shared_jobs.installs.items()):
        if "uninstall" in command.split():
            yield f"{place.path}:{place.line}: `{command}`; do it in your workflow, or give the lane its own `python`"
        else:
            installs[place.path] = True
    for path in installs:
        yield f"{path}: the steps that install packages; keep them in your workflow"
