"""List the jobs of a project's CI in one form, whichever system runs them."""

import itertools
import re
from collections.abc import Iterator
from typing import Any

from cardlane.checks.ci.expressions import expand_from_json, fill_text
from cardlane.checks.ci.job_model import CiJob, CiStep
from cardlane.checks.ci.other_systems import read_other_systems
from cardlane.checks.ci.workflows import JobSource, Step, Workflows
from cardlane.checks.documents import Documents, mapping, sequence
from cardlane.checks.files import ProjectFiles
from cardlane.checks.values import HOLE

# These services have workflows of GitHub's form.
_OTHER_WORKFLOW = re.compile(r"\.(gitcode|gitea|gitee|forgejo|atomgit)/workflows/[^/]+\.ya?ml")
_CHANGE_TRIGGER = re.compile(r"push|pull_request.*|merge_group")
_SCHEDULED_NAME = re.compile(r"nightly|daily|weekly")
_OTHER_LANGUAGES = ("python", "pwsh", "powershell", "cmd")
_STRING = re.compile(r"'([^']*)'")


def list_ci_jobs(files: ProjectFiles, documents: Documents) -> list[CiJob]:
    """List each job that has a script, once for each row of its matrix and for each caller."""
    workflows = Workflows(files, documents, is_exact=True)
    workflows.paths += sorted(filter(_OTHER_WORKFLOW.fullmatch, files.files))
    jobs = []
    for path in workflows.find_entry_points():
        for _, group in itertools.groupby(workflows.expand(path), key=lambda step: id(step.job)):
            steps = list(group)
            if steps[0].job:
                jobs.append(_read_job(steps[0].job, steps, documents))
    jobs += read_other_systems(files, documents)
    return [job for job in jobs if job.steps]


def _read_job(source: JobSource, steps: list[Step], documents: Documents) -> CiJob:
    container = source.table.get("container")
    image = container
    if isinstance(container, dict):
        image = container.get("image")
    settings = [*sequence(mapping(container).get("volumes")), mapping(container).get("options", "")]
    job_timeout = _read_minutes(source.table.get("timeout-minutes"), source)
    ci_steps = []
    for step in steps:
        timeout = _read_minutes(step.table.get("timeout-minutes"), source) or job_timeout
        is_shell = not str(step.table.get("shell")).startswith(_OTHER_LANGUAGES)
        ci_steps.append(CiStep(step, timeout, is_shell))
    return CiJob(
        name=source.name,
        file=source.workflows[-1],
        labels=tuple(_read_labels(source.table.get("runs-on"), source)),
        image=fill_text(image or "", source.contexts),
        container_options=" ".join(fill_text(setting, source.contexts) for setting in settings),
        is_scheduled=_is_scheduled(source.workflows[0], documents),
        steps=ci_steps,
    )


def _read_labels(written: Any, source: JobSource) -> Iterator[str]:
    value = expand_from_json(written, source.contexts)
    if isinstance(value, dict):
        value = value.get("labels") or value.get("group")
    if isinstance(value, list):
        for label in value:
            yield from _read_labels(label, source)
        return
    label = fill_text(value, source.contexts)
    if HOLE not in label:
        yield label
        return
    listed = re.fullmatch(r"\$\{\{\s*matrix\.([\w-]+)\s*\}\}", str(value))
    row = mapping(source.contexts["matrix"])
    if listed and isinstance(row.get(listed[1]), list):
        yield from map(str, row[listed[1]])
        return
    # In `a && 'b' || 'c'`, the last string is the runner of the usual case.
    yield label + "".join(_STRING.findall(str(value))[-1:])


def _read_minutes(written: Any, source: JobSource) -> float | None:
    """Return the seconds of a `timeout-minutes`."""
    minutes = fill_text(written, source.contexts)
    choices = [minutes]
    if not re.fullmatch(r"[0-9]{1,6}", minutes):
        # In `a && 240 || 120`, the longest choice is enough for both cases.
        choices = re.findall(r"(?:&&|\|\|)\s*([0-9]{1,6})\b", str(written))
    return max(map(int, choices), default=0) * 60 or None


def _is_scheduled(workflow: str, documents: Documents) -> bool:
    triggers = mapping(next(iter(documents.load(workflow)), None)).get("on")
    names = [str(name) for name in (*mapping(triggers), *sequence(triggers))]
    if "schedule" not in names:
        return False
    # A workflow with such a name may also run for a change, but mostly for a change of itself.
    return _SCHEDULED_NAME.search(workflow) is not None or not any(map(_CHANGE_TRIGGER.fullmatch, names))
