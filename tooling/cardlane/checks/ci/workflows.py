"""The steps of GitHub workflows, once for each row of a matrix and each caller."""

import itertools
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from cardlane.checks.documents import Documents, mapping, sequence
from cardlane.checks.files import ProjectFiles, joined
from cardlane.checks.values import HOLE, Location, Text, walk, with_location_of

FOLDER = ".github/workflows/"
WORKSPACE = "/\2"
# An empty value, or one that a person types in. It names no test, yet doesn't make pytest take them all.
BLANK = "\3"
MOST_ROWS = 256
MOST_STEPS = 50_000
DEEPEST_CALL = 10
LONGEST_TEXT = 100_000
_EXPRESSION = re.compile(r"\$\{\{((?:(?!\$\{\{|\}\}).)*)\}\}", re.DOTALL)
_OFF = re.compile(r"(\$\{\{)?\s*false\s*(\}\})?", re.IGNORECASE)


@dataclass
class WorkflowJob:
    """What its steps leave for the next."""

    # Whether each folder holds this project; None where it may.
    checkouts: dict[str, bool | None] = field(default_factory=dict)
    made: set[str] = field(default_factory=set)
    exported: dict[str, list[str]] = field(default_factory=dict)


@dataclass(frozen=True)
class Step:
    job: WorkflowJob
    script: Text
    folder: str
    env: dict[str, str]
    # The texts that went into the script, where a wrong path may have been written.
    origins: list[Text]


class Workflows:
    def __init__(self, tree: ProjectFiles, documents: Documents) -> None:
        self.tree, self.documents = tree, documents
        files = (path for path in tree.files if path.startswith(FOLDER) and path.count("/") == 2)
        self.paths = sorted(path for path in files if path.endswith((".yml", ".yaml")) and tree.has_file(path))
        self.may_check_out_others = any("repository:" in tree.text(path) for path in self.paths)
        self.used: list[tuple[Location, str]] = []
        self.opened: dict[str, None] = {}
        self.actions: set[str] = set()
        self._budget = MOST_STEPS

    def entries(self) -> Iterator[str]:
        """Those for pull requests first, since they reach most tests. One that only others call comes if none did."""
        texts = {path: self.tree.text(path) for path in self.paths}
        ranks = {
            path: ("workflow_call" in it, "pull_request:" not in it, "test" not in path) for path, it in texts.items()
        }
        for path in sorted(self.paths, key=ranks.__getitem__):
            if path not in self.opened or set(mapping(self._document(path).get("on"))) != {"workflow_call"}:
                yield path

    def steps(self, path: str) -> Iterator[Step]:
        self._budget = MOST_STEPS
        yield from self._workflow(path, {}, (path,))
        if self._budget < 0:
            self.tree.refuse(
                Location(path, 1), f"expands past the limit of {MOST_STEPS:,} steps", "Shrink its matrices"
            )

    def texts(self, path: str) -> Iterator[tuple[str, Text]]:
        """With their keys, those that may name a file: no scripts, prose or paths that only trigger a run."""
        document = self._document(path)
        for part in walk([document.get(key) for key in ("env", "jobs", "on")]):
            for key, value in mapping(part).items():
                if isinstance(value, Text) and key not in ("run", "filters", "name", "description"):
                    yield key, value

    def _document(self, path: str) -> dict[str, Any]:
        return mapping(next(iter(self.documents.load(path)), None))

    def _workflow(self, path: str, given: dict[str, Any], callers: tuple[str, ...]) -> Iterator[Step]:
        self.opened[path] = None
        document, inputs = self._document(path), dict[str, Any]()
        for trigger in mapping(document.get("on")).values():
            inputs |= _defaults(mapping(trigger))
        for job in map(mapping, mapping(document.get("jobs")).values()):
            outer = {"inputs": inputs | given, "github": {"workspace": WORKSPACE, "event": {"inputs": inputs}}}
            for row in () if _is_off(job) else _rows(mapping(job.get("strategy")).get("matrix"), outer):
                self._budget -= 1
                if self._budget < 0:
                    return
                names = {**outer, "matrix": row}
                if called := self._local(job.get("uses"), callers):
                    yield from self._workflow(called, _filled_in(job.get("with"), names), (*callers, called))
                for holder in (document, mapping(job.get("container")), job):
                    names["env"] = mapping(names.get("env")) | _filled_in(holder.get("env"), names)
                folders = (
                    mapping(mapping(it.get("defaults")).get("run")).get("working-directory") for it in (job, document)
                )
                yield from self._steps(job, names, WorkflowJob(), next(filter(None, folders), "."), callers)

    def _steps(
        self, holder: dict[str, Any], outer: dict[str, Any], job: WorkflowJob, folder: Any, callers: tuple[str, ...]
    ) -> Iterator[Step]:
        for step in map(mapping, sequence(holder.get("steps"))):
            self._budget -= 1
            if self._budget < 0 or _is_off(step):
                continue
            names = {**outer, "env": outer["env"] | _filled_in(step.get("env"), outer)}
            given, uses = _filled_in(step.get("with"), names), str(step.get("uses"))
            if uses.startswith("actions/checkout"):
                _note_checkout(job, given, holder)
            elif "path" in given:
                job.made.update(joined(".", path) for path in given["path"].split())
            if action := None if False in job.checkouts.values() else self._local(step.get("uses"), callers):
                self.actions.add(action)
                document = self._document(action)
                inner = {**names, "inputs": _defaults(document) | given}
                yield from self._steps(mapping(document.get("runs")), inner, job, ".", (*callers, action))
            script = step.get("run") or mapping(step.get("with")).get("command") or mapping(step.get("with")).get("run")
            if isinstance(script, Text):
                origins = [it for it in names["env"].values() if isinstance(it, Text)]
                text = with_location_of(script, _filled(script, names, origins))
                yield Step(job, text, _filled(step.get("working-directory", folder), names, []), names["env"], origins)

    def _local(self, uses: Any, callers: tuple[str, ...]) -> str | None:
        if not isinstance(uses, Text) or not uses.startswith("./"):
            return None
        path = joined(".", uses)
        if path.startswith(".github/"):
            self.used.append((uses.place, path))
        found = next(filter(self.tree.has_file, (path, f"{path}/action.yml", f"{path}/action.yaml")), None)
        return found if found not in callers and len(callers) <= DEEPEST_CALL else None


def _is_off(holder: dict[str, Any]) -> bool:
    return isinstance(condition := holder.get("if"), str) and _OFF.fullmatch(condition) is not None


def _defaults(holder: dict[str, Any]) -> dict[str, Any]:
    return {name: mapping(about).get("default", "") for name, about in mapping(holder.get("inputs")).items()}


def _note_checkout(job: WorkflowJob, given: dict[str, Any], holder: dict[str, Any]) -> None:
    """One that names its repository is another's where the job also checks out this one."""
    checkouts = (it for it in map(mapping, holder["steps"]) if str(it.get("uses")).startswith("actions/checkout"))
    has_own = any("repository" not in mapping(step.get("with")) for step in checkouts)
    is_named = "/" in given.get("repository", "")
    job.checkouts[joined(".", given.get("path", ".").replace(WORKSPACE, "."))] = (
        (False if has_own else None) if is_named else True
    )


def _rows(matrix: Any, names: dict[str, Any]) -> list[Any]:
    """None is a row that can't be known."""
    axes = {key: _data(value, names) for key, value in mapping(_data(matrix, names)).items()}
    extra, gone = (
        [mapping(row) for row in sequence(axes.pop(key, None))[:MOST_ROWS]] for key in ("include", "exclude")
    )
    every = itertools.product(*(sequence(values) or [HOLE] for values in axes.values()))
    rows = [dict(zip(axes, row, strict=True)) for row in itertools.islice(every, MOST_ROWS) if row]
    rows = [row for row in rows if not any(_agrees(it, row) and it.keys() <= row.keys() for it in gone)]
    alone = [it for it in extra if not any(_agrees(it, row) for row in rows)]
    added = [row | {key: value for it in extra if _agrees(it, row) for key, value in it.items()} for row in rows]
    known: list[Any] = [*added, *alone][:MOST_ROWS]
    return known or [None]


def _agrees(part: dict[str, Any], row: dict[str, Any]) -> bool:
    return all(row[key] == value for key, value in part.items() if key in row)


def _data(value: Any, names: dict[str, Any]) -> Any:
    if not isinstance(value, Text) or not (call := re.search(r"fromJSON\((.*)\)", value, re.IGNORECASE)):
        return value
    try:
        return json.loads(_evaluated(call[1], names), parse_int=str)
    except (ValueError, RecursionError):
        return None


def _filled_in(table: Any, names: dict[str, Any]) -> dict[str, Any]:
    return {key: _filled(value, names, []) for key, value in mapping(table).items()}


def _filled(text: Any, names: dict[str, Any], origins: list[Text]) -> str:
    if not isinstance(text, str) or "${{" not in text:
        return text if isinstance(text, str) else HOLE
    if whole := _EXPRESSION.fullmatch(text.strip()):
        return _evaluated(whole[1], names) or BLANK
    parts = _EXPRESSION.split(text)
    parts[1::2] = values = [_evaluated(expression, names) or BLANK for expression in parts[1::2]]
    origins += (value for value in values if isinstance(value, Text))
    return with_location_of(text, "".join(parts)) if sum(map(len, parts)) <= len(text) + LONGEST_TEXT else HOLE


def _evaluated(expression: str, names: dict[str, Any]) -> str:
    """Names, quoted texts and `||` between them."""
    for option in map(str.strip, expression.split("||")):
        value: Any = names
        for part in option.split("."):
            value = (
                value.get(part, "" if option.startswith(("matrix.", "inputs.")) and part.isidentifier() else None)
                if isinstance(value, dict)
                else None
            )
        if re.fullmatch(r"'[^']*'", option):
            value = option[1:-1]
        if value not in ("", BLANK):
            return value if isinstance(value, str) else HOLE
    return ""
