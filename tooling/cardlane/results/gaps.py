"""Failures that come from a gap of the virtual backend: an op with no stand-in, or a model that isn't on the host.

On that backend `diagnosis` asks here first, and the runner adds the config line that sets such a test aside.
"""

import re
from dataclasses import dataclass

from cardlane.config import Project, read_text
from cardlane.events import Cause
from cardlane.lanes import Job

LONGEST_NAME = 200
NO_STAND_IN = "has no stand-in on the virtual device"
MISSING_MODEL_WORDS = (
    # huggingface_hub
    "Cannot find the requested files in the disk cache",
    "cannot find the requested files in the local cache",
    "Cannot find an appropriate cached snapshot folder",
    "offline mode is enabled. To disable it",
    "Re-run the download with network access",
    # transformers
    "to load the files, and couldn't find them in the cached files",
    # vLLM
    "Invalid repository ID or local directory specified",
    # ModelScope. It has no offline mode, so without `local_files_only` it fails to reach its server.
    "Cannot find the requested files in the cached path",
    "Max retries exceeded with url: /api/v1/models/",
)

# The line of a traceback that names the error. A warning that quotes an error has other words before its name.
_RAISED = re.compile(
    r"""
    \s*(?:(?:\[[^]]*\]:?|\([^)]*\)|ERROR|CRITICAL|[0-9][0-9:.,-]*|[E|])\s+)*  # ranks, times, places
    [\w.]*(?:Error|Exception|Enabled|Unsupported|Failed):\s
    """,
    re.VERBOSE,
)
_ERROR_NAME = re.compile(r"""\w*(?:Error|Exception)(?::\s+|\(['"])|failed with error '""")


@dataclass(frozen=True)
class Gap:
    """Something that a test needs, and that the virtual backend lacks."""

    cause: Cause
    meaning: str
    # The line that shows it.
    line: str


def find_gap(error: str, output: str) -> Gap | None:
    """Find a gap in the error that the test raised, or in an error that another process left in the test's output.

    Libraries also log these words for files that they can do without, so in the output only a raised error counts.
    """
    for line in error.splitlines():
        gap = _find_gap_in_line(line)
        if gap:
            return gap
    for line in output.splitlines():
        gap = _find_gap_in_line(line)
        if gap and _RAISED.match(line):
            return gap
    return None


def _find_gap_in_line(line: str) -> Gap | None:
    if NO_STAND_IN in line:
        before = line.partition(NO_STAND_IN)[0]
        name = _ERROR_NAME.split(before[-4 * LONGEST_NAME :])[-1].strip()
        return Gap("missing-op", f"{name[-LONGEST_NAME:]} {NO_STAND_IN}".strip(), line)
    if any(words in line for words in MISSING_MODEL_WORDS):
        return Gap("missing-model", "it loads a model that isn't on this host", line)
    return None


def describe_cure(project: Project, job: Job, test: str, reason: str) -> str:
    """Say which line to put where, so that the config lists this test in `needs-card`."""
    if job.lane.name not in project.lanes:
        return ""
    import tomlkit

    if not test.startswith(job.file):
        # A conftest's failure is reported under its folder.
        test = job.file
    entry = _format_entry(test, reason)
    table = f"tool.cardlane.lanes.{tomlkit.key(job.lane.name).as_string()}"
    # TOML lets a table grow only in the form in which it was begun.
    form = _form_of_list(project, job.lane.name)
    if form == "header":
        return f"To set it aside, add this line under [{table}.needs-card]:\n{entry}"
    if form == "inline":
        listed = [_format_entry(node, why) for node, why in job.lane.needs_card.items()]
        entries = ", ".join([*listed, entry])
        return f"To set it aside, replace the needs-card line under [{table}] with:\nneeds-card = {{ {entries} }}"
    return f"To set it aside, add this line under [{table}]:\nneeds-card.{entry}"


def _format_entry(test: str, reason: str) -> str:
    return f"{_quote(test)} = {_quote(reason)}"


def _quote(text: str) -> str:
    import tomlkit

    return tomlkit.string(text).as_string()


def _form_of_list(project: Project, lane: str) -> str:
    """Tell how the lane's `needs-card` is written: `header`, `inline`, or `dotted`, which also suits a new one."""
    import tomlkit
    from tomlkit.items import InlineTable, Table

    try:
        table = tomlkit.parse(read_text(project.config_file))
        for key in ("tool", "cardlane", "lanes", lane):
            table = table[key]
        listed = table["needs-card"]
    except (OSError, ValueError, KeyError):
        # It has none, or the file has changed during the run.
        return "dotted"
    if isinstance(listed, InlineTable):
        return "inline"
    if isinstance(listed, Table) and not listed.is_super_table():
        return "header"
    return "dotted"
