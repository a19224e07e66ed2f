"""Report a path or a node id that doesn't exist, in a workflow, a script, a test list or a lane.

A finding is in the file that names the target. It is also reported if the user chose only the file whose renamed test,
or whose deletion, broke the target.
"""

import difflib
from collections.abc import Iterable, Iterator

from cardlane.checks.config_lines import locate_in_config
from cardlane.checks.context import CheckContext
from cardlane.checks.documents import SUFFIXES
from cardlane.checks.files import folders_above
from cardlane.checks.python.collection import lacks_test
from cardlane.checks.rule import make_finding
from cardlane.checks.values import Location
from cardlane.findings import Finding
from cardlane.lanes.patterns import covers_file, is_glob
from cardlane.node_id import SEPARATOR, NodeId

RULE = "missing-target"

# Where a target is named, and the target.
_Mention = tuple[Location, str]


def check(context: CheckContext) -> Iterator[Finding]:
    deleted = _deleted_paths(context)
    mentions = [*_mentions_in_config(context), *_mentions_in_ci(context, has_deletions=bool(deleted))]

    missing: list[tuple[Location, NodeId]] = []
    for location, text in mentions:
        target = NodeId.parse(text)
        is_chosen = context.covers(location.path) or (target.name and context.covers(target.path))
        if not is_chosen and target.path not in deleted:
            continue
        if _path_exists(context, target.path):
            yield from _check_test_name(context, location, target)
        else:
            missing.append((location, target))

    ignored = context.project_files.select_ignored({target.path for _, target in missing})
    for location, target in missing:
        if target.path not in ignored:
            similar = context.project_files.files_with_same_name(target.path)
            yield _report(location, target, "doesn't exist", similar)


def _deleted_paths(context: CheckContext) -> set[str]:
    """Return the chosen paths that don't exist, and the folders above them, which may be gone too."""
    deleted = set()
    for path in context.paths:
        if not context.project_files.exists(path):
            deleted.add(path)
            deleted.update(folders_above(path))
    return deleted


def _path_exists(context: CheckContext, path: str) -> bool:
    if context.project_files.exists(path):
        return True
    return is_glob(path) and any(covers_file(path, file) for file in context.project_files.files)


def _check_test_name(context: CheckContext, location: Location, target: NodeId) -> Iterator[Finding]:
    if not target.name or not target.path.endswith(".py"):
        return
    module = context.modules.get(target.path)
    if module and lacks_test(module, target.name):
        names = [test.name for test in context.collector.collect(module)]
        similar = difflib.get_close_matches(target.name, names, n=1)
        yield _report(location, target, "names no test of that file", similar)


def _report(location: Location, target: NodeId, cause: str, similar: list[str]) -> Finding:
    if len(similar) == 1:
        cure = f"Correct it, perhaps to {similar[0]}, or remove it"
    else:
        cure = "Correct or remove it"
    return make_finding(RULE, location, str(target), cause, cure)


def _mentions_in_config(context: CheckContext) -> Iterator[_Mention]:
    project = context.project
    entries_by_table = {"unit": project.unit.paths, "check": project.check.lists}
    for name, lane in project.lanes.items():
        entries_by_table[f"lanes.{name}"] = (*lane.paths, *lane.exclusive, *lane.skip, *lane.needs_card)
    for table, entries in entries_by_table.items():
        for entry in entries:
            yield locate_in_config(context.documents, table, entry), entry


def _mentions_in_ci(context: CheckContext, *, has_deletions: bool) -> Iterable[_Mention]:
    """Read only as much of CI as can concern the chosen files, because a hook must be quick."""
    if has_deletions or "." in context.paths or _ci_names_chosen_tests(context):
        return context.ci.read().named
    chosen = {path for path in context.chosen_files if _may_name_targets(context, path)}
    if not chosen:
        return ()
    if chosen.issubset(context.ci.workflows.paths):
        return context.ci.narrowed_to(chosen).read().named
    return context.ci.read().named


def _may_name_targets(context: CheckContext, path: str) -> bool:
    if path.endswith((".py", ".md", ".toml")):
        return False
    if path.startswith(".github/") or path.endswith(("action.yml", "action.yaml")):
        return True
    if path.endswith((*SUFFIXES, ".txt")):
        return context.layout.may_be_a_list(path)
    # Any other file may be a script.
    return True


def _ci_names_chosen_tests(context: CheckContext) -> bool:
    """Search CI's files for a node id in a chosen test file. That is far quicker than reading the workflows."""
    prefixes = [f"{module.path}{SEPARATOR}".encode() for module, tests in context.tests.items() if tests]
    if not prefixes:
        return False
    for path in context.project_files.files:
        if path.startswith(".github/") or path in context.project.check.lists:
            content = context.project_files.content(path) or b""
            if any(prefix in content for prefix in prefixes):
                return True
    return False
