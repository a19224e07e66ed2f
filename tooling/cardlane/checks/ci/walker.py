"""Walk from the workflows through the scripts and lists that they use. `commands` says what each command means."""

import functools
import re
from collections import Counter
from collections.abc import Callable, Iterator

from cardlane.checks.ci.commands import CommandReader
from cardlane.checks.ci.lane_commands import list_lane_scripts
from cardlane.checks.ci.lists import ListReader
from cardlane.checks.ci.own_runners import record_own_runner
from cardlane.checks.ci.reached_tests import LaneCall, ReachedTests
from cardlane.checks.ci.shell_lexer import PastLimitError
from cardlane.checks.ci.shell_parser import parse_script
from cardlane.checks.ci.shell_runner import DEEPEST_CALL, MOST_WORDS, follow_script
from cardlane.checks.ci.shell_state import Shell
from cardlane.checks.ci.targets import TargetRecorder
from cardlane.checks.ci.unit_session import record_unit_tests
from cardlane.checks.ci.workflows import Workflows
from cardlane.checks.ci.workspace import Workspace
from cardlane.checks.documents import SUFFIXES, Documents
from cardlane.checks.files import folders_above, join_path, names_an_output
from cardlane.checks.layout import Layout
from cardlane.checks.values import Location, Text, located

# The files of other CI systems start with one of these paths.
OTHER_CI = (".ci/", ".buildkite/", ".circleci/", ".gitcode/workflows/", ".gitlab-ci.yml", "Jenkinsfile")

_WORTH_READING = re.compile(
    r"pytest|py\.test|unittest|nox|cardlane|\.(sh|py|ya?ml|json|txt)\b|\./|GITHUB_ENV|(make|tox|just|clone)\b|tests?/"
)
_WORD = re.compile(r"[\w.-]+")
# These three search Python code.
_PYTEST_CALL = re.compile(r"""(?:pytest\.main\(|(?:[\[(]|-m["'],)\s*["']pytest["'],)(?P<arguments>[^)\]]*)""")
_QUOTED_PATH = re.compile(r"""["']([\w./-]+)["']""")
_LINE_FROM_FIRST_QUOTE = re.compile(r"""^[^#\n"']*(["'].*)""", re.MULTILINE)


class CiReader:
    """Reads a project's CI, only as far as the caller needs."""

    def __init__(self, layout: Layout, documents: Documents) -> None:
        self._layout = layout
        self._project_files = layout.tree
        self._documents = documents
        self.workflows = Workflows(layout.tree, documents)
        self.reach = ReachedTests(has_workflows=bool(self.workflows.paths))
        self._targets = TargetRecorder(layout, documents, self.reach)
        self._commands = CommandReader(layout, self.reach, self._targets)
        self._lists = ListReader(layout, documents, self.reach, may_be_foreign=self.workflows.may_check_out_others)

        # The rows of a matrix mostly have the same scripts.
        self._parse_script = functools.cache(parse_script)
        self._is_worth_reading = functools.cache(_WORTH_READING.search)
        self._seen_files = set(self.workflows.paths)
        self._seen_calls: set[tuple[object, ...]] = set()
        self._skimmed_scripts: set[tuple[str, Location]] = set()
        self._words_by_file = Counter[str]()
        # What any job has created so far.
        self._created: set[str] = set()
        self._progress = self._walk()

    def read(self, is_enough: Callable[[], bool] = lambda: False) -> ReachedTests:
        """Read until `is_enough` says so. Reading only adds to the result, so a later call can go on from there."""
        while not is_enough() and next(self._progress, None):
            pass
        return self.reach

    def narrowed_to(self, workflows: set[str]) -> "CiReader":
        """Return a reader that starts only from these workflows and from those that call them."""
        wanted = list(workflows)
        # The list grows during the loop, so the callers of callers are found too.
        for called in wanted:
            for path in self.workflows.paths:
                if path not in wanted and called in self._project_files.text(path):
                    wanted.append(path)
        reader = CiReader(self._layout, self._documents)
        reader.workflows.paths = sorted(wanted)
        return reader

    @property
    def files(self) -> set[str]:
        """The workflows, and the other files that have been read so far."""
        return self._seen_files | self.workflows.opened_actions

    def _walk(self) -> Iterator[str]:
        """Read everything. After each step and each file, yield its path, so that the caller can stop."""
        project = self._layout.project
        if not self.workflows.paths:
            # Without workflows, people are taken to run every session themselves.
            self.reach.lane_calls.update(map(LaneCall, project.lanes))
            record_unit_tests(self._layout, self.reach)

        mentioned_files = self._targets.mentioned_files
        mentioned_files.extend(filter(self._project_files.has_file, project.check.lists))
        mentioned_files.extend(sorted(path for path in self._project_files.files if path.startswith(OTHER_CI)))
        yield from self._read_mentioned_files()

        scanned: set[str] = set()
        for entry_point in self.workflows.find_entry_points():
            for step in self.workflows.expand(entry_point):
                self._read_script(step.script, step.start_shell())
                if step.planned_lanes:
                    # The script may add rows of its own to the plan's matrix.
                    step.planned_lanes.update(project.lanes.keys() & _WORD.findall(step.script))
                self._created |= step.workspace.created
                yield entry_point
                yield from self._read_mentioned_files()
            for path in sorted(self.workflows.opened_workflows - scanned):
                scanned.add(path)
                self._scan_settings(path)
            mentioned_files.sort()
            yield from self._read_mentioned_files()

        for call in list_lane_scripts(self._layout, self._documents, self.reach):
            self._read_script(call.script, call.shell)
        yield from self._read_mentioned_files()

        for location, path in self.workflows.local_uses:
            self.reach.require(location, path)

    def _scan_settings(self, workflow: str) -> None:
        """Record the files that a matrix, an input or a variable passes on, whatever reads them later."""
        for key, value in self.workflows.find_settings(workflow):
            if self._targets.is_test_source(value) and key != "path" and not names_an_output(key):
                path = join_path(".", value)
                if self._is_surely_ours(path) and path not in self._created:
                    self.reach.require(value.place, path)
            self._targets.record_mentions(value, ".")

    def _is_surely_ours(self, path: str) -> bool:
        if not self.workflows.may_check_out_others:
            return True
        return self._project_files.is_deep_within(path) and not path.endswith(".py")

    def _read_mentioned_files(self) -> Iterator[str]:
        while self._targets.mentioned_files:
            path = self._targets.mentioned_files.pop()
            if path not in self._seen_files:
                self._seen_files.add(path)
                self._read_file(path)
                yield path

    def _read_file(self, path: str) -> None:
        text = self._project_files.text(path)
        is_declared_list = path in self._layout.project.check.lists and not text.startswith("#!")
        if is_declared_list or path.endswith((*SUFFIXES, ".txt")):
            self._lists.read(path)
        elif path.endswith(".py"):
            self._read_python(path, text)
        elif not path.endswith(".md"):
            # It isn't known who calls the script, or from where.
            self._read_script(located(text, Location(path, 1)), Shell(Workspace(checkouts={".": None})))

    def _read_python(self, path: str, text: str) -> None:
        """Search the strings of a Python script for files, and for calls of pytest."""
        mentions_before = self._targets.test_mentions
        strings = "\n".join(_LINE_FROM_FIRST_QUOTE.findall(text))
        self._targets.record_mentions(strings, next(folders_above(path)))

        if record_own_runner(self._layout, self.reach, path, text):
            return
        calls = list(_PYTEST_CALL.finditer(text))
        for call in calls:
            for word in _QUOTED_PATH.findall(call["arguments"]):
                self._targets.record_search(word, Shell(Workspace()))
        if calls and self._targets.test_mentions == mentions_before:
            line = text.count("\n", 0, calls[0].start()) + 1
            self._targets.record_blind_spot(Location(path, line))

    def _read_script(self, script: Text, shell: Shell) -> None:
        if shell.depth > DEEPEST_CALL or script.place.path in self._project_files.unusable:
            return
        if not self._is_worth_reading(script) or not self._register_call(script, shell):
            return

        blind_spots_before = len(self.reach.blind_spots)
        mentions_before = self._targets.test_mentions
        try:
            if not self._read_commands(script, shell):
                self._skim(script)
                return
        except PastLimitError as error:
            self._project_files.refuse(script.place, str(error), "Simplify the script")
        if self._targets.test_mentions > mentions_before:
            # The tests that the script names are what its unknown words stand for.
            del self.reach.blind_spots[blind_spots_before:]

    def _register_call(self, script: Text, shell: Shell) -> bool:
        """Remember a call of a script, and return whether its folder or the variables that it uses are new."""
        used = [(name, *values) for name, values in shell.variables.items() if name in script or name == "@"]
        call = (script, script.place, shell.folder, *used)
        if call in self._seen_calls:
            return False
        self._seen_calls.add(call)
        return True

    def _read_commands(self, script: Text, shell: Shell) -> bool:
        """Read a script's commands and the scripts that they start. Return False if the file has too many words."""
        path = script.place.path
        for command in follow_script(self._parse_script(script), script.place, shell):
            self._words_by_file[path] += command.size
            if self._words_by_file[path] > MOST_WORDS:
                return False
            for call in self._commands.read(command.words, shell):
                if call.file:
                    self._seen_files.add(call.file)
                self._read_script(call.script, call.shell)
        return True

    def _skim(self, script: Text) -> None:
        """Only search a script that has too many words for the names of files.

        This is no error. A correct script may pass the limit, because each variable stands for all its values at once.
        """
        if (script, script.place) in self._skimmed_scripts:
            return
        self._skimmed_scripts.add((script, script.place))
        self._project_files.note(script.place, f"what this script does past the limit of {MOST_WORDS:,} words")
        self._targets.record_mentions(script, next(folders_above(script.place.path)))
        if "pytest" in script or "nox" in script or "cardlane" in script:
            self.reach.is_partial = True
