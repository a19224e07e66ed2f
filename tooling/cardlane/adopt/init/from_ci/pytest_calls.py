"""Turn the arguments of a call of pytest in CI into a lane's `paths`, `exclude` and `args`."""

import dataclasses
import posixpath
import re
from collections.abc import Sequence

from cardlane.adopt.init.from_ci import variables
from cardlane.adopt.init.from_ci.model import CiRun, Reading, Reason
from cardlane.adopt.init.from_ci.programs import has_test_in_name
from cardlane.checks.ci.expressions import BLANK
from cardlane.checks.ci.tracing.state import Call
from cardlane.checks.values import HOLE
from cardlane.config.placeholders import escape_placeholders
from cardlane.errors import UsageError
from cardlane.lanes.discovery import SUPPORT_FILES, TestFiles
from cardlane.lanes.patterns import covers_file, is_covered, is_glob
from cardlane.lanes.pytest_args import EXCLUDING_OPTIONS, Argument, read_pytest_args
from cardlane.lanes.pytest_settings import find_pytest_settings, get_words
from cardlane.node_id import NodeId

OURS_TO_DECIDE = "options of pytest for output, reports, stopping and splitting, which cardlane has its own ways for"

_REPLACED_VALUE_OPTIONS = """
    -n --numprocesses --dist --maxfail --tb --color --capture --durations --durations-min --junitxml --junit-xml --html
    --alluredir --cov-report --cov-config --cov-fail-under --log-file --basetemp --splits --group --splitting-algorithm
    --shard-id --num-shards --report-log --json-report-file --make-reports --log-cli-level
"""
_KEPT_VALUE_OPTIONS = ("--timeout", "--reruns", "--reruns-delay", "--import-mode", "--asyncio-mode")
_REPLACED_FLAG = re.compile(
    r"-[svqxl]+|-[svqxl]*r[a-zA-Z]*|-n\w+|--(verbose|quiet|exitfirst|showlocals|no-header|no-cov|self-contained-html)"
    r"|--(cov|cov-.*|json-report|disable-warnings|disable-pytest-warnings|cache-clear)"
)
_RUNS_NOTHING = ("--collect-only", "--co", "--version", "--help", "-h", "--fixtures", "--markers")


def read_pytest_run(call: Call, words: Sequence[str], reading: Reading) -> CiRun | Reason:
    """Return the run that pytest makes with these arguments, or why a lane can't make it."""
    if any(word in _RUNS_NOTHING for word in words):
        return Reason.CHORE
    sorter = _Sorter(call, reading)
    replaced_options = _REPLACED_VALUE_OPTIONS.split()
    for argument in read_pytest_args(words, [*replaced_options, *_KEPT_VALUE_OPTIONS]):
        if argument.option in replaced_options or _REPLACED_FLAG.fullmatch(argument.option or ""):
            reading.leave_out(str(argument.option), OURS_TO_DECIDE)
            sorter.follows_kept_flag = False
        else:
            sorter.add(argument)
    if sorter.problem and (sorter.is_problem_fatal or not sorter.paths):
        return sorter.problem

    cwd = call.folder.locate_self()
    paths = [path for path in sorter.paths if not _is_helper_module(call, path)] or sorter.paths
    run = CiRun(
        place=call.place,
        paths=tuple(dict.fromkeys(paths or _find_default_paths(call, cwd))),
        exclude=tuple(sorter.exclude),
        args=tuple(sorter.args),
        cwd=cwd,
    )
    try:
        run = _move_globs_to_exclude(call, run, sorter.ignored_globs)
    except UsageError:
        # The settings file that `-c` names isn't the project's.
        return Reason.NOT_OURS
    if not run.files:
        return Reason.NOT_OURS
    return _exclude_deleted_files(run, call.deleted)


def _exclude_deleted_files(run: CiRun, deleted: Sequence[str]) -> CiRun:
    """Leave out the tests that the job deletes before it starts pytest."""
    paths = [path for path in dict.fromkeys(deleted) if any(covers_file(path, file) for file in run.files)]
    files = frozenset(file for file in run.files if not is_covered(file, paths))
    # A job that deletes all its tests only cleans its folder before the checkout.
    if not files:
        return run
    return dataclasses.replace(run, exclude=(*run.exclude, *paths), files=files)


class _Sorter:
    """Sorts pytest's arguments into what to run, what to leave out, and the rest."""

    def __init__(self, call: Call, reading: Reading) -> None:
        self._folder = call.folder
        self._reading = reading
        self.paths: list[str] = []
        self.exclude: list[str] = []
        self.ignored_globs: list[str] = []
        self.args: list[str] = []
        self.follows_kept_flag = False
        self.problem: Reason | None = None
        # Without the word, the lane would run other tests than CI does, or would run them in another way.
        self.is_problem_fatal = False

    def add(self, argument: Argument) -> None:
        value = argument.value or ""
        if argument.option is None:
            self._add_operand(value, may_be_a_value=argument.may_belong_to_option and self.follows_kept_flag)
        elif argument.option in EXCLUDING_OPTIONS and HOLE not in value:
            self.exclude += filter(None, [self._locate(value)])
        elif argument.option == "--ignore-glob" and HOLE not in value:
            self.ignored_globs.append(self._respell(value))
        else:
            self._add_words(argument.words)
        self.follows_kept_flag = argument.value is None

    def _add_operand(self, word: str, *, may_be_a_value: bool) -> None:
        path = self._locate(word)
        # A wildcard of the shell also gives the files that only serve the tests.
        if path and posixpath.basename(path) in SUPPORT_FILES:
            return
        is_test_path = path is not None and (path in self._folder.files.folders or ".py" in path)
        if path and is_test_path and (not may_be_a_value or re.search(r"(^|/)test|_test\.py", path)):
            self.paths.append(path)
        elif may_be_a_value and word != BLANK:
            self._add_words([word])
        elif HOLE in word or BLANK in word or word.startswith("@"):
            self.problem = Reason.UNKNOWN_WORD
            if word != BLANK:
                self._reading.leave_out(f"a word for pytest in {self._folder.locate_self()}", variables.UNKNOWN)
        elif word:
            self.problem = Reason.NOT_OURS

    def _add_words(self, words: Sequence[str]) -> None:
        respelled = [self._respell(word) for word in words]
        if all(map(variables.can_be_copied, respelled)):
            self.args += map(escape_placeholders, respelled)
        else:
            self.problem = Reason.UNKNOWN_WORD
            self.is_problem_fatal = True

    def _respell(self, word: str) -> str:
        return variables.respell_paths(word, self._folder, self._folder.locate_self())

    def _locate(self, word: str) -> str | None:
        node = NodeId.parse(word)
        if not node.path.strip(f"{BLANK}{HOLE}") or HOLE in posixpath.basename(node.path) + (node.name or ""):
            return None
        if posixpath.normpath(node.path) == ".":
            return self._folder.locate_self()
        path = self._folder.locate(node.path)
        if path is None:
            return None
        return str(node.with_path(path))


def _is_helper_module(call: Call, path: str) -> bool:
    """Tell whether a path is a Python file in which nothing is named like a test."""
    if not path.endswith(".py") or has_test_in_name(path):
        return False
    return not re.search(r"def test|class \w*Test", call.folder.files.text(path))


def _find_default_paths(call: Call, cwd: str) -> list[str]:
    """Return what pytest runs when it gets no path."""
    files = call.folder.files
    settings_folder, settings = find_pytest_settings(files.root / cwd)
    if settings_folder != files.root / cwd:
        return [cwd]
    paths = [posixpath.normpath(posixpath.join(cwd, path)) for path in get_words(settings, "testpaths")]
    return [path for path in paths if files.exists(path)] or [cwd]


def _move_globs_to_exclude(call: Call, run: CiRun, ignored_globs: list[str]) -> CiRun:
    """List the run's files. Each `--ignore-glob` goes into `exclude`, if they all mean the same there."""
    as_options = dataclasses.replace(run, args=(*run.args, *(f"--ignore-glob={glob}" for glob in ignored_globs)))
    files = _list_files(call, as_options)
    exclude = [*run.exclude]
    for glob in ignored_globs:
        pattern = posixpath.normpath(posixpath.join(run.cwd, re.sub(r"^\*(?!\*)", "**/*", glob)))
        if pattern.startswith(("/", "..")):
            return dataclasses.replace(as_options, files=files)
        # `check` would report a path that is gone.
        if is_glob(pattern) or call.folder.files.exists(pattern):
            exclude.append(pattern.replace("**/*/", "**/"))
    as_exclude = dataclasses.replace(run, exclude=tuple(exclude))
    if _list_files(call, as_exclude) == files:
        return dataclasses.replace(as_exclude, files=files)
    return dataclasses.replace(as_options, files=files)


def _list_files(call: Call, run: CiRun) -> frozenset[str]:
    test_files = TestFiles(call.folder.files.root, run.args, run.cwd)
    files = {file for path in run.paths for file in test_files.under(NodeId.parse(path).path) or ()}
    excluded = [entry for entry in run.exclude if NodeId.parse(entry).name is None]
    return frozenset(file for file in files if not is_covered(file, excluded))
