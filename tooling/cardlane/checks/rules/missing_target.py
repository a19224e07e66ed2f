"""Report a path or a node id that doesn't exist, in a workflow, a script, a test list or a lane.

A finding is in the file that names the target. It is also reported if the user chose only the file whose renamed test,
or whose deletion, broke the target.
"""

import difflib
import functools
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from cardlane.checks.config_lines import CONFIG_FILE, locate_in_config
from cardlane.checks.context import CheckContext
from cardlane.checks.documents import SUFFIXES
from cardlane.checks.files import folders_above, join_path
from cardlane.checks.python.collection import lacks_test
from cardlane.checks.rule import make_finding
from cardlane.checks.values import Location
from cardlane.config import Lane
from cardlane.config.placeholders import list_placeholders
from cardlane.findings import Finding
from cardlane.lanes.commands import find_script, list_command_words
from cardlane.lanes.patterns import covers_file, is_glob
from cardlane.lanes.pytest_args import EXCLUDING_OPTIONS, read_pytest_args
from cardlane.lanes.pytest_call import PytestCall
from cardlane.node_id import SEPARATOR, NodeId

if TYPE_CHECKING:
    from cardlane.checks.ci.reached_tests import ReachedTests

RULE = "missing-target"


class _Mention(NamedTuple):
    """A target, and where it is named."""

    location: Location
    target: str
    # False for a target that is only left out or watched. No job fails if it is missing.
    is_needed: bool = True


def check(context: CheckContext) -> Iterator[Finding]:
    deleted = _deleted_paths(context)
    mentions = [*_mentions_in_config(context), *_mentions_in_ci(context, has_deletions=bool(deleted))]

    missing: list[tuple[_Mention, str]] = []
    for mention in mentions:
        target = NodeId.parse(mention.target)
        is_chosen = context.covers(mention.location.path) or (target.name and context.covers(target.path))
        if not is_chosen and target.path not in deleted:
            continue
        if _path_exists(context, target.path):
            yield from _check_test_name(context, mention)
        else:
            missing.append((mention, target.path))

    ignored = context.project_files.select_ignored({path for _, path in missing})
    for mention, path in missing:
        if path not in ignored:
            # git still lists a deleted file until the deletion is staged.
            similar = [file for file in context.project_files.files_with_same_name(path) if file != path]
            yield _report(mention, "doesn't exist", similar)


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


def _check_test_name(context: CheckContext, mention: _Mention) -> Iterator[Finding]:
    target = NodeId.parse(mention.target)
    if not target.name or not target.path.endswith(".py"):
        return
    module = context.modules.get(target.path)
    if module and lacks_test(module, target.name):
        names = [test.name for test in context.collector.collect(module)]
        similar = difflib.get_close_matches(target.name, names, n=1)
        yield _report(mention, "names no test of that file", similar)


def _report(mention: _Mention, cause: str, similar: list[str]) -> Finding:
    if len(similar) == 1:
        cure = f"Correct it, perhaps to {similar[0]}, or remove it"
    else:
        cure = "Correct or remove it"
    return make_finding(RULE, mention.location, mention.target, cause, cure, is_warning=not mention.is_needed)


def _mentions_in_config(context: CheckContext) -> Iterator[_Mention]:
    project = context.project
    entries_by_table = {"unit": project.unit.paths, "check": project.check.lists}
    for table, entries in entries_by_table.items():
        for entry in entries:
            yield _Mention(locate_in_config(context.documents, table, entry), entry)
    for lane in project.lanes.values():
        yield from _mentions_in_lane(context, lane)


def _mentions_in_lane(context: CheckContext, lane: Lane) -> Iterator[_Mention]:
    locate = functools.partial(locate_in_config, context.documents, f"lanes.{lane.name}")
    variant_files = [file for variant in lane.variants for file in variant.files]
    needed_paths = lane.paths
    if lane.may_be_empty:
        needed_paths = ()
    for entry in (*needed_paths, *lane.exclusive, *lane.skip, *lane.needs_card, *variant_files):
        yield _Mention(locate(entry), entry)
    for entry in lane.exclude:
        yield _Mention(locate(entry), entry, is_needed=False)

    # `prepare` may make the folder and the files of the command.
    if lane.prepare or not _is_inside_project(lane.cwd):
        return
    if lane.cwd != Lane.cwd and not context.project_files.exists(lane.cwd):
        yield _Mention(locate("cwd"), lane.cwd)
        return
    for word, is_needed in _paths_in_words(lane):
        target = join_path(lane.cwd, word)
        if _is_inside_project(target) and not list_placeholders(word):
            yield _Mention(locate(word), target, is_needed)


def _paths_in_words(lane: Lane) -> Iterator[tuple[str, bool]]:
    """Yield the script and pytest's paths in `command` and `args`, each with whether a job needs it."""
    if lane.command:
        words = list_command_words(lane)
        script = find_script(words)
        # A bare name at the start may be a program on PATH.
        if script and (script != words[0] or "/" in script):
            yield script, True
    for argument in read_pytest_args(PytestCall().list_words(lane)):
        if argument.option in EXCLUDING_OPTIONS and argument.value:
            yield argument.value, False
        elif argument.option is None and "/" in argument.words[0] and not argument.may_belong_to_option:
            yield argument.words[0].removeprefix("@"), True


def _is_inside_project(path: str) -> bool:
    return not path.startswith(("/", "..", "~"))


def _mentions_in_ci(context: CheckContext, *, has_deletions: bool) -> Iterator[_Mention]:
    reach = _read_ci(context, has_deletions=has_deletions)
    if reach is None:
        return
    for location, target in reach.named:
        # A lane's own command is checked whether CI runs the lane or not.
        if location.path != CONFIG_FILE:
            yield _Mention(location, target, is_needed=(location, target) not in reach.unneeded)


def _read_ci(context: CheckContext, *, has_deletions: bool) -> "ReachedTests | None":
    """Read only as much of CI as can concern the chosen files, because a hook must be quick."""
    if has_deletions or "." in context.paths or _ci_names_chosen_tests(context):
        return context.ci.read()
    chosen = {path for path in context.chosen_files if _may_name_targets(context, path)}
    if not chosen:
        return None
    if chosen.issubset(context.ci.workflows.paths):
        return context.ci.narrowed_to(chosen).read()
    return context.ci.read()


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
