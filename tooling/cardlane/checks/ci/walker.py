"""Walk from the workflows through their scripts and lists, and note what they reach and name."""

import functools
import posixpath
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from cardlane.checks.ci import shell_parser, test_commands
from cardlane.checks.ci.lists import read_list
from cardlane.checks.ci.reached_tests import ReachedTests
from cardlane.checks.ci.shell_state import Shell
from cardlane.checks.ci.workflows import BLANK, DEEPEST_CALL, WORKSPACE, WorkflowJob, Workflows
from cardlane.checks.documents import LETTERS_IN_A_VALUE, SUFFIXES, Documents
from cardlane.checks.files import folders_above, joined, names_an_output
from cardlane.checks.layout import Layout
from cardlane.checks.values import HOLE, Location, Text, located
from cardlane.lanes.patterns import is_glob

LONGEST_PATH = 1000
# Of the commands in one file, once calls and variables are expanded.
MOST_WORDS = 100_000
OTHER_CI = (".ci/", ".buildkite/", ".circleci/", ".gitcode/workflows/", ".gitlab-ci.yml", "Jenkinsfile")
TASK_FILES = {"make": "Makefile", "tox": "tox.ini", "just": "justfile", "nox": "noxfile.py"}
SHELLS = ("bash", "sh", "source", ".")
ONLY_TALKING = ("echo", "printf", "sed", "grep", "rm", "git", "chmod", "mypy", "ruff")
MAKING = ("cp", "mv", "ln", "install", "mkdir", "touch", "tee", "wget", "curl", "git", "[", "[[", "test", "rsync")
_WORTH_READING = re.compile(
    r"pytest|py\.test|unittest|nox|cardlane|\.(sh|py|ya?ml|json|txt)\b|\./|GITHUB_ENV|(make|tox|just|clone)\b|tests?/"
)
_MAY_MATTER = re.compile(r"[./]|test|nox|cardlane|make|tox|just")
_FILE_NAME = re.compile(r"(?<![\w./-])[\w./-]{1,400}\.(?:sh|py|ya?ml|json|txt)\b(?:::[\w:]+)?")
_SOURCE_FILE = re.compile(r"[\w./-]+/[\w.-]+\.(?:sh|py|ya?ml|j2|jinja2?)")
_BRACES = re.compile(r"\{.*\}")
_PYTHON = re.compile(r"python[\d.]*|torchrun")
_STARTS_PYTEST = re.compile(r"""(?:pytest\.main\(|(?:[\[(]|-m["'],)\s*["']pytest["'],)(?P<arguments>[^)\]]*)""")
_QUOTED_PATH = re.compile(r"""["']([\w./-]+)["']""")
_QUOTED = re.compile(r"""^[^#\n"']*(["'].*)""", re.MULTILINE)


class Reader:
    def __init__(self, layout: Layout, documents: Documents) -> None:
        self.layout, self.tree, self.documents = layout, layout.tree, documents
        self.reach, self._program = ReachedTests(), functools.cache(shell_parser.program)
        self._is_worth_reading = functools.cache(_WORTH_READING.search)
        self.workflows = Workflows(self.tree, documents)
        self.reach.has_workflows = bool(self.workflows.paths)
        self._seen: set[object] = set(self.workflows.paths)
        self._mentioned: list[str] = []
        self._made: set[str] = set()
        self._words = Counter[str]()
        self._tests_named = 0
        self._rounds = self._read()

    def read(self, is_enough: Callable[[], bool] = lambda: False) -> ReachedTests:
        """Reading only adds to the reach, so it can stop early and go on later."""
        while not is_enough() and next(self._rounds, None):
            pass
        return self.reach

    def narrowed_to(self, workflows: set[str]) -> "Reader":
        """A reader that starts only from these workflows and those that call them."""
        reader, wanted = Reader(self.layout, self.documents), list(workflows)
        for called in wanted:
            wanted += [path for path in self.workflows.paths if path not in wanted and called in self.tree.text(path)]
        reader.workflows.paths = sorted(wanted)
        return reader

    @property
    def files(self) -> set[str]:
        """Those that have been read so far."""
        return {path for path in self._seen if isinstance(path, str)} | self.workflows.actions

    def _read(self) -> Iterator[str]:
        project, scanned = self.layout.project, set[str]()
        if not self.workflows.paths:
            self.reach.lanes.update(project.lanes)
            self._unit(())
        self._mentioned += (
            *filter(self.tree.has_file, project.check.lists),
            *sorted(it for it in self.tree.files if it.startswith(OTHER_CI)),
        )
        yield from self._follow_mentions()
        for entry in self.workflows.entries():
            for step in self.workflows.steps(entry):
                variables = {name: [value] for name, value in step.env.items()}
                self._script(step.script, Shell(step.job, joined(WORKSPACE, step.folder), variables, step.origins))
                self._made |= step.job.made
                yield entry
                yield from self._follow_mentions()
            for path in self.workflows.opened.keys() - scanned:
                scanned.add(path)
                for key, text in self.workflows.texts(path):
                    self._setting(key, text)
                    self._mention(text, ".")
            self._mentioned.sort()
            yield from self._follow_mentions()
        self.reach.named.update(dict.fromkeys(self.workflows.used))

    def _setting(self, key: str, value: Text) -> None:
        """A file among the tests that a matrix, an input or a variable hands on, to whatever reads it."""
        if self._is_test_source(value) and key != "path" and not names_an_output(key):
            path = joined(".", value)
            is_ours = not self.workflows.may_check_out_others or (
                self.tree.is_deep_within(path) and not path.endswith(".py")
            )
            if is_ours and path not in self._made:
                self.reach.named[value.place, path] = None

    def _is_test_source(self, word: str) -> bool:
        """Of a kind that people write and commit, as opposed to a result."""
        return bool(_SOURCE_FILE.fullmatch(word)) and joined(".", word).partition("/")[0] in self.layout.areas

    def _follow_mentions(self) -> Iterator[str]:
        while self._mentioned:
            if (path := self._mentioned.pop()) not in self._seen:
                self._seen.add(path)
                self._follow(path)
                yield path

    def _follow(self, path: str) -> None:
        text = self.tree.text(path)
        if path.endswith((*SUFFIXES, ".txt")) or (
            path in self.layout.project.check.lists and not text.startswith("#!")
        ):
            read_list(path, self.layout, self.documents, self.reach, may_be_foreign=self.workflows.may_check_out_others)
        elif path.endswith(".py"):
            self._python(path, text)
        elif not path.endswith(".md"):
            # Who calls it, and from where, isn't known.
            self._script(located(text, Location(path, 1)), Shell(WorkflowJob({".": None}), WORKSPACE, {}))

    def _python(self, path: str, text: str) -> None:
        named = self._tests_named
        self._mention("\n".join(_QUOTED.findall(text)), next(folders_above(path)))
        calls = list(_STARTS_PYTEST.finditer(text))
        for word in (word for call in calls for word in _QUOTED_PATH.findall(call["arguments"])):
            self._search(word, Shell(WorkflowJob(), WORKSPACE, {}))
        if calls and self._tests_named == named:
            self._blind_spot(Location(path, text.count("\n", 0, calls[0].start()) + 1))

    def _blind_spot(self, place: Location) -> None:
        self.reach.blind_spots.append(place)
        self.tree.note(place, "which tests this call of pytest takes")

    def _script(self, script: Text, state: Shell) -> None:
        if state.depth > DEEPEST_CALL or script.place.path in self.tree.unusable or not self._is_worth_reading(script):
            return
        used = tuple((name, *values) for name, values in state.variables.items() if name in script or name == "@")
        key = (script, script.place, state.folder, used)
        if key in self._seen:
            return
        self._seen.add(key)
        blind, named = len(self.reach.blind_spots), self._tests_named
        try:
            for words in state.run(script, self._program(script)):
                self._words[script.place.path] += len(words) + sum(map(len, words)) // LETTERS_IN_A_VALUE
                if self._words[script.place.path] > MOST_WORDS:
                    self._skim(script)
                    return
                self._command(words, state)
        except shell_parser.PastLimitError as error:
            self.tree.refuse(script.place, str(error), "Simplify it")
        if self._tests_named > named:
            # The tests that the script names are what its unknown words stand for.
            del self.reach.blind_spots[blind:]

    def _skim(self, script: Text) -> None:
        """A sound script may pass the limit, since each variable stands for all its values at once."""
        if (script, script.place) not in self._seen:
            self._seen.add((script, script.place))
            self.tree.note(script.place, f"what this script does past the limit of {MOST_WORDS:,} words")
            self._mention(script, next(folders_above(script.place.path)))
            self.reach.is_partial |= "pytest" in script or "nox" in script or "cardlane" in script

    def _command(self, words: list[Text], state: Shell) -> None:
        program = words[0].rpartition("/")[2]
        if program not in MAKING and not _MAY_MATTER.search(" ".join(words)):
            return
        if program in MAKING:
            operands = [word for word in words[1:] if not word.startswith("-")]
            for word in operands[-1:] if program in ("cp", "mv", "ln", "install", "rsync") else operands:
                state.will_make(posixpath.basename(word).removesuffix(".git") if "://" in word else word)
        if program in ONLY_TALKING:
            return
        runner, arguments = test_commands.runner_in(words)
        if (file := TASK_FILES.get(program)) and self.tree.has_file(file):
            self._mentioned.append(file)
        if runner in ("nox", "cardlane"):
            self._sessions(
                test_commands.sessions(runner, [word.replace(BLANK, HOLE) for word in arguments]), arguments, state
            )
        elif runner:
            self._pytest(test_commands.pytest_request(arguments), words[0].place, state, is_pytest=runner != "unittest")
        else:
            self._other(program, words, state)

    def _other(self, program: str, words: list[Text], state: Shell) -> None:
        starter = ""
        for at, word in enumerate(words):
            before = words[at - 1] if at else ""
            if starter in SHELLS and re.fullmatch(r"-\w*c", before):
                self._script(word, state.child(None if at < 3 else HOLE))
            elif ("/" in word or "." in word) and not word.startswith("--ignore") and not before.startswith("--ignore"):
                if starter in SHELLS or not at or _PYTHON.fullmatch(starter):
                    self._start(word, words[at + 1 :], state, is_python=starter not in ("", *SHELLS))
                elif program in ("find", "ls") or (program == "=" and is_glob(word)):
                    self._search(word, state)
                elif before.startswith("-") and names_an_output(before):
                    state.will_make(word)
                elif program != "=" and self._is_test_source(word):
                    self._name(word, state)
                self._mention(word, next(folders_above(word.place.path)))
            starter = starter if word.startswith("-") else word.rpartition("/")[2]

    def _start(self, word: Text, arguments: list[Text], state: Shell, *, is_python: bool) -> None:
        is_script = word.endswith((".py",) if is_python else (".sh", ".py"))
        path = self._name(word, state, is_needed=is_script and not word.startswith(("/", "~")))
        if path and not is_python and not path.endswith(".py") and self.tree.has_file(path):
            inner = state.child()
            inner.give(arguments)
            self._seen.add(path)
            self._script(located(self.tree.text(path), Location(path, 1)), inner)

    def _search(self, word: str, state: Shell) -> None:
        """Tests that a script looks for are there to be run."""
        if (path := self._name(word, state, is_needed=False)) and self.layout.serves_tests(f"{path}/."):
            self.reach.add(path)
            self._tests_named += 1

    def _pytest(
        self, request: test_commands.TestRequest, place: Location, state: Shell, *, is_pytest: bool = True
    ) -> None:
        without = tuple(filter(None, (self._name(word, state) for word in request.left_out)))
        named = [self._name(word, state, is_needed=is_pytest) for word in request.targets]
        possible = (self._name(word, state, is_needed=False) for word in request.possible_targets)
        named += (path for path in possible if path and (path in self.tree.folders or path.endswith(".py")))
        self._mention(" ".join(request.lists), ".")
        if not named and not request.lists:
            named += self._default_targets(state)
        for path in () if request.only_collects else filter(None, named):
            self.reach.add(path, without)
        if any(HOLE in word and not path for word, path in zip(request.targets, named, strict=False)):
            self._blind_spot(place)

    def _default_targets(self, state: Shell) -> list[str]:
        """A folder outside the workspace is taken for an image's copy of the project."""
        found = state.locate(".", self.tree)
        if not found and state.folder.startswith(WORKSPACE):
            return []
        return [found[0]] if found and found[0] != "." else self.layout.testpaths or ["."]

    def _sessions(self, sessions: Sequence[str], words: Sequence[str], state: Shell) -> None:
        for session in sessions:
            self.reach.lanes.update(test_commands.lanes_of(self.layout.project, session))
            if test_commands.matches(session, "unit"):
                operands = test_commands.pytest_request(words).targets
                paths = (word for word in operands if "/" in word or (word in self.tree.folders and word != "unit"))
                self._unit([path for word in paths if (path := self._name(word, state))])

    def _unit(self, named: Sequence[str]) -> None:
        project = self.layout.project
        owned = tuple(entry for lane in project.lanes.values() for entry in lane.paths)
        left_out = tuple(test_commands.pytest_request(project.unit.tool.args).left_out)
        for path in named or project.unit.paths or self.layout.testpaths or ["."]:
            self.reach.add(path, owned + left_out)

    def _name(self, word: str, state: Shell, *, is_needed: bool = True) -> str | None:
        """The path or node id from the root. An unknown part becomes a wildcard."""
        file, mark, node = word.replace(BLANK, HOLE).partition("::")
        is_told = len(file) + len(state.folder) <= LONGEST_PATH and (HOLE not in file or file.strip(f"{HOLE}./"))
        if not is_told or not (found := state.locate(_BRACES.sub(HOLE, file), self.tree)):
            return None
        path, is_sure = found[0].replace(HOLE, "*"), found[1]
        target = path if HOLE in node else path + mark + node
        if is_needed and isinstance(word, Text) and not is_glob(path) and (is_sure or path in self.tree.files):
            origin = next((it for it in state.origins if word in it.split() or f"={word}" in it), word)
            self.reach.named[self.documents.place_of(word, origin.place), target] = None
        return target

    def _mention(self, text: str, folder: str) -> None:
        """A test file that is named counts as run, and a script or a list as read."""
        for word in _FILE_NAME.findall(text) if "." in text else ():
            name, mark, node = word.partition("::")
            parts = name.split("/")
            ends = (joined(start, "/".join(parts[at:]) or ".") for at in range(len(parts)) for start in (".", folder))
            if path := next((it for it in ends if it in self.tree.files), None):
                if self.layout.is_test_file(path):
                    self.reach.add(path + mark + node)
                    self._tests_named += 1
                else:
                    self._mentioned.append(path)
