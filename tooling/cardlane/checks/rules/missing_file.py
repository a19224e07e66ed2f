"""Report a script or a data file of the project that a test names, and that doesn't exist."""

import itertools
import posixpath
import re
from collections.abc import Iterator
from typing import Any

from cardlane.checks.analysis.launches import Launch
from cardlane.checks.context import CheckContext
from cardlane.checks.files import join_path, names_an_output
from cardlane.checks.interpreter.objects import FAKE_ROOT, FAKE_ROOT_TOP
from cardlane.checks.interpreter.trace import Call, Trace
from cardlane.checks.rule import make_finding
from cardlane.checks.values import HOLE, Location, Text, is_known_text
from cardlane.findings import Finding

RULE = "missing-file"
READ_MODES = (None, "r", "rb", "rt")
_READER_NAME = re.compile(
    r"open|read\w*|load\w*|imread|from_file|from_pretrained|spec_from_file_location|run_path|copy\w*"
)
# If a test makes a file, removes it or asks whether it exists, then that file may well be missing.
_EXCUSING_NAME = re.compile(
    r"write|save|dump|touch|mkdir|makedirs|exists|is_?file|is_?dir|unlink|remove|rmtree|rename|retrieve"
)
_SUFFIX = re.compile(r"\.[A-Za-z]\w*$")


def check(context: CheckContext) -> Iterator[Finding]:
    missing: set[tuple[Location, str]] = set()
    for trace in context.traces:
        missing.update(_find_missing(context, trace))
    ignored = context.project_files.select_ignored({path for _, path in missing if not _is_above_root(path)})

    for location, path in missing:
        if path in ignored:
            continue
        similar = context.project_files.files_with_same_name(path)
        # A path above the root is a mistake only if it seems to mean one of the project's files.
        if _is_above_root(path) and not any(path.endswith(f"/{file}") for file in similar):
            continue
        if len(similar) == 1:
            cure = f"Correct the path, perhaps to {similar[0]}"
        else:
            cure = "Correct the path, or add the file"
        yield make_finding(RULE, location, path, "is used here, but doesn't exist", cure)


def _find_missing(context: CheckContext, trace: Trace) -> Iterator[tuple[Location, str]]:
    """Yield the project's paths that a trace needs and that don't exist, and where each is written."""
    needed = list(_needed_paths(context, trace))
    if not needed:
        return
    excused: set[str] = set()
    for call in trace.calls:
        excused.update(map(_relative_to_root, _excused_by(call)))
    changes_folder = any(call.short_name == "chdir" or "cwd" in call.keywords for call in trace.calls)
    folders = {job.lane.cwd for job in context.layout.jobs.get(trace.file, ())} or {"."}

    for value, folder in itertools.product(needed, folders):
        path = _relative_to_root(value)
        if path in excused or posixpath.dirname(path) in excused:
            continue
        # A path that the test has made absolute may count from `__file__` or from the lane's folder.
        if _is_built_from_root(value) and context.project_files.exists(join_path(folder, path)):
            continue
        first_folder = join_path(folder, path.partition("/")[0])
        starts_in_our_folder = "/" in path and first_folder in context.project_files.folders
        if not value.startswith("/"):
            path = join_path(folder, path)
        is_ours = _is_built_from_root(value) or (starts_in_our_folder and not changes_folder)
        if is_ours and not context.project_files.exists(path):
            yield value.place, path


def _needed_paths(context: CheckContext, trace: Trace) -> Iterator[Text]:
    """Yield the known paths that a trace reads, or gives to a command."""
    uses = [(call, _path_read_by(context, call)) for call in trace.calls if _READER_NAME.fullmatch(call.short_name)]
    for launch in context.launches(trace):
        uses += [(launch.call, path) for path in _input_files_of(launch)]
    for call, value in uses:
        if not isinstance(value, Text) or HOLE in value:
            continue
        is_glob = "*" in value or "?" in value
        if not is_glob and not call.context.is_optional and not trace.is_mocked(call):
            yield value


def _path_read_by(context: CheckContext, call: Call) -> Any:
    """Return the path that a call such as `open` reads, or None."""
    if not call.is_external:
        return None
    position = 0
    if call.short_name == "spec_from_file_location":
        position = 1
    value = call.argument(position, "file", "fp", "path", "location")
    # To the product's own `read_x` or `load_x`, a relative path may be no more than a text.
    if not _is_built_from_root(value) and context.modules.is_ours(call.name):
        return None
    return value


def _input_files_of(launch: Launch) -> Iterator[Any]:
    """Yield the scripts and the project's files in a command line or among the keywords, but not the output files."""
    previous_words = ["", *launch.words]
    pairs = [*zip(previous_words, launch.words, strict=False), *launch.call.keywords.items()]
    for option, value in pairs:
        if not _looks_like_our_file(value):
            continue
        is_output = is_known_text(option) and "/" not in option and names_an_output(option)
        if not is_output:
            yield value


def _excused_by(call: Call) -> list[Any]:
    """Return the arguments of a call that may be paths which don't need to exist."""
    opens_for_writing = call.short_name == "open" and call.argument(1, "mode") not in READ_MODES
    if opens_for_writing or _EXCUSING_NAME.search(call.short_name):
        return [*call.args, *call.keywords.values()]
    if call.short_name.startswith(("copy", "move")):
        # The destination.
        return call.args[1:2]
    return []


def _looks_like_our_file(value: Any) -> bool:
    if not is_known_text(value):
        return False
    if value.endswith((".py", ".sh")):
        return True
    return _is_built_from_root(value) and _SUFFIX.search(value) is not None


def _is_built_from_root(value: Any) -> bool:
    """Tell whether a path was made from `__file__` or from the current folder."""
    return is_known_text(value) and value.startswith(FAKE_ROOT_TOP)


def _is_above_root(path: str) -> bool:
    return path.startswith("..")


def _relative_to_root(value: Any) -> str:
    """Return a path relative to the root, or an empty text if the value isn't a known text."""
    if not is_known_text(value):
        return ""
    return posixpath.relpath(posixpath.join(FAKE_ROOT, value), FAKE_ROOT)
