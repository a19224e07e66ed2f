"""A path or node id in a workflow, a script, a test list or a lane that doesn't exist."""

import difflib
from collections.abc import Iterable, Iterator

from cardlane.checks.context import CheckContext
from cardlane.checks.documents import SUFFIXES
from cardlane.checks.files import LARGEST_FILE_BYTES, folders_above, make_finding
from cardlane.checks.python.collection import lacks
from cardlane.checks.values import Location
from cardlane.findings import Finding
from cardlane.lanes.patterns import covers_file, is_glob

CONFIG = "pyproject.toml"


def check(context: CheckContext) -> Iterator[Finding]:
    """It is also reported for the chosen file whose renamed test, or whose deletion, broke it."""
    named, deleted = (
        list(_in_config(context)),
        {path for path in context.paths if not context.project_files.exists(path)},
    )
    emptied = deleted.union(*map(folders_above, deleted))
    named += _in_ci(context, is_complete=bool(deleted) or "." in context.paths or _is_named_by_node(context))
    absent = {}
    for place, target in named:
        path, _, node = target.partition("::")
        if not context.covers(place.path) and not (node and context.covers(path)) and path not in emptied:
            continue
        if not context.project_files.exists(path) and not (
            is_glob(path) and any(covers_file(path, it) for it in context.project_files.files)
        ):
            absent[place, target] = path
        elif node and path.endswith(".py") and (module := context.modules.get(path)) and lacks(module, node):
            nearest = difflib.get_close_matches(node, [test.name for test in context.collector.tests(module)], n=1)
            yield _finding(place, target, "names no test of that file", nearest)
    made = context.project_files.ignored(set(absent.values()))
    for (place, target), path in absent.items():
        if path not in made:
            yield _finding(place, target, "doesn't exist", context.project_files.namesakes(path))


def _in_ci(context: CheckContext, *, is_complete: bool) -> Iterable[tuple[Location, str]]:
    """A hook must be quick, so only as much is read as can concern the chosen files."""
    chosen = set() if is_complete else {path for path in context.chosen_files if _may_name_targets(context, path)}
    if not is_complete and not chosen:
        return ()
    if is_complete or not chosen.issubset(context.ci.workflows.paths):
        return context.ci.read().named
    return context.ci.narrowed_to(chosen).read().named


def _may_name_targets(context: CheckContext, path: str) -> bool:
    if path.endswith((".py", ".md", ".toml")):
        return False
    is_data = path.endswith((*SUFFIXES, ".txt")) and not path.endswith(("action.yml", "action.yaml"))
    return not is_data or path.startswith(".github/") or context.layout.may_be_a_list(path)


def _is_named_by_node(context: CheckContext) -> bool:
    """A search of the texts, which is far quicker than reading the workflows."""
    marks = [f"{module.path}::".encode() for module, tests in context.tests.items() if tests]
    paths = (
        path
        for path in context.project_files.files
        if path.startswith(".github/") or path in context.project.check.lists
    )
    return bool(marks) and any(mark in (context.project_files.content(path) or b"") for path in paths for mark in marks)


def _finding(place: Location, target: str, cause: str, nearest: list[str]) -> Finding:
    cure = f"Correct it, perhaps to {nearest[0]}, or remove it" if len(nearest) == 1 else "Correct or remove it"
    return make_finding("missing-target", place, target, cause, cure)


def _in_config(context: CheckContext) -> Iterator[tuple[Location, str]]:
    project = context.project
    tables = {
        f"lanes.{name}": (*lane.paths, *lane.exclusive, *lane.skip, *lane.needs_card)
        for name, lane in project.lanes.items()
    }
    for table, entries in (tables | {"unit": project.unit.paths, "check": project.check.lists}).items():
        yield from ((config_place(context, table, entry), entry) for entry in entries)


def config_place(context: CheckContext, table: str, entry: str, key: str = "") -> Location:
    """TOML's readers keep no lines, so the entry is looked for below its table's heading."""
    place = Location(CONFIG, 1)
    for word in ("tool.cardlane", table, key, entry):
        place = context.documents.place_of(word, place, most_lines=LARGEST_FILE_BYTES)
    return place
