"""Record what a call of pytest, unittest, nox or cardlane runs."""

import fnmatch
import re
from collections.abc import Iterable, Sequence

from cardlane.checks.ci import cardlane_calls, test_commands
from cardlane.checks.ci.expressions import BLANK
from cardlane.checks.ci.reached_tests import LaneCall, Process, ReachedTests, Route
from cardlane.checks.ci.shell_state import Shell
from cardlane.checks.ci.targets import TargetRecorder
from cardlane.checks.ci.unit_session import find_overridden_file_names, record_unit_tests
from cardlane.checks.ci.workspace import WORKSPACE
from cardlane.checks.layout import Layout, find_keyword
from cardlane.checks.values import HOLE, Location
from cardlane.errors import UsageError
from cardlane.lanes.patterns import is_glob
from cardlane.lanes.pytest_args import CONFIG_OPTIONS, read_pytest_args
from cardlane.lanes.pytest_settings import get_words, read_settings_file
from cardlane.node_id import NodeId

# pytest reads these files by itself, so a job may write one to change the settings.
SETTINGS_FILES = ("pytest.ini", ".pytest.ini", "tox.ini", "setup.cfg")
# The setting in a line of a script that writes such a file.
_FILE_NAMES_SETTING = re.compile(r"""^[^#\n]*python_files *= *([^\n"'>\\]+)""", re.MULTILINE)
# A variable, an expression, or the bracket of a list in TOML.
_UNKNOWN_PART = re.compile(rf"[$\[{HOLE}{BLANK}]")
_UNITTEST_START_OPTIONS = ("-s", "--start-directory")
_UNITTEST_PATTERN_OPTIONS = ("-p", "--pattern")
_UNITTEST_VALUE_OPTIONS = (*_UNITTEST_START_OPTIONS, *_UNITTEST_PATTERN_OPTIONS, "-t", "--top-level-directory")


class RunnerCallReader:
    """Records calls of test runners in the reached tests."""

    def __init__(self, layout: Layout, reach: ReachedTests, targets: TargetRecorder) -> None:
        self._layout = layout
        self._files = layout.tree
        self._reach = reach
        self._targets = targets

    def read(self, runner: str, arguments: Sequence[str], location: Location, shell: Shell) -> None:
        """Record a call of one of `test_commands.RUNNERS`."""
        if runner in ("nox", "cardlane"):
            self._read_sessions(runner, arguments, shell)
        elif runner == "unittest":
            self._read_unittest(arguments, location, shell)
        else:
            self._read_pytest(arguments, location, shell)

    def _read_sessions(self, runner: str, arguments: Sequence[str], shell: Shell) -> None:
        words = [word.replace(BLANK, HOLE) for word in arguments]
        for session in test_commands.find_planned_sessions(runner, words):
            shell.planned_lanes.update(self._find_lanes(session))
        if runner == "cardlane" and words[:1] == ["plan"] and cardlane_calls.may_plan_unit_row(words[1:]):
            shell.planned_lanes.add(cardlane_calls.UNIT_ROW)

        sessions = test_commands.find_sessions(runner, words)
        targets: list[str] = []
        if runner == "cardlane" and words[:1] == ["run"] and sessions:
            sessions, targets = self._split_off_targets(sessions, arguments[1:], shell)
        variants = cardlane_calls.find_variants(words)
        for session in sessions:
            for lane in self._find_lanes(session):
                self._reach.lane_calls.add(LaneCall(lane, tuple(targets), variants))
            if test_commands.may_be_session(session, "unit"):
                operands = test_commands.read_pytest_call(cardlane_calls.drop_unit_options(arguments)).targets
                paths = self._resolve_all(filter(self._is_path_of_session, operands), shell)
                record_unit_tests(self._layout, self._reach, paths)

    def _split_off_targets(
        self, sessions: list[str], arguments: Sequence[str], shell: Shell
    ) -> tuple[list[str], list[str]]:
        """Return the sessions of a `cardlane run` that are lanes, and the paths and node ids that narrow them."""
        operands = cardlane_calls.find_operands(arguments)
        paths = [word for word in operands if self._is_path_in_place_of_lane(word, shell)]
        path_sessions = {f"e2e-{word.replace(BLANK, HOLE)}" for word in paths}
        # Without a lane's name, each path runs in the lane that has it.
        lane_sessions = [session for session in sessions if session not in path_sessions] or [f"e2e-{HOLE}"]
        targets = self._resolve_all(paths, shell)
        if len(targets) < len(paths):
            # An unknown path may be any test.
            return lane_sessions, []
        return lane_sessions, targets

    def _is_path_in_place_of_lane(self, word: str, shell: Shell) -> bool:
        if any(fnmatch.fnmatchcase(name, word) for name in self._layout.project.lanes):
            return False
        if "/" in word or NodeId.parse(word).path.endswith((".py", ".sh")):
            return True
        return self._targets.resolve(word, shell, must_exist=False) in self._files.folders

    def _find_lanes(self, session: str) -> list[str]:
        """Return the lanes that a session may run. Its name may be a glob, or have unknown parts."""
        project = self._layout.project
        if is_glob(session):
            pattern = session.replace(HOLE, "*")
            return [name for name in project.lanes if fnmatch.fnmatchcase(f"e2e-{name}", pattern)]
        if "/" in session:
            # It is a path that `cardlane plan` got, and any lane may have it.
            return list(project.lanes)
        return list(test_commands.find_lanes(project, session))

    def _is_path_of_session(self, word: str) -> bool:
        """Tell a path from the name of a session or a command."""
        return "/" in word or (word in self._files.folders and word != "unit")

    def _read_pytest(self, arguments: Sequence[str], location: Location, shell: Shell) -> None:
        call = test_commands.read_pytest_call(arguments)
        excluded = tuple(self._resolve_all(call.excluded, shell, is_needed=False))

        targets = []
        has_unknown_target = False
        for word in call.targets:
            target = self._targets.resolve(word, shell)
            if target:
                targets.append(target)
            elif HOLE in word:
                has_unknown_target = True
        for word in call.possible_targets:
            target = self._targets.resolve(word, shell, must_exist=False)
            if target and (target in self._files.folders or target.endswith(".py")):
                targets.append(target)
        self._targets.record_mentions(" ".join(call.argument_files), ".")
        if not targets and not call.targets and not call.argument_files:
            targets = self._find_default_targets(shell)

        if targets and not call.runs_nothing:
            process = self._find_process(targets, call.targets, shell)
            file_names = self._find_file_names(arguments, location, shell)
            route = Route(process, excluded, file_names, _find_known_keyword(arguments))
            for target in targets:
                self._reach.add(target, route)
        if has_unknown_target:
            self._targets.record_blind_spot(location)

    def _read_unittest(self, arguments: Sequence[str], location: Location, shell: Shell) -> None:
        words = []
        file_names = []
        for argument in read_pytest_args(arguments, _UNITTEST_VALUE_OPTIONS):
            if argument.value is None or argument.value == "discover":
                continue
            if argument.option is None or argument.option in _UNITTEST_START_OPTIONS:
                words.append(argument.value)
            elif argument.option in _UNITTEST_PATTERN_OPTIONS and HOLE not in argument.value:
                file_names.append(argument.value)

        targets = []
        for word in words or ["."]:
            target = self._resolve_unittest_name(word, shell)
            if target:
                targets.append(target)
            elif HOLE in word:
                self._targets.record_blind_spot(location)
        route = Route(self._find_process(targets, words, shell), file_names=tuple(file_names))
        for target in targets:
            self._reach.add(target, route)

    def _resolve_unittest_name(self, word: str, shell: Shell) -> str | None:
        """Resolve a path, or a dotted name such as `tests.test_a.TestB`. Such a name stands for its whole module."""
        parts = word.split(".")
        for length in range(len(parts), 0, -1):
            stem = "/".join(parts[:length])
            path = self._targets.resolve(f"{stem}.py", shell, must_exist=False)
            if path in self._files.files:
                return path
        return self._targets.resolve(word, shell, must_exist=False)

    def _find_process(self, targets: Sequence[str], words: Sequence[str], shell: Shell) -> Process:
        """Tell whether a call runs several files. `words` are its targets as they stand in the command."""
        paths = {NodeId.parse(target).path for target in targets}
        if not paths.isdisjoint(self._files.folders):
            return Process.SHARED
        if len(paths) == 1 and not any(map(is_glob, paths)):
            return Process.OWN
        # A variable stands for all its values at once, though a loop gives the call one at a time.
        values = [value for values in shell.variables.values() for value in values if value.endswith(".py")]
        if any(HOLE in word or BLANK in word or word.endswith(tuple(values)) for word in words):
            return Process.UNKNOWN
        return Process.SHARED

    def _find_file_names(self, arguments: Sequence[str], location: Location, shell: Shell) -> tuple[str, ...]:
        """Return `python_files`, if an option of the call sets it, or a settings file that the job writes."""
        named_file = None
        for argument in read_pytest_args(arguments):
            if argument.option in CONFIG_OPTIONS and argument.value:
                named_file = self._targets.resolve(argument.value, shell, must_exist=False) or HOLE
        settings_files: Sequence[str] = SETTINGS_FILES
        if named_file:
            settings_files = [named_file]

        file_names = find_overridden_file_names(arguments)
        if not file_names and not shell.workspace.created.isdisjoint(settings_files):
            file_names = self._read_written_file_names(location)
        elif not file_names and named_file:
            file_names = self._read_file_names_in(named_file)
        if any(_UNKNOWN_PART.search(name) for name in file_names):
            return ()
        return file_names

    def _read_written_file_names(self, call: Location) -> tuple[str, ...]:
        """Return the last `python_files` that a script or a workflow has before a call."""
        lines = self._files.text(call.path).split("\n")[: call.line]
        settings = _FILE_NAMES_SETTING.findall("\n".join(lines))
        if not settings:
            return ()
        return tuple(settings[-1].split())

    def _read_file_names_in(self, path: str) -> tuple[str, ...]:
        if self._files.content(path) is None:
            return ()
        try:
            return tuple(get_words(read_settings_file(self._files.root / path) or {}, "python_files"))
        except UsageError:
            self._files.note(Location(path, 1), "pytest's settings in this file")
            return ()

    def _resolve_all(self, words: Iterable[str], shell: Shell, *, is_needed: bool = True) -> list[str]:
        targets = [self._targets.resolve(word, shell, is_needed=is_needed) for word in words]
        return [target for target in targets if target]

    def _find_default_targets(self, shell: Shell) -> list[str]:
        """Return what pytest runs when it gets no path."""
        folder = shell.resolve(".", self._files)
        if folder is None and shell.folder.startswith(WORKSPACE):
            return []
        if folder is not None and folder.path != ".":
            return [folder.path]
        # A folder outside the workspace is taken for an image's copy of the project.
        return self._layout.testpaths or ["."]


def _find_known_keyword(arguments: Sequence[str]) -> str:
    keyword = find_keyword(arguments)
    if HOLE in keyword or BLANK in keyword:
        return ""
    return keyword
