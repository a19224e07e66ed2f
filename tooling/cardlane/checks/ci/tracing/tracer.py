"""Follow the steps of one CI job through their functions, scripts, Makefiles and containers."""

import dataclasses
import functools
import posixpath
import re

from cardlane.checks.ci.shell_lexer import ARRAY, PastLimitError, Word
from cardlane.checks.ci.shell_runner import DEEPEST_CALL
from cardlane.checks.ci.tracing import shell_builtins, syntax
from cardlane.checks.ci.tracing.conditions import evaluate_grep, evaluate_test
from cardlane.checks.ci.tracing.control_flow import ControlFlow, Jump, Result
from cardlane.checks.ci.tracing.expansion import Expander
from cardlane.checks.ci.tracing.makefiles import list_recipes
from cardlane.checks.ci.tracing.outputs import predict_output
from cardlane.checks.ci.tracing.state import Call, Folder, State
from cardlane.checks.ci.tracing.wrappers import ASSIGNMENT, enter_container, unwrap
from cardlane.checks.ci.workflows import Step
from cardlane.checks.ci.workspace import WORKSPACE
from cardlane.checks.files import ProjectFiles, join_path
from cardlane.checks.values import HOLE, LONGEST_VALUE, Location
from cardlane.lanes.commands import SHELLS

# The limit on the commands that are followed for one step.
MOST_COMMANDS = 50_000

_INLINE_SCRIPT_OPTION = re.compile(r"-[a-z]*c[a-z]*")
_SHELL_SHEBANG = re.compile(r"#!.*\b(ba|z|da)?sh\b")
# The rows of a matrix mostly have the same scripts.
_parse_tree = functools.lru_cache(maxsize=1024)(syntax.parse_tree)


def trace_step(step: Step, files: ProjectFiles) -> list[Call]:
    """List the programs that a step starts. Raise `PastLimitError` if that is too much work.

    Trace a job's steps in their order, because a step may leave variables for the next.
    """
    folder = Folder(join_path(WORKSPACE, step.folder), step.workspace, files)
    env = {name: "".join(values) for name, values in step.workspace.exported.items()}
    tracer = _Tracer(State.start(folder, env | dict(step.env)), step.script.place)
    tracer.run_script(step.script, step.script.place, tracer.state)
    return tracer.calls


class _Tracer(ControlFlow):
    def __init__(self, state: State, start: Location) -> None:
        super().__init__(state)
        self.calls: list[Call] = []
        # Where the current script starts.
        self._start = start
        # The line of the current command in that script, counted from 0.
        self._line = 0
        self._functions: dict[str, tuple[syntax.Node, Location]] = {}
        self._depth = 0
        self._commands_left = MOST_COMMANDS
        # The seconds that a `timeout` around the current script gives it.
        self._timeout: float | None = None

    def count_step(self) -> None:
        self._commands_left -= 1
        if self._commands_left < 0:
            raise PastLimitError(f"runs more commands than the limit of {MOST_COMMANDS:,}")

    def define(self, function: syntax.Function) -> None:
        self._functions[function.name] = (function.body, self._start)

    def make_expander(self) -> Expander:
        return Expander(self.state, self._capture)

    def run_script(self, script: str, start: Location, state: State | None) -> Result:
        """Follow a script in a shell with this state, or else in the current shell."""
        return self._run_nested(_parse_tree(str(script)), start, state)

    def _run_nested(self, node: syntax.Node, start: Location, state: State | None) -> Result:
        if self._depth >= DEEPEST_CALL:
            return Result.UNKNOWN
        outer_start = self._start
        self._start = start
        self._depth += 1
        try:
            if state is None:
                return self.run(node)
            return self.run_apart(node, state)
        except Jump as jump:
            if jump.keyword != "return":
                raise
            return jump.result
        finally:
            self._start = outer_start
            self._depth -= 1

    def _capture(self, script: str) -> str:
        """Return what the script of a `$(...)` prints."""
        if script.startswith("("):
            # It is arithmetic.
            return HOLE
        start = self._start._replace(line=self._start.line + self._line)
        return self.capture_output(lambda: self.run_script(script, start, self.state.copy()))

    def run_simple(self, words: list[Word]) -> Result:
        written = [word for word in words if not word.is_redirected]
        if not written:
            return Result.SUCCESS
        self._line = written[0].line
        inputs = [word for word in words if word.is_input]
        if written[0].text in ("mapfile", "readarray") and inputs:
            self._assign_array(written[-1].text, self.read_input(inputs[0]).splitlines())
            return Result.SUCCESS
        if written[0].text == ARRAY:
            self._assign_array(written[1].text, self.expand_all(written[2:]))
            return Result.SUCCESS

        assignments = []
        while written and ASSIGNMENT.fullmatch(written[0].text):
            assignments.append(self._expand_assignment(written.pop(0)))
        expanded = self._expand_command(written)
        if not expanded:
            for assignment in assignments:
                shell_builtins.assign(assignment, self.state)
            return Result.SUCCESS

        result = self._run_builtin(expanded)
        if result:
            return result
        outputs = [word.text for word in words if word.is_redirected and not word.is_input]
        call = Call(
            words=[*assignments, *expanded],
            env=self.state.list_env(),
            folder=self.state.folder,
            place=Location(self._start.path, self._start.line + written[0].line),
            timeout=self._timeout,
            is_background=self.is_background,
            is_certain=self.is_certain,
            output_file="".join(outputs[:1]),
            deleted=self.state.folder.workspace.deleted,
        )
        return self._run_call(unwrap(call))

    def _assign_array(self, written: str, items: list[str]) -> None:
        name = written.rstrip("+=")
        if written.endswith("+="):
            items = [*self.state.variables.get(name, ()), *items]
        if len(items) > LONGEST_VALUE:
            items = [HOLE]
        self.state.variables[name] = items

    def _expand_assignment(self, word: Word) -> str:
        name, _, value = word.text.partition("=")
        return f"{name}={self.make_expander().expand_text(value)}"

    def _expand_command(self, written: list[Word]) -> list[str]:
        if written and written[0].text == "[[":
            return [self.make_expander().expand_text(word.text) for word in written]
        words = []
        for word in written:
            if written[0].text in shell_builtins.DECLARING_COMMANDS and ASSIGNMENT.fullmatch(word.text):
                words.append(self._expand_assignment(word))
            else:
                words += self.expand_all([word])
        return words

    def _run_builtin(self, words: list[str]) -> Result | None:
        """Follow a command that steers the script. Return None for any other."""
        match words:
            case ["[" | "[[", *operands, _] | ["test", *operands]:
                return Result.of(evaluate_test(operands, self.state.folder))
            case ["grep", "-q" | "-qF" | "-Fq", *_]:
                return Result.of(evaluate_grep(words[1:], self.state.folder))
            case ["true" | ":" | "false", *_]:
                return Result.of(words[0] != "false")
            case ["getopts", letters, name]:
                return Result.of(shell_builtins.read_next_option(letters, name, self.state))
            case ["read", *names]:
                self.state.variables.update({name: [HOLE] for name in names})
                return Result.UNKNOWN
            case [keyword, *status] if keyword in Jump.KEYWORDS:
                return self._jump(keyword, "".join(status))
        if words == [HOLE]:
            return Result.UNKNOWN
        if shell_builtins.apply_builtin(words, self.state):
            return Result.SUCCESS
        return None

    def _jump(self, keyword: str, status: str) -> Result:
        has_failed = re.fullmatch(r"-?[1-9][0-9]*", status) is not None
        if keyword == "exit" and has_failed and self.is_certain:
            # CI passes, so the host has what the script has just missed, such as a variable.
            return Result.FAILURE
        if has_failed:
            raise Jump(keyword, Result.FAILURE)
        raise Jump(keyword, Result.LIKELY_SUCCESS)

    def _run_call(self, call: Call) -> Result:
        if not call.words:
            return Result.LIKELY_SUCCESS
        if call.words[0] in self._functions:
            return self._run_function(call)
        if call.program == "eval":
            return self.run_script(" ".join(call.words[1:]), call.place, None)
        if call.program in ("source", "."):
            return self._source(call)

        if self.output is not None:
            self.output.append(predict_output(call.words, call.folder))
        self._record_effects(call)
        outer_timeout = self._timeout
        self._timeout = call.timeout
        self._start_program(call)
        self._timeout = outer_timeout
        return Result.LIKELY_SUCCESS

    def _run_function(self, call: Call) -> Result:
        body, start = self._functions[call.words[0]]
        outer_arguments = self.state.arguments
        inherited = self.state.list_env()
        # These stand before the function's name, and hold for this call only.
        own_env = {name: value for name, value in call.env.items() if inherited.get(name) != value}
        if own_env:
            state = self.state.copy()
            state.variables.update({name: [value] for name, value in own_env.items()})
            state.exported.update(own_env)
            state.arguments[1:] = call.words[1:]
            return self._run_nested(body, start, state)
        self.state.arguments = [outer_arguments[0], *call.words[1:]]
        try:
            return self._run_nested(body, start, None)
        finally:
            self.state.arguments = outer_arguments

    def _source(self, call: Call) -> Result:
        file = call.folder.locate_file("".join(call.words[1:2]))
        if file is None:
            self.calls.append(call)
            return Result.LIKELY_SUCCESS
        outer_arguments = self.state.arguments
        self.state.arguments = [call.words[1], *(call.words[2:] or outer_arguments[1:])]
        try:
            return self.run_script(call.folder.files.text(file), Location(file, 1), None)
        finally:
            self.state.arguments = outer_arguments

    def _record_effects(self, call: Call) -> None:
        """Record what a command leaves for later steps: a variable, a deleted file, or another repository."""
        workspace = call.folder.workspace
        if call.program == "echo" and "GITHUB_ENV" in call.output_file:
            name, has_value, value = " ".join(call.words[1:]).partition("=")
            if has_value and name.isidentifier():
                workspace.exported[name] = [value]
                if not call.is_certain:
                    workspace.exported[name] = [HOLE]
        elif call.program == "rm" and call.is_certain:
            paths = [call.folder.locate_exactly(word) for word in call.words[1:]]
            workspace.deleted += tuple(path for path in paths if path)
        elif call.words[:2] == ["git", "clone"]:
            name = call.words[-1]
            if ":" in name:
                name = posixpath.basename(name).removesuffix(".git")
            workspace.record_created(call.folder.enter(name).path)

    def _start_program(self, call: Call) -> None:
        if call.program in SHELLS and self._start_shell(call):
            return
        if "/" in call.words[0] and self._start_script_file(call, call.words):
            return
        if call.program == "make":
            recipes = list_recipes(call)
            if recipes is not None:
                for recipe in recipes:
                    self.run_script(recipe.script, recipe.script.place, State.start(recipe.folder, recipe.env))
                return
        self.calls.append(call)
        inner = enter_container(call)
        if inner:
            self._run_call(unwrap(inner))

    def _start_shell(self, call: Call) -> bool:
        """Follow `bash -c SCRIPT` or `bash FILE`, and return whether the script could be found."""
        words = call.words[1:]
        while words and words[0].startswith(("-", "+")):
            option = words.pop(0)
            if _INLINE_SCRIPT_OPTION.fullmatch(option) and words:
                self.run_script(words[0], call.place, State.start(call.folder, call.env, words[1:] or [HOLE]))
                return True
            if option.endswith("o") and words:
                del words[0]
        return bool(words) and self._start_script_file(call, words, is_surely_shell=True)

    def _start_script_file(self, call: Call, words: list[str], *, is_surely_shell: bool = False) -> bool:
        file = call.folder.locate_file(words[0])
        if file is None:
            return False
        text = call.folder.files.text(file)
        if not is_surely_shell and not file.endswith(".sh") and not _SHELL_SHEBANG.match(text):
            return False
        script_call = dataclasses.replace(call, script=file, calls=[])
        self.calls.append(script_call)
        outer_calls = self.calls
        outer_functions = self._functions
        self.calls = script_call.calls
        self._functions = {}
        try:
            self.run_script(text, Location(file, 1), State.start(call.folder, call.env, words))
        finally:
            self.calls = outer_calls
            self._functions = outer_functions
        return True
