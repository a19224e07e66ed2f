"""Expand GitHub workflows into their steps, once for each row of a matrix and for each caller."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from cardlane.checks.ci.expressions import EXACT, Contexts, PlannedMatrix, fill_table, fill_text, is_false
from cardlane.checks.ci.matrix import expand_matrix
from cardlane.checks.ci.shell_state import Shell
from cardlane.checks.ci.workspace import WORKSPACE, Workspace
from cardlane.checks.documents import Documents, mapping, sequence
from cardlane.checks.files import ProjectFiles, join_path
from cardlane.checks.values import Location, Text, walk, with_location_of

WORKFLOW_FOLDER = ".github/workflows"
ACTION_FILES = ("action.yml", "action.yaml")
MOST_STEPS = 50_000
# The limit on nested workflows and actions.
DEEPEST_CALL = 10

_CHECKOUT_ACTION = "actions/checkout"
_FALSE = re.compile(r"(\$\{\{)?\s*false\s*(\}\})?", re.IGNORECASE)
# The values of these keys are scripts, prose, or paths that only trigger a run.
_KEYS_THAT_NAME_NO_FILE = ("run", "filters", "name", "description")
_STEP_OUTPUT = re.compile(r"\$\{\{\s*steps\.(?P<step>[\w-]+)\.outputs\.[\w-]+\s*\}\}")
# Under this key, the contexts have the matrix of each step that has run `cardlane plan`, by the step's id.
_PLANNED_STEPS = "planned steps"
# Under this key, the contexts have the `JobSource` of the job that is being expanded.
_JOB = "job source"

# A YAML mapping, such as a workflow, a job or a step.
Table = dict[str, Any]


class JobSource(NamedTuple):
    """A job as it is written, and the values for its expressions in one row of its matrix."""

    name: str
    table: Table
    contexts: Contexts
    # The workflow that started the run, then those that it called. The last one has the job.
    workflows: tuple[str, ...]


@dataclass(frozen=True)
class Step:
    """A step that runs a script, with its expressions filled in."""

    script: Text
    workspace: Workspace = field(default_factory=Workspace)
    folder: str = "."
    env: Mapping[str, str] = field(default_factory=dict)
    matrix_row: Mapping[str, Any] = field(default_factory=dict)
    # The texts that went into the script. A wrong path may have been written in one of them.
    origins: list[Text] = field(default_factory=list)
    # The lanes that the script prints with `cardlane plan`. Whoever reads the script fills it.
    planned_lanes: set[str] = field(default_factory=set)
    job: JobSource | None = None
    # The step as it is written.
    table: Table = field(default_factory=dict)

    def start_shell(self) -> Shell:
        """Return the state in which the script starts."""
        variables = {name: [value] for name, value in self.env.items()}
        folder = join_path(WORKSPACE, self.folder)
        return Shell(self.workspace, folder, variables, self.origins, planned_lanes=self.planned_lanes)


class Workflows:
    """The workflows of a project. It remembers which workflows and actions the expanded steps have used."""

    def __init__(self, files: ProjectFiles, documents: Documents, *, is_exact: bool = False) -> None:
        """With `is_exact`, expressions are worked out in full, and what an `if` turns off is left out."""
        self._is_exact = is_exact
        self._files = files
        self._documents = documents
        self.paths = sorted(path for path in files.files if _is_workflow(path) and files.has_file(path))
        self.may_check_out_others = any("repository:" in files.text(path) for path in self.paths)
        # Each path below `.github` that a `uses` names, whether it exists or not.
        self.local_uses: list[tuple[Location, str]] = []
        self.opened_workflows: set[str] = set()
        self.opened_actions: set[str] = set()
        self._steps_left = MOST_STEPS

    def find_entry_points(self) -> Iterator[str]:
        """Yield the workflows to expand. Those for pull requests come first, because they reach most tests.

        A workflow that only others call is left out if one of them was expanded before.
        """
        for path in sorted(self.paths, key=self._rank):
            if path not in self.opened_workflows or set(mapping(self._load(path).get("on"))) != {"workflow_call"}:
                yield path

    def expand(self, path: str) -> Iterator[Step]:
        """Yield the steps of a workflow, and of the local workflows and actions that it uses."""
        self._steps_left = MOST_STEPS
        yield from self._expand_workflow(path, {}, (path,))
        if self._steps_left < 0:
            cause = f"expands past the limit of {MOST_STEPS:,} steps"
            self._files.refuse(Location(path, 1), cause, "Make its matrices smaller")

    def expand_action(self, path: str) -> Iterator[Step]:
        """Yield the steps of an action whose caller isn't known."""
        self._steps_left = MOST_STEPS
        contexts = {"env": {}, "matrix": None, "github": {"workspace": WORKSPACE}}
        yield from self._expand_action(path, {}, contexts, Workspace(), ())

    def find_settings(self, path: str) -> Iterator[tuple[str, Text]]:
        """Yield each key and text of a workflow that may name a file."""
        workflow = self._load(path)
        for part in walk([workflow.get(key) for key in ("env", "jobs", "on")]):
            for key, value in mapping(part).items():
                if isinstance(value, Text) and key not in _KEYS_THAT_NAME_NO_FILE:
                    yield key, value

    def _rank(self, path: str) -> tuple[bool, bool, bool]:
        text = self._files.text(path)
        return "workflow_call" in text, "pull_request:" not in text, "test" not in path

    def _load(self, path: str) -> Table:
        documents = self._documents.load(path)
        if not documents:
            return {}
        return mapping(documents[0])

    def _expand_workflow(self, path: str, given_inputs: Table, callers: tuple[str, ...]) -> Iterator[Step]:
        self.opened_workflows.add(path)
        workflow = self._load(path)
        default_inputs: Table = {}
        for trigger in mapping(workflow.get("on")).values():
            default_inputs |= _default_inputs(mapping(trigger))
        contexts: Contexts = {
            "inputs": default_inputs | given_inputs,
            "needs": {},
            "github": {"workspace": WORKSPACE, "event": {"inputs": default_inputs}},
        }
        if self._is_exact:
            contexts[EXACT] = True

        for name, job in _order_jobs(mapping(workflow.get("jobs"))):
            if _is_turned_off(job, contexts):
                continue
            planned_steps: dict[str, PlannedMatrix] = {}
            for row in expand_matrix(mapping(job.get("strategy")).get("matrix"), contexts):
                self._steps_left -= 1
                if self._steps_left < 0:
                    return
                job_contexts = {**contexts, "matrix": row, _PLANNED_STEPS: planned_steps}
                job_contexts[_JOB] = JobSource(name, job, job_contexts, callers)
                yield from self._expand_job(workflow, job, job_contexts, callers)
            contexts["needs"][name] = {"outputs": _find_planned_outputs(job, planned_steps)}

    def _expand_job(self, workflow: Table, job: Table, contexts: Contexts, callers: tuple[str, ...]) -> Iterator[Step]:
        called = self._find_used_file(job.get("uses"), callers)
        if called:
            yield from self._expand_workflow(called, fill_table(job.get("with"), contexts), (*callers, called))

        # The variables of each level can use those of the levels before it.
        for level in (workflow, mapping(job.get("container")), job):
            contexts["env"] = mapping(contexts.get("env")) | fill_table(level.get("env"), contexts)
        folder = _default_folder(job) or _default_folder(workflow) or "."
        yield from self._expand_steps(sequence(job.get("steps")), contexts, Workspace(), folder, callers)

    def _expand_steps(
        self, steps: list[Any], outer: Contexts, workspace: Workspace, default_folder: Any, callers: tuple[str, ...]
    ) -> Iterator[Step]:
        for step in map(mapping, steps):
            self._steps_left -= 1
            if self._steps_left < 0 or _is_turned_off(step, outer):
                continue
            contexts = {**outer, "env": outer["env"] | fill_table(step.get("env"), outer)}
            inputs = fill_table(step.get("with"), contexts)

            if _is_checkout(step):
                _record_checkout(workspace, inputs, steps)
            elif "path" in inputs:
                # As in the actions that restore a cache or download an artifact.
                workspace.created.update(join_path(".", path) for path in inputs["path"].split())
            # Beside another repository, a local action may be that repository's.
            if False not in workspace.checkouts.values():
                action = self._find_used_file(step.get("uses"), callers)
                if action:
                    yield from self._expand_action(action, inputs, contexts, workspace, callers)

            script = _find_script(step)
            if isinstance(script, Text):
                expanded = _make_step(script, step, default_folder, contexts, workspace)
                yield expanded
                if expanded.planned_lanes:
                    _record_plan(str(step.get("id")), expanded, outer[_PLANNED_STEPS])

    def _expand_action(
        self, path: str, inputs: Table, outer: Contexts, workspace: Workspace, callers: tuple[str, ...]
    ) -> Iterator[Step]:
        self.opened_actions.add(path)
        action = self._load(path)
        contexts = {**outer, "inputs": _default_inputs(action) | inputs, _PLANNED_STEPS: {}}
        steps = sequence(mapping(action.get("runs")).get("steps"))
        yield from self._expand_steps(steps, contexts, workspace, ".", (*callers, path))

    def _find_used_file(self, uses: Any, callers: tuple[str, ...]) -> str | None:
        """Return the file of the local workflow or action that a `uses` names, unless it calls itself."""
        if not isinstance(uses, Text) or not uses.startswith("./"):
            return None
        path = join_path(".", uses)
        if path.startswith(".github/"):
            self.local_uses.append((uses.place, path))
        candidates = [path, *(f"{path}/{name}" for name in ACTION_FILES)]
        file = next(filter(self._files.has_file, candidates), None)
        if file in callers or len(callers) > DEEPEST_CALL:
            return None
        return file


def _is_workflow(path: str) -> bool:
    return path.endswith((".yml", ".yaml")) and path.rpartition("/")[0] == WORKFLOW_FOLDER


def _order_jobs(jobs: Table) -> list[tuple[str, Table]]:
    """Return the jobs with their names. Those with outputs come first, because the others may use the outputs."""
    named_jobs = [(name, mapping(job)) for name, job in jobs.items()]
    return sorted(named_jobs, key=lambda named: "outputs" not in named[1])


def _record_plan(step_id: str, step: Step, planned_steps: dict[str, PlannedMatrix]) -> None:
    """Record the lanes that a step may put in a matrix."""
    lanes = set(step.planned_lanes)
    if step_id in planned_steps:
        lanes.update(planned_steps[step_id].lanes)
    planned_steps[step_id] = PlannedMatrix(lanes)


def _find_planned_outputs(job: Table, planned_steps: Mapping[str, PlannedMatrix]) -> dict[str, PlannedMatrix]:
    """Return those outputs of a job that come from a step which runs `cardlane plan`."""
    outputs = {}
    for name, value in mapping(job.get("outputs")).items():
        reference = _STEP_OUTPUT.fullmatch(str(value).strip())
        if reference and reference["step"] in planned_steps:
            outputs[name] = planned_steps[reference["step"]]
    return outputs


def _is_turned_off(job_or_step: Table, contexts: Contexts) -> bool:
    condition = job_or_step.get("if")
    if not isinstance(condition, str):
        return False
    if EXACT in contexts:
        return is_false(condition, contexts)
    return _FALSE.fullmatch(condition) is not None


def _is_checkout(step: Table) -> bool:
    return str(step.get("uses")).startswith(_CHECKOUT_ACTION)


def _default_inputs(trigger_or_action: Table) -> Table:
    inputs = mapping(trigger_or_action.get("inputs"))
    return {name: mapping(declaration).get("default", "") for name, declaration in inputs.items()}


def _default_folder(job_or_workflow: Table) -> Any:
    defaults = mapping(job_or_workflow.get("defaults"))
    return mapping(defaults.get("run")).get("working-directory")


def _find_script(step: Table) -> Any:
    """Return the step's own script, or the one that it gives to an action, such as an action that retries."""
    inputs = mapping(step.get("with"))
    return step.get("run") or inputs.get("command") or inputs.get("run")


def _make_step(script: Text, step: Table, default_folder: Any, contexts: Contexts, workspace: Workspace) -> Step:
    origins = [value for value in contexts["env"].values() if isinstance(value, Text)]
    return Step(
        script=with_location_of(script, fill_text(script, contexts, origins)),
        workspace=workspace,
        folder=fill_text(step.get("working-directory", default_folder), contexts),
        env=contexts["env"],
        matrix_row=mapping(contexts["matrix"]),
        origins=origins,
        job=contexts.get(_JOB),
        table=step,
    )


def _record_checkout(workspace: Workspace, inputs: Table, steps: list[Any]) -> None:
    """Record whose checkout a step makes. A named repository is another one if the job also checks out its own."""
    folder = join_path(".", inputs.get("path", ".").replace(WORKSPACE, "."))
    if "/" not in inputs.get("repository", ""):
        workspace.checkouts[folder] = True
    elif any(_is_checkout(step) and "repository" not in mapping(step.get("with")) for step in map(mapping, steps)):
        workspace.checkouts[folder] = False
    else:
        workspace.checkouts[folder] = None
