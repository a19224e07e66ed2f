"""Read the steps of a Buildkite pipeline as jobs."""

import re
from collections.abc import Iterator

from cardlane.checks.ci.job_model import CiJob, CiStep
from cardlane.checks.ci.pipeline_values import fill_variables, join_lines, list_texts, read_env
from cardlane.checks.ci.workflows import Step
from cardlane.checks.documents import Documents, mapping
from cardlane.checks.values import located, walk


def read_buildkite(path: str, documents: Documents) -> Iterator[CiJob]:
    """Yield a job for each step that has a label and a command."""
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
