"""Read the jobs of GitLab CI, from its file and from the files that this one includes."""

import fnmatch
import itertools
import re
from collections.abc import Iterator
from typing import Any

from cardlane.checks.ci.job_model import CiJob, CiStep
from cardlane.checks.ci.matrix import MOST_ROWS
from cardlane.checks.ci.pipeline_values import fill_variables, join_lines, list_texts, read_env
from cardlane.checks.ci.workflows import DEEPEST_CALL, Step, Table
from cardlane.checks.documents import MOST_VALUES, Documents, Reference, mapping, sequence
from cardlane.checks.files import ProjectFiles
from cardlane.checks.values import Text
from cardlane.tables import merge_tables

# This is GitLab's own limit.
MOST_INCLUDES = 150

_MAIN_FILE = ".gitlab-ci.yml"
# The settings of a GitLab project may name another file as the main one.
_PIPELINE_FILE = re.compile(r"(.*\.gitlab-ci|\.gitlab/.*)\.ya?ml")
_KINDS_FROM_ELSEWHERE = ("remote", "project", "component")
_TIME_PART = re.compile(r"([0-9]{1,6}) *([hms])")
_SECONDS_BY_UNIT = {"h": 3600, "m": 60, "s": 1}


def read_gitlab(files: ProjectFiles, documents: Documents) -> Iterator[CiJob]:
    """Yield each job that can run, once for each row of its matrix."""
    loader = _Loader(files, documents)
    paths = sorted(filter(_PIPELINE_FILE.fullmatch, files.files))
    # The main file comes last, because its keys replace those of the files that it includes.
    paths.sort(key=lambda path: path == _MAIN_FILE)
    for path in paths:
        loader.add_file(path)
    pipeline = _ReferenceResolver(loader.pipeline, files).resolve(loader.pipeline)
    defaults: Table = {key: pipeline[key] for key in ("image", "before_script", "variables") if key in pipeline}
    defaults |= mapping(pipeline.get("default"))

    for name, written in pipeline.items():
        job = _overlay(defaults, _inherit(mapping(written), pipeline, depth=0))
        if not name.startswith(".") and list_texts(job.get("script")) and not _never_runs(job):
            yield from _read_job(name, job)


def _read_job(name: str, job: Table) -> Iterator[CiJob]:
    lines = list_texts([job.get("before_script"), job.get("script")])
    image = mapping(job.get("image")).get("name") or job.get("image", "")
    parts = _TIME_PART.findall(str(job.get("timeout")))
    timeout = sum(int(number) * _SECONDS_BY_UNIT[unit] for number, unit in parts)
    for row in _list_rows(job):
        env = read_env(mapping(job.get("variables")) | row)
        yield CiJob(
            name=name,
            file=lines[-1].place.path,
            labels=tuple(fill_variables(tag, env) for tag in list_texts(job.get("tags"))),
            image=fill_variables(str(image), env),
            steps=[CiStep(Step(join_lines(lines), env=env), timeout or None)],
        )


class _Loader:
    """Merges files into one pipeline, and notes each include that it can't follow."""

    def __init__(self, files: ProjectFiles, documents: Documents) -> None:
        self._files = files
        self._documents = documents
        self._added: set[str] = set()
        self.pipeline: Table = {}

    def add_file(self, path: str) -> None:
        if path in self._added:
            return
        self._added.add(path)
        for document in map(mapping, self._documents.load(path)):
            includes = document.get("include")
            for include in sequence(includes) or [includes]:
                self._add_include(include)
            self.pipeline = merge_tables(self.pipeline, document)

    def _add_include(self, include: Any) -> None:
        table = mapping(include)
        if _never_runs(table):
            return
        for source in list_texts([table.get(kind) for kind in _KINDS_FROM_ELSEWHERE]):
            self._files.note(source.place, f"the jobs of {source}, which isn't in this project")
        for pattern in list_texts(table.get("local", include)):
            paths = self._find_files(pattern)
            if not paths:
                self._files.note(pattern.place, f"the jobs of {pattern}, which isn't in this project")
            if len(self._added) + len(paths) > MOST_INCLUDES:
                self._files.note(pattern.place, f"the jobs of {pattern}, past the limit of {MOST_INCLUDES} files")
                continue
            for path in paths:
                self.add_file(path)

    def _find_files(self, pattern: Text) -> list[str]:
        """Return the files of a local include. There `**` stands for any text, and `*` for text without a slash."""
        glob = pattern.lstrip("/")
        if "*" not in glob:
            return sorted(self._files.files & {glob})
        paths = sorted(path for path in self._files.files if fnmatch.fnmatchcase(path, glob))
        if "**" in glob:
            return paths
        # For fnmatch, `*` matches a slash too.
        return [path for path in paths if path.count("/") == glob.count("/")]


class _ReferenceResolver:
    """Replaces each `!reference [job, key]` with the value that it names."""

    def __init__(self, pipeline: Table, files: ProjectFiles) -> None:
        self._pipeline = pipeline
        self._files = files
        self._copies_left = MOST_VALUES

    def resolve(self, value: Any, depth: int = 0) -> Any:
        """Return a value without references. `depth` is the number of references that led to it."""
        if depth:
            self._copies_left -= 1
        if isinstance(value, Reference):
            return self._follow(list_texts(list(value)), depth)
        if isinstance(value, dict):
            return {key: self.resolve(item, depth) for key, item in value.items()}
        if isinstance(value, list):
            return [self.resolve(item, depth) for item in value]
        return value

    def _follow(self, keys: list[Text], depth: int) -> Any:
        if not keys:
            return None
        target: Any = _inherit(mapping(self._pipeline.get(keys[0])), self._pipeline, depth=0)
        for key in keys[1:]:
            target = mapping(target).get(key)
        if target is None or depth >= DEEPEST_CALL or self._copies_left <= 0:
            self._files.note(keys[0].place, f"the value of !reference [{', '.join(keys)}]")
            return None
        return self.resolve(target, depth + 1)


def _never_runs(table: Table) -> bool:
    """Tell whether the rules of a job or an include leave it out of every pipeline."""
    for rule in map(mapping, _list_rules(table.get("rules"))):
        if rule.get("when") != "never":
            return False
        if rule.keys().isdisjoint(("if", "changes", "exists")):
            return True
    # Without a rule that matches, a job that has rules doesn't run.
    return bool(table.get("rules")) or table.get("when") == "never"


def _list_rules(rules: Any) -> list[Any]:
    """Return the rules in one list. A reference puts a list of rules into the list."""
    return [rule for item in sequence(rules) for rule in _list_rules(item) or [item]]


def _inherit(job: Table, pipeline: Table, depth: int) -> Table:
    """Return a job with the keys of the jobs that it extends."""
    inherited: Table = {}
    if depth < DEEPEST_CALL:
        for parent in list_texts(job.get("extends"))[: DEEPEST_CALL - depth]:
            inherited = _overlay(inherited, _inherit(mapping(pipeline.get(parent)), pipeline, depth + 2))
    return _overlay(inherited, job)


def _overlay(below: Table, above: Table) -> Table:
    """Return a job with the keys of both. Only their variables are merged; any other key of `above` wins."""
    return below | above | {"variables": mapping(below.get("variables")) | mapping(above.get("variables"))}


def _list_rows(job: Table) -> list[Table]:
    rows: list[Table] = []
    for axes in map(mapping, sequence(mapping(job.get("parallel")).get("matrix"))):
        combinations = itertools.product(*map(list_texts, axes.values()))
        rows += [dict(zip(axes, values, strict=True)) for values in itertools.islice(combinations, MOST_ROWS)]
    return rows[:MOST_ROWS] or [{}]
