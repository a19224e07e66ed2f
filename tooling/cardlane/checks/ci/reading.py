"""Walk from the workflows through their scripts and lists, and note what they reach and name."""

import functools
import posixpath
import re
from collections.abc import Sequence

from cardlane.checks.ci import runners, shell
from cardlane.checks.ci.lists import read_list
from cardlane.checks.ci.reach import Reach
from cardlane.checks.ci.scripts import Shell
from cardlane.checks.ci.workflows import BLANK, DEEPEST_CALL, WORKSPACE, Job, Workflows
from cardlane.checks.documents import SUFFIXES, Documents
from cardlane.checks.layout import Layout
from cardlane.checks.tree import folders_above, joined
from cardlane.checks.values import HOLE, Place, Text, placed
from cardlane.lanes.patterns import is_glob

OTHER_CI = (".ci/", ".buildkite/", ".circleci/", ".gitcode/workflows/", ".gitlab-ci.yml", "Jenkinsfile")
TASK_FILES = {"make": "Makefile", "tox": "tox.ini", "just": "justfile", "nox": "noxfile.py"}
SHELLS = ("bash", "sh", "source", ".")
ONLY_TALKING = ("echo", "printf", "sed", "grep", "rm", "git", "chmod", "mypy", "ruff")
MAKING = ("cp", "mv", "ln", "install", "mkdir", "touch", "tee", "wget", "curl", "git", "[", "[[", "test", "rsync")
_WORTH_READING = re.compile(
    r"test|nox|cardlane|\.(sh|py|ya?ml|json|txt)\b|\./|GITHUB_ENV|\b(make|tox|just|clone|mkdir)\b"
)
_FILE_NAME = re.compile(r"(?<![\w./-])[\w./-]+\.(?:sh|py|ya?ml|json|txt)\b(?:::[\w:]+)?")
_QUOTED = re.compile(r"""^[^#\n"']*(["'].*)""", re.MULTILINE)


class Reader:
    def __init__(self, layout: Layout, documents: Documents) -> None:
        self.layout, self.tree, self.documents = layout, layout.tree, documents
        self.reach, self.commands = Reach(), functools.cache(shell.commands)
        self._seen: set[object] = set()
        self._mentioned: dict[str, None] = dict.fromkeys(filter(self.tree.has_file, layout.project.check.lists))
        self._tests_named = 0

    def read(self) -> Reach:
        workflows, has_foreign = Workflows(self.tree, self.documents), False
        self.reach.has_workflows = bool(workflows.paths)
        for step in workflows.steps():
            has_foreign |= not all(step.job.checkouts.values())
            variables = {name: [value] for name, value in step.env.items()}
            self._script(step.script, Shell(step.job, joined(WORKSPACE, step.folder), variables, step.origins))
        self.reach.named.update(dict.fromkeys(workflows.used))
        for text in workflows.texts():
            self._mention(text, ".")
        self._mentioned.update(dict.fromkeys(sorted(path for path in self.tree.files if path.startswith(OTHER_CI))))
        if not workflows.paths:
            self.reach.lanes.update(self.layout.project.lanes)
            self._unit(())
        followed = set(workflows.paths)
        while pending := [path for path in self._mentioned if path not in followed]:
            followed.update(pending)
            for path in pending:
                self._follow(path, has_foreign)
        return self.reach

    def _follow(self, path: str, may_be_foreign: bool) -> None:
        text = self.tree.text(path)
        if path.endswith((*SUFFIXES, ".txt")) or (
            path in self.layout.project.check.lists and not text.startswith("#!")
        ):
            read_list(path, self.layout, self.documents, self.reach, may_be_foreign=may_be_foreign)
        elif path.endswith(".py"):
            self._python(path, "\n".join(_QUOTED.findall(text)))
        elif path not in self._seen and not path.endswith(".md"):
            # Who calls it, and from where, isn't known.
            self._script(placed(text, Place(path, 1)), Shell(Job({".": None}), WORKSPACE, {}))

    def _python(self, path: str, strings: str) -> None:
        """A script that starts pytest on folders of its own choice reaches them, unless a list tells it which."""
        before = len(self._mentioned)
        self._mention(strings, next(folders_above(path)))
        if "pytest" in strings and not any(it.endswith(SUFFIXES) for it in list(self._mentioned)[before:]):
            for word in re.findall(r"[\w./-]+", strings):
                if (folder := joined(".", word)) in self.tree.folders and folder != ".":
                    self.reach.add(folder)

    def _script(self, script: Text, state: Shell) -> None:
        used = tuple((name, *values) for name, values in state.variables.items() if name in script or name == "@")
        key = (script, script.place, state.folder, used)
        if key in self._seen or state.depth > DEEPEST_CALL or not _WORTH_READING.search(script):
            return
        self._seen.add(key)
        try:
            commands = self.commands(script)
        except RecursionError:
            cause = f"nests commands deeper than the limit of {shell.DEEPEST_SUBSTITUTION} levels"
            self.tree.refuse(script.place, cause, "Simplify it")
            return
        blind, named = len(self.reach.blind_spots), self._tests_named
        for words in state.run(script, commands):
            self._command(words, state)
        if self._tests_named > named:
            # The tests that the script names are what its unknown words stand for.
            del self.reach.blind_spots[blind:]

    def _command(self, words: list[Text], state: Shell) -> None:
        program = posixpath.basename(words[0])
        if program in MAKING:
            operands = [word for word in words[1:] if not word.startswith("-")]
            for word in operands[-1:] if program in ("cp", "mv", "ln", "install", "rsync") else operands:
                state.will_make(posixpath.basename(word).removesuffix(".git") if "://" in word else word)
        if program in ONLY_TALKING:
            return
        runner, arguments = runners.runner_in(words)
        if (file := TASK_FILES.get(program)) and self.tree.has_file(file):
            self._mentioned[file] = None
        if runner in ("nox", "cardlane"):
            self._sessions(
                runners.sessions(runner, [word.replace(BLANK, HOLE) for word in arguments]), arguments, state
            )
        elif runner:
            self._pytest(runners.pytest_request(arguments), words[0].place, state, is_pytest=runner != "unittest")
        else:
            self._other(program, words, state)

    def _other(self, program: str, words: list[Text], state: Shell) -> None:
        for at, word in enumerate(words):
            earlier = [it for it in words[:at] if not it.startswith("-")]
            starter = posixpath.basename(earlier[-1]) if earlier else ""
            if starter in SHELLS and re.fullmatch(r"-\w*c", words[at - 1]):
                self._script(word, state.child(None if at < 3 else HOLE))
                continue
            is_shell = starter in SHELLS or (not earlier and "/" in word)
            is_started = is_shell or re.fullmatch(r"python[\d.]*|torchrun", starter)
            if (
                is_started
                and (word.endswith((".sh", ".py")) or not earlier)
                and (path := self._name(word, state, is_needed="." in posixpath.basename(word)))
            ):
                if is_shell and not path.endswith(".py") and self.tree.has_file(path):
                    inner = state.child()
                    inner.variables |= {"@": [*words[at + 1 :]]} | {
                        str(n): [it] for n, it in enumerate(words[at + 1 :], 1)
                    }
                    self._seen.add(path)
                    self._script(placed(self.tree.text(path), Place(path, 1)), inner)
                    continue
            if (
                word.startswith("--ignore")
                or words[at - 1].startswith("--ignore")
                or not (found := state.locate(word, self.tree))
            ):
                pass
            elif (
                program in ("=", "find", "ls")
                and "/" in word
                and self.layout.serves_tests(f"{found[0]}/.")
                and (program != "=" or is_glob(word))
            ):
                self.reach.add(found[0].replace(HOLE, "*"))
                self._tests_named += 1
            if not word.startswith("--ignore") and not words[at - 1].startswith("--ignore"):
                self._mention(word, next(folders_above(word.place.path)))

    def _pytest(self, request: runners.Request, place: Place, state: Shell, *, is_pytest: bool = True) -> None:
        without = tuple(filter(None, (self._name(word, state) for word in request.left_out)))
        named = [self._name(word, state, is_needed=is_pytest) for word in request.targets]
        possible = (self._name(word, state, is_needed=False) for word in request.possible_targets)
        named += (path for path in possible if path and (path in self.tree.folders or path.endswith(".py")))
        if not named and (
            start := state.locate(".", self.tree) or (None if state.folder.startswith(WORKSPACE) else (".", False))
        ):
            named += self.layout.testpaths if start[0] == "." and self.layout.testpaths else [start[0]]
        for path in () if request.only_collects else filter(None, named):
            self.reach.add(path, without)
        if any(HOLE in word and not path for word, path in zip(request.targets, named, strict=False)):
            self.reach.blind_spots.append(place)
            self.tree.note(place, "which tests this call of pytest takes")

    def _sessions(self, sessions: Sequence[str], words: Sequence[str], state: Shell) -> None:
        for session in sessions:
            self.reach.lanes.update(runners.lanes_of(self.layout.project, session))
            if runners.matches(session, "unit"):
                paths = (word for word in words[1:] if "/" in word or word in self.tree.folders)
                found = (
                    self._name(word, state, is_needed=False)
                    for word in runners.pytest_request(words).targets
                    if word in paths
                )
                self._unit([path for path in found if path])

    def _unit(self, named: Sequence[str]) -> None:
        project = self.layout.project
        owned = tuple(entry for lane in project.lanes.values() for entry in lane.paths)
        left_out = tuple(runners.pytest_request(project.unit.tool.args).left_out)
        for path in named or project.unit.paths or self.layout.testpaths or ["."]:
            self.reach.add(path, owned + left_out)

    def _name(self, word: str, state: Shell, *, is_needed: bool = True) -> str | None:
        """The path or node id from the root. An unknown part becomes a wildcard."""
        file, mark, node = word.replace(BLANK, HOLE).partition("::")
        if (not file.strip(f"{HOLE}./") and HOLE in file) or not (
            found := state.locate(re.sub(r"\{.*\}", HOLE, file), self.tree)
        ):
            return None
        path, is_sure = found[0].replace(HOLE, "*"), found[1]
        target = path if HOLE in node else path + mark + node
        if is_needed and isinstance(word, Text) and not is_glob(path) and (is_sure or path in self.tree.files):
            origin = next((it for it in state.origins if word in it.split() or f"={word}" in it), word)
            self.reach.named[self.documents.place_of(word, origin.place), target] = None
        return target

    def _mention(self, text: str, folder: str) -> None:
        """A test file that is named counts as run, and a script or a list as read."""
        for word in _FILE_NAME.findall(text):
            name, mark, node = word.partition("::")
            parts = name.split("/")
            ends = (joined(start, "/".join(parts[at:]) or ".") for at in range(len(parts)) for start in (".", folder))
            if path := next((it for it in ends if it in self.tree.files), None):
                if path in self.layout.test_files:
                    self.reach.add(path + mark + node)
                    self._tests_named += 1
                else:
                    self._mentioned[path] = None
