"""Turn the commands of the lanes that CI runs into scripts, which are then read like the steps of a workflow."""

import shlex
from collections.abc import Iterator

from cardlane.checks.ci.commands import ScriptCall
from cardlane.checks.ci.reached_tests import ReachedTests
from cardlane.checks.ci.shell_state import Shell
from cardlane.checks.ci.workspace import WORKSPACE, Workspace
from cardlane.checks.config_lines import locate_in_config
from cardlane.checks.documents import Documents
from cardlane.checks.files import join_path
from cardlane.checks.layout import Layout
from cardlane.checks.values import located
from cardlane.config.placeholders import fill_placeholders
from cardlane.lanes import Job
from cardlane.lanes.commands import list_command_words, spell_from_cwd


def list_lane_scripts(layout: Layout, documents: Documents, reach: ReachedTests) -> Iterator[ScriptCall]:
    """Yield a script for each job whose command may run other files than the job's own."""
    for job in layout.all_jobs:
        runs_only_its_file = job.lane.paths and job.file.endswith(".py") and layout.has_name_of_test(job.file)
        if job.lane.command and not runs_only_its_file and job.starts_process and reach.runs_job(job):
            yield _make_script(job, documents)


def _make_script(job: Job, documents: Documents) -> ScriptCall:
    lane = job.lane
    values = {"python": "python", "file": spell_from_cwd(job.file, lane), "cards": str(lane.cards), "port": "0"}
    line = shlex.join(fill_placeholders(word, values) for word in list_command_words(lane))
    variables = {name: [fill_placeholders(value, values)] for name, value in lane.env.items()}
    workspace = Workspace()
    if lane.prepare:
        # `prepare` may make any file, so no path is sure to be the project's.
        workspace.checkouts["."] = None
    location = locate_in_config(documents, f"lanes.{lane.name}", "command")
    return ScriptCall(located(line, location), Shell(workspace, join_path(WORKSPACE, lane.cwd), variables))
