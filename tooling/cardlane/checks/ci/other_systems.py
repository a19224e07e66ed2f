"""Read the jobs of GitLab CI, Buildkite and Jenkins."""

import itertools
import posixpath
import re
from collections.abc import Iterator
from typing import Any

from cardlane.checks.ci.jenkins import read_jenkinsfile
from cardlane.checks.ci.job_model import CiJob, CiStep
from cardlane.checks.ci.matrix import MOST_ROWS
from cardlane.checks.ci.workflows import DEEPEST_CALL, Step, Table
from cardlane.checks.documents import Documents, mapping, sequence
from cardlane.checks.files import ProjectFiles
from cardlane.checks.values import HOLE, Text, located, walk

_GITLAB_FILE = re.compile(r"(.*\.gitlab-ci|\.gitlab/.*)\.ya?ml")
_BUILDKITE_FILE = re.compile(r"\.buildkite/.*\.ya?ml")
_JENKINS_FILE = re.compile(r"jenkinsfile.*|.*\.jenkinsfile", re.IGNORECASE)
_VARIABLE = re.compile(r"\$\{?(\w+)\}?")
_TIME_PART = re.compile(r"([0-9]{1,6}) *([hms])")
_SECONDS_BY_UNIT = {"h": 3600, "m": 60, "s": 1}


def read_other_systems(files: ProjectFiles, documents: Documents) -> Iterator[CiJob]:
    """Yield the jobs in the project's files for these systems."""
    paths = sorted(files.files)
    yield from _read_gitlab(list(filter(_GITLAB_FILE.fullmatch, paths)), documents)
    for path in paths:
        if _BUILDKITE_FILE.fullmatch(path):
            yield from _read_buildkite(path, documents)
        elif _JENKINS_FILE.fullmatch(posixpath.basename(path)):
            yield from read_jenkinsfile(path, files.text(path))


def _read_gitlab(paths: list[str], documents: Documents) -> Iterator[CiJob]:
    pipeline: Table = {}
    for path in paths:
        for document in documents.load(path):
            pipeline |= mapping(document)
    defaults: Table = {key: pipeline[key] for key in ("image", "before_script", "variables") if key in pipeline}
    defaults |= mapping(pipeline.get("default"))

    for name, written in pipeline.items():
        job = _overlay(defaults, _inherit(mapping(written), pipeline, depth=0))
        lines = _list_texts([job.get("before_script"), job.get("script")])
        if name.startswith(".") or "script" not in job or not lines or job.get("when") == "never":
            continue
        image = mapping(job.get("image")).get("name") or job.get("image", "")
        parts = _TIME_PART.findall(str(job.get("timeout")))
        timeout = sum(int(number) * _SECONDS_BY_UNIT[unit] for number, unit in parts)
        for row in _list_gitlab_rows(job):
            env = _read_env(mapping(job.get("variables")) | row)
            yield CiJob(
                name=name,
                file=lines[-1].place.path,
                labels=tuple(_fill(tag, env) for tag in _list_texts(job.get("tags"))),
                image=_fill(str(image), env),
                steps=[CiStep(Step(_join_lines(lines), env=env), timeout or None)],
            )


def _inherit(job: Table, pipeline: Table, depth: int) -> Table:
    """Return a job with the keys of the jobs that it extends."""
    inherited: Table = {}
    if depth < DEEPEST_CALL:
        for parent in _list_texts(job.get("extends"))[: DEEPEST_CALL - depth]:
            inherited = _overlay(inherited, _inherit(mapping(pipeline.get(parent)), pipeline, depth + 2))
    return _overlay(inherited, job)


def _overlay(below: Table, above: Table) -> Table:
    return below | above | {"variables": mapping(below.get("variables")) | mapping(above.get("variables"))}


def _list_gitlab_rows(job: Table) -> list[Table]:
    rows: list[Table] = []
    for axes in map(mapping, sequence(mapping(job.get("parallel")).get("matrix"))):
        combinations = itertools.product(*map(_list_texts, axes.values()))
        rows += [dict(zip(axes, values, strict=True)) for values in itertools.islice(combinations, MOST_ROWS)]
    return rows[:MOST_ROWS] or [{}]


def _read_buildkite(path: str, documents: Documents) -> Iterator[CiJob]:
    pipeline = mapping(next(iter(documents.load(path)), None))
    for step in map(mapping, walk(pipeline.get("steps"))):
        lines = _list_texts([step.get("command"), step.get("commands")])
        if not lines or "label" not in step:
            continue
        images = [table["image"] for table in map(mapping, walk(step)) if "image" in table]
        agents = mapping(step.get("agents") or pipeline.get("agents"))
        # `$$` keeps a variable for the shell.
        script = _join_lines(lines)
        script = located(script.replace("$$", "$"), script.place)
        env = _read_env(mapping(pipeline.get("env")) | mapping(step.get("env")))
        minutes = str(step.get("timeout_in_minutes"))
        timeout = None
        if re.fullmatch(r"[1-9][0-9]{0,5}", minutes):
            timeout = int(minutes) * 60
        yield CiJob(
            name=str(step["label"]),
            file=path,
            labels=tuple(_list_texts(list(agents.values()))),
            image=_fill("".join(_list_texts(images)[:1]), env),
            steps=[CiStep(Step(script, env=env), timeout)],
        )


def _list_texts(value: Any) -> list[Text]:
    """List the texts of a value that is one text, or a list that may have lists in it."""
    if isinstance(value, Text):
        return [value]
    return [text for item in sequence(value) for text in _list_texts(item)]


def _join_lines(lines: list[Text]) -> Text:
    """Make one script of lines that share a shell. Those near the last line keep their numbers."""
    last = lines[-1].place
    script = lines[-1].rstrip("\n")
    first_line = last.line
    for line in reversed(lines[:-1]):
        text = line.rstrip("\n")
        gap = 1
        if line.place.path == last.path:
            gap = max(1, first_line - line.place.line - text.count("\n"))
        script = text + "\n" * gap + script
        first_line -= gap + text.count("\n")
    joined: Text = located(script, last._replace(line=first_line))
    return joined


def _read_env(variables: Table) -> dict[str, str]:
    env: dict[str, str] = {}
    for name, value in variables.items():
        env[name] = _fill(str(mapping(value).get("value", value)), env)
    return env


def _fill(text: str, env: dict[str, str]) -> str:
    return _VARIABLE.sub(lambda variable: env.get(variable[1], HOLE), text)[: 10 * len(text) + 1000]
