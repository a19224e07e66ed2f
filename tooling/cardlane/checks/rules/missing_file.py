"""A script or data file of the project that a test names, and that isn't there."""

import posixpath
import re
from collections.abc import Iterator
from typing import Any

from cardlane.checks.analysis.launches import is_mocked
from cardlane.checks.context import CheckContext
from cardlane.checks.files import make_finding, names_an_output
from cardlane.checks.interpreter.objects import FAKE_ROOT, Call, Trace
from cardlane.checks.values import Location, Text, is_known_text
from cardlane.findings import Finding

_READS = re.compile(r"open|read\w*|load\w*|imread|from_file|from_pretrained|spec_from_file_location|run_path|copy\w*")
_SUFFIX = re.compile(r"\.[A-Za-z]\w*$")
# A file that a test makes, removes or asks after may well be absent.
_EXCUSES = re.compile(
    r"write|save|dump|touch|mkdir|makedirs|exists|is_?file|is_?dir|unlink|remove|rmtree|rename|retrieve"
)


def check(context: CheckContext) -> Iterator[Finding]:
    absent: dict[tuple[Location, str], None] = {}
    for trace in context.traces:
        if not (wanted := list(_wanted(context, trace))):
            continue
        excused = {_from_root(value) for call in trace.calls for value in _made(call)}
        is_moved = any(call.short_name == "chdir" or "cwd" in call.keywords for call in trace.calls)
        for value in wanted:
            path = _from_root(value)
            is_ours = value.startswith(FAKE_ROOT[:3]) or (
                not is_moved and "/" in path and path.partition("/")[0] in context.project_files.folders
            )
            if (
                is_ours
                and not context.project_files.exists(path)
                and excused.isdisjoint((path, posixpath.dirname(path)))
            ):
                absent[value.place, path] = None
    made = context.project_files.ignored({path for _, path in absent if not path.startswith("..")})
    for place, path in absent:
        others = context.project_files.namesakes(path)
        if path not in made and (not path.startswith("..") or any(path.endswith(f"/{it}") for it in others)):
            cure = (
                f"Correct the path, perhaps to {others[0]}" if len(others) == 1 else "Correct the path, or add the file"
            )
            yield make_finding("missing-file", place, path, "is named here, and doesn't exist", cure)


def _from_root(value: Any) -> str:
    return posixpath.relpath(posixpath.join(FAKE_ROOT, value), FAKE_ROOT) if is_known_text(value) else ""


def _is_file_of_ours(word: Any) -> bool:
    return is_known_text(word) and (
        word.endswith((".py", ".sh")) or (word.startswith(FAKE_ROOT[:3]) and bool(_SUFFIX.search(word)))
    )


def _made(call: Call) -> list[Any]:
    mode = call.argument(1, "mode") if call.short_name == "open" else None
    if _EXCUSES.search(call.short_name) or mode not in (None, "r", "rb", "rt"):
        return [*call.args, *call.keywords.values()]
    return call.args[1:2] if call.short_name.startswith(("copy", "move")) else []


def _wanted(context: CheckContext, trace: Trace) -> Iterator[Text]:
    found: list[tuple[Call, Any]] = []
    for call in trace.calls:
        if call.parameters is None and _READS.fullmatch(call.short_name):
            value = call.argument(call.short_name == "spec_from_file_location", "file", "fp", "path", "location")
            # To the product's own `read_x` or `load_x`, a relative path may be no more than a text.
            if (is_known_text(value) and value.startswith(FAKE_ROOT[:3])) or not context.modules.is_ours(call.name):
                found.append((call, value))
    for launch in context.launches(trace):
        pairs = (*zip(["", *launch.words], launch.words, strict=False), *launch.call.keywords.items())
        for before, word in pairs:
            if _is_file_of_ours(word) and not (is_known_text(before) and "/" not in before and names_an_output(before)):
                found.append((launch.call, word))
    for call, value in found:
        is_path = isinstance(value, Text) and is_known_text(value) and not re.search(r"[*?]", value)
        if is_path and not call.context.is_optional and not is_mocked(call, trace):
            yield value
