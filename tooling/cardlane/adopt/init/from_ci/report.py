"""Tell the user where each lane came from, and what `init` didn't take from CI."""

import posixpath
import statistics
from collections import defaultdict
from collections.abc import Sequence

from cardlane.adopt.init.from_ci.model import CiRun, Omission, Reason
from cardlane.adopt.init.from_ci.survey import CiSurvey
from cardlane.adopt.init.lanes import FoundLane
from cardlane.checks.values import Location
from cardlane.errors import tell
from cardlane.text import plain

_EXAMPLE = """\
Add a table like this to pyproject.toml for each group of tests that need cards, then try `cardlane plan`:

  [tool.cardlane.lanes.npu]
  cards = 1                # for each file; "auto" gives each test the number that it declares
  paths = ["{folder}"]
  # To run each file with another program than pytest:
  # command = ["torchrun", "--nproc-per-node={{cards}}", "--master-port={{port}}", "{{file}}"]
"""


def report_ci(survey: CiSurvey, lanes: Sequence[FoundLane]) -> None:
    """Print the source of each lane from CI, the steps that gave none, and what wasn't copied."""
    sources = [f"{lane.name}: {lane.source}" for lane in lanes if lane.source]
    if sources:
        _tell_list("These lanes come from CI. Unlike its steps, their jobs may run in any order:", sources)
    _report_files_for_pytest(survey.npu.runs)

    omissions_by_reason = defaultdict(list)
    for omission in survey.npu.omissions:
        omissions_by_reason[omission.reason].append(omission)
    for reason in Reason:
        if omissions_by_reason[reason]:
            heading = f"No lane for these steps of NPU jobs, which {reason.value}:"
            _tell_list(heading, _describe_omissions(omissions_by_reason[reason]))

    if survey.gaps:
        lines = [f"{_show(place)}: {what}" for place, what in survey.gaps]
        _tell_list("init couldn't read these parts of CI. If they run tests on NPUs, write lanes for them:", lines)

    if (sources or survey.shared_jobs.workflows) and survey.npu.left_out:
        lines = [f"{reason}: {', '.join(sorted(names))}" for reason, names in sorted(survey.npu.left_out.items())]
        _tell_list("These settings of CI weren't copied. Jobs inherit the variables of your shell:", lines)


def explain_how_to_write_a_lane(survey: CiSurvey, card_files: Sequence[str], tests: Sequence[str]) -> None:
    """Say why there is no lane, with an example for the project's own folder."""
    if survey.npu_job_count:
        cause = "No step of the CI jobs on NPUs could be made a lane"
    else:
        cause = "No CI job runs on NPUs"
    folder = _find_main_folder(card_files or tests)
    text = f"No folder of tests has a name such as `2-cards`. {cause}, so there is no lane.\n{_EXAMPLE}"
    tell(plain(text.format(folder=folder)))


def _find_main_folder(tests: Sequence[str]) -> str:
    """Choose the top folder with the most tests, and return the deepest folder that has all of those."""
    if not tests:
        return "tests"
    folders = [posixpath.dirname(file) for file in tests]
    top_folder = statistics.mode(folder.partition("/")[0] for folder in folders)
    return posixpath.commonpath([folder for folder in folders if folder.partition("/")[0] == top_folder]) or "."


def _report_files_for_pytest(runs: Sequence[CiRun]) -> None:
    lines = {f"{_show(run.place)}: {run.paths[0]}" for run in runs if run.was_given_to_python}
    if lines:
        heading = "Warning: CI runs these files as scripts, which runs none of their tests. The lanes use pytest:"
        _tell_list(heading, sorted(lines))


def _describe_omissions(omissions: Sequence[Omission]) -> list[str]:
    """Return one line for each command, with all its places."""
    places_by_subject: dict[str, set[Location]] = defaultdict(set)
    for omission in omissions:
        places_by_subject[omission.subject].add(omission.place)
    lines = []
    for subject, places in places_by_subject.items():
        line = f"{_show(min(places))}: {subject}"
        if len(places) > 1:
            line += f" (and {len(places) - 1} more like it)"
        lines.append(line)
    return sorted(lines)


def _show(place: Location) -> str:
    return f"{place.path}:{place.line}"


def _tell_list(heading: str, lines: Sequence[str]) -> None:
    tell(plain("\n  ".join([heading, *lines])))
