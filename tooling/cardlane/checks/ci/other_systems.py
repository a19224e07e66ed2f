"""Find the jobs of the CI systems other than GitHub, and read those of Buildkite."""

import posixpath
import re
from collections.abc import Iterator

from cardlane.checks.ci.gitlab import read_gitlab
from cardlane.checks.ci.jenkins import read_jenkinsfile
from cardlane.checks.ci.job_model import CiJob, CiStep
from cardlane.checks.ci.pipeline_values import fill_variables, join_lines, list_texts, read_env
from cardlane.checks.ci.workflows import Step
from cardlane.checks.documents import Documents, mapping
from cardlane.checks.files import ProjectFiles
from cardlane.checks.values import located, walk

_BUILDKITE_FILE = re.compile(r"\.buildkite/.*\.ya?ml")
_JENKINS_FILE = re.compile(r"jenkinsfile.*|.*\.jenkinsfile", re.IGNORECASE)


def read_other_systems(files: ProjectFiles, documents: Documents) -> Iterator[CiJob]:
    """Yield the jobs in the project's files for these systems."""
    yield from read_gitlab(files, documents)
    for path in sorted(files.files):
        if _BUILDKITE_FILE.fullmatch(path):
            yield from _read_buildkite(path, documents)
        elif _JENKINS_FILE.fullmatch(posixpath.basename(path)):
            yield from read_jenkinsfile(path, files.text(path))


def _read_buildkite(path: str, documents: Documents) -> Iterator[CiJob]:
    pipeline = mapping(next(iter(documents.load(path)), None))
    for step in map(mapping, walk(pipeline.get("steps"))):
        lines = list_texts([step.get("command"), step.get("commands")])
        if not lines or "label" not in step:
            continue
        images = [table["image"] for table in map(mapping, walk(step)) if "image" in table]
        agents = mapping(step.get("agents") or pipeline.get("agents"))
        # `$$` keeps a variable for the shell.
        script = join_lines(lines)
        script = located(script.replace("$$", "$"), script.place)
        env = read_env(mapping(pipeline.get("env")) | mapping(step.get("env")))
        minutes = str(step.get("timeout_in_minutes"))
        timeout = None
        if re.fullmatch(r"[1-9][0-9]{0,5}", minutes):
            timeout = int(minutes) * 60
        yield CiJob(
            name=str(step["label"]),
            file=path,
            labels=tuple(list_texts(list(agents.values()))),
            image=fill_variables("".join(list_texts(images)[:1]), env),
            steps=[CiStep(Step(script, env=env), timeout)],
        )
