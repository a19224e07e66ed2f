"""Follow a shell script's variables and folders to the commands that it runs."""

import contextlib
import dataclasses
import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from cardlane.checks.ci import shell_parser
from cardlane.checks.ci.workflows import DEEPEST_CALL, WORKSPACE, WorkflowJob
from cardlane.checks.files import ProjectFiles, folders_above, joined
from cardlane.checks.values import HOLE, LONGEST_VALUE, Location, Text, located, with_location_of

MOST_ALTERNATIVES = 256
MOST_CALLS = 256
KEYWORDS = ("if", "then", "elif", "else", "while", "until", "do", "!", "{", "time")
PREFIXES = (*KEYWORDS, "export", "local", "readonly", "declare", "env")
_IDLE = frozenset(("echo", "printf", "fi", "done", "esac", "exit", "return", "shift", "set"))
# By function, how it has been called.
_Calls = dict[str, set[object]]
_VARIABLE = re.compile(
    r"\$(?:\{(\w+|[@*])(?:\[[@*]\])?(?::?[-=]([^}]{0,200}))?\}|([A-Za-z_]\w*|[\d@*])|\{[^}]{0,200}\})"
)
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)\+?=(.*)", re.DOTALL)


@dataclass
class Shell:
    """A variable holds every value that it was given, since which branch is taken can't be known."""

    job: WorkflowJob
    folder: str
    variables: dict[str, list[str]]
    origins: list[Text] = field(default_factory=list)
    depth: int = 0

    def child(self, folder: str | None = None) -> "Shell":
        return dataclasses.replace(
            self, folder=folder or self.folder, variables=dict(self.variables), depth=self.depth + 1
        )

    def run(self, script: Text, program: shell_parser.Program) -> Iterator[list[Text]]:
        """Each command's words, expanded. An assignment is a command named `=`."""
        calls: _Calls = {}
        start = self.folder
        yield from self._run(script, program, program.main, calls)
        # A trap, or a script that sources this one, may call the others.
        for name, body in program.functions.items():
            if name not in calls:
                self.folder = start
                with self._called([]):
                    yield from self._run(script, program, body, calls)

    def give(self, arguments: Sequence[str]) -> None:
        self.variables = {name: it for name, it in self.variables.items() if not name.isdecimal()}
        self.variables["@"] = [*arguments]
        self.variables.update((str(at), [it]) for at, it in enumerate(arguments, 1))

    def _run(
        self, script: Text, program: shell_parser.Program, commands: list[shell_parser.Command], calls: _Calls
    ) -> Iterator[list[Text]]:
        outer_folders: list[str] = []
        branchings: list[list[str]] = []
        for command in commands:
            # A bracket that closes nothing ends a pattern of a `case`.
            self._branch("else" if command[0].text == ")" and not outer_folders else command[0].text, branchings)
            if command[0].text in _IDLE and not any(word.is_redirected for word in command):
                continue
            words: list[Text] = []
            for word in command:
                place = Location(script.place.path, script.place.line + word.line)
                if word.is_input:
                    yield [located("cat", place), *self._expanded(word, place)]
                elif word.is_redirected:
                    self._redirect(command, self._expanded(word, place))
                elif not words and (assignment := _ASSIGNMENT.fullmatch(word.text)):
                    values = self._expanded(shell_parser.Word(assignment[2], 0, is_quoted=True), place)
                    self._set(assignment[1], values)
                    yield [located("=", place), *values]
                elif words or word.text not in PREFIXES:
                    words += self._expanded(word, place)
            if words[:1] == ["for"] and words[2:3] == ["in"]:
                self._set(words[1], words[3:])
                words[:3] = [with_location_of(words[0], "=")]
            elif words[:1] in (["("], ["pushd"]):
                outer_folders.append(self.folder)
            elif words[:1] in ([")"], ["popd"]) and outer_folders:
                self.folder = outer_folders.pop()
            if words[:1] in (["cd"], ["pushd"]):
                self.folder = joined(self.folder, words[-1]) if words[1:] and words[-1] != "-" else HOLE
            elif words:
                yield words
                if words[0] in program.functions and self._is_new(words, calls.setdefault(words[0], set())):
                    with self._called(words[1:]):
                        yield from self._run(script, program, program.functions[words[0]], calls)

    def _is_new(self, words: list[Text], earlier: set[object]) -> bool:
        """Variables only gain values, so their count tells whether a function would see anything new."""
        count = sum(len(values) for name, values in self.variables.items() if name.isidentifier())
        call = (self.folder, count, *words)
        if call in earlier or len(earlier) >= MOST_CALLS or self.depth >= DEEPEST_CALL:
            return False
        earlier.add(call)
        return True

    @contextlib.contextmanager
    def _called(self, arguments: list[Text]) -> Iterator[None]:
        outer = self.variables.get("@", [])
        self.give(arguments)
        self.depth += 1
        yield
        self.depth -= 1
        self.give(outer)

    def _branch(self, keyword: str, branchings: list[list[str]]) -> None:
        """Each open `if` holds the folder before it, then those that its branches end in."""
        if keyword in ("if", "case"):
            branchings.append([self.folder])
        elif keyword in ("elif", "else") and branchings:
            branchings[-1].append(self.folder)
            self.folder = branchings[-1][0]
        elif keyword in ("fi", "esac") and branchings and set(branchings.pop()) != {self.folder}:
            self.folder = HOLE

    def locate(self, word: str, tree: ProjectFiles) -> tuple[str, bool] | None:
        """The path from the project's root and whether that is sure, or None for one in another repository."""
        path, is_made = joined(self.folder, word), False
        if path == WORKSPACE or path.startswith(f"{WORKSPACE}/"):
            path = joined(".", f".{path.removeprefix(WORKSPACE)}")
            top = next((it for it in (path, *folders_above(path)) if it in self.job.checkouts), None)
            is_ours = self.job.checkouts[top] if top else None if self.job.checkouts else True
            if is_ours is False:
                return None
            is_made = not self.job.made.isdisjoint((path, *folders_above(path)))
            path = posixpath.relpath(f"/{path}", f"/{top or '.'}")
            if tree.exists(path):
                return path, bool(is_ours) and not is_made and HOLE not in path
            if is_ours and not is_made and HOLE not in path and not path.startswith(".."):
                return path, True
        # As in an image or a clone with a copy of the project: the longest end of the path that starts in our tree.
        parts = path.split("/")
        at = next((at for at, part in enumerate(parts) if part in tree.folders or part in tree.files), None)
        if at is None:
            return None
        path = "/".join(parts[at:])
        is_likely = HOLE not in path and tree.is_deep_within(path)
        return path, is_likely and not is_made and path not in self.job.made

    def will_make(self, word: str) -> None:
        if (path := joined(self.folder, word).removeprefix(f"{WORKSPACE}/")) != WORKSPACE:
            self.job.made.add(path)

    def _set(self, name: str, values: list[Text]) -> None:
        self.variables[name] = list(dict.fromkeys([*self.variables.get(name, ()), *values]))[:MOST_ALTERNATIVES]

    def _redirect(self, command: list[shell_parser.Word], files: list[Text]) -> None:
        for file in files:
            self.will_make(file)
        if any("GITHUB_ENV" in word.text for word in command):
            for found in filter(None, (_ASSIGNMENT.fullmatch(word.text) for word in command)):
                self.job.exported[found[1]] = [
                    *self._expanded(shell_parser.Word(found[2], 0, is_quoted=True), files[0].place)
                ]

    def _expanded(self, word: shell_parser.Word, place: Location) -> list[Text]:
        if "$" not in word.text:
            return [located(word.text, place)]
        texts: list[str] = [""]
        at = 0
        for use in _VARIABLE.finditer(word.text):
            values = self._values(use[1] or use[3], use[2])
            literal, at = word.text[at : use.start()], use.end()
            if use[0] == word.text:
                texts = values
            else:
                texts = [
                    text + literal + value for text in texts for value in values[: MOST_ALTERNATIVES // len(texts)]
                ]
                texts = [text if len(text) <= LONGEST_VALUE else HOLE for text in texts]
        found = [text if isinstance(text, Text) else located(text + word.text[at:], place) for text in texts]
        return (
            found
            if word.is_quoted or not at
            else [with_location_of(text, part) for text in found for part in text.split()]
        )

    def _values(self, name: str | None, default: str | None) -> list[str]:
        if name in ("GITHUB_WORKSPACE", "PWD"):
            return [self.folder if name == "PWD" else WORKSPACE]
        known = self.variables.get(name or "") or self.job.exported.get(name or "") or []
        return [*known, *([default] if default and "$" not in default else [])] or [HOLE]
