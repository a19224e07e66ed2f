"""Walk the tree of a script through its branches and loops. A subclass says what a simple command does."""

import abc
import contextlib
import enum
import fnmatch
from collections.abc import Callable, Iterator, Sequence
from typing import ClassVar

from cardlane.checks.ci.expressions import BLANK
from cardlane.checks.ci.shell_lexer import SUBSTITUTION_START, Word
from cardlane.checks.ci.tracing import syntax
from cardlane.checks.ci.tracing.expansion import Expander
from cardlane.checks.ci.tracing.outputs import predict_output
from cardlane.checks.ci.tracing.state import State
from cardlane.checks.values import HOLE

MOST_WHILE_ROUNDS = 64


class Result(enum.Enum):
    """How a command ends."""

    SUCCESS = enum.auto()
    FAILURE = enum.auto()
    UNKNOWN = enum.auto()
    # An ordinary program. In a CI job that passes it succeeds, unless a script uses it as a condition.
    LIKELY_SUCCESS = enum.auto()

    @classmethod
    def of(cls, truth: bool | None) -> "Result":
        return {True: cls.SUCCESS, False: cls.FAILURE, None: cls.UNKNOWN}[truth]


class Jump(Exception):
    """`exit`, `return`, `break` or `continue`."""

    KEYWORDS: ClassVar = ("exit", "return", "break", "continue")

    def __init__(self, keyword: str, result: Result) -> None:
        self.keyword = keyword
        self.result = result


class ControlFlow(abc.ABC):
    """Follows the commands that would run. Where a condition isn't known, it follows every branch."""

    def __init__(self, state: State) -> None:
        self.state = state
        self.is_certain = True
        self.is_background = False
        # What the commands of the innermost `$(...)` have printed, or None outside of one.
        self.output: list[str] | None = None

    @abc.abstractmethod
    def run_simple(self, words: list[Word]) -> Result:
        """Follow one simple command."""

    @abc.abstractmethod
    def define(self, function: syntax.Function) -> None:
        """Remember a function."""

    @abc.abstractmethod
    def make_expander(self) -> Expander:
        """Return an expander for the current state."""

    @abc.abstractmethod
    def count_step(self) -> None:
        """Count one step towards the limit on the work."""

    def run(self, node: syntax.Node) -> Result:
        self.count_step()
        match node:
            case syntax.Simple():
                return self.run_simple(node.words)
            case syntax.Block():
                result = Result.SUCCESS
                for child in node.nodes:
                    result = self.run(child)
                return result
            case syntax.Subshell():
                return self.run_apart(node.body, self.state.copy(), is_background=node.is_background)
            case syntax.Pipeline():
                return self._run_pipeline(node)
            case syntax.Chain():
                return self._run_chain(node)
            case syntax.If():
                return self._run_if(node)
            case syntax.For():
                self._run_for(node)
            case syntax.While():
                self._run_while(node)
            case syntax.Case():
                self._run_case(node)
            case syntax.Function():
                self.define(node)
        return Result.LIKELY_SUCCESS

    def run_apart(self, node: syntax.Node, state: State, *, is_background: bool = False) -> Result:
        """Follow commands in another shell, which leaves this one as it is."""
        outer_state = self.state
        was_background = self.is_background
        self.state = state
        self.is_background |= is_background
        try:
            return self.run(node)
        except Jump as jump:
            return jump.result
        finally:
            self.state = outer_state
            self.is_background = was_background

    def capture_output(self, run: Callable[[], object]) -> str:
        """Return what the commands print that `run` follows, or a `HOLE`."""
        outer_output = self.output
        output: list[str] = []
        self.output = output
        try:
            run()
        finally:
            self.output = outer_output
        if not output or HOLE in output:
            return HOLE
        return "\n".join(output)

    def read_input(self, word: Word) -> str:
        """Return the text that a command gets from `< file` or `< <(script)`."""
        text = self.make_expander().expand_text(word.text)
        if word.text.startswith(SUBSTITUTION_START):
            return text
        return predict_output(["cat", text], self.state.folder)

    def expand_all(self, words: Sequence[Word]) -> list[str]:
        expander = self.make_expander()
        return [text for word in words for text in expander.expand_word(word)]

    def _run_pipeline(self, pipeline: syntax.Pipeline) -> Result:
        if len(pipeline.nodes) == 1:
            result = self.run(pipeline.nodes[0])
        else:
            result = Result.LIKELY_SUCCESS
            self._run_stages([node for node in pipeline.nodes if not _is_sort(node)])
        if not pipeline.is_negated:
            return result
        return {Result.SUCCESS: Result.FAILURE, Result.FAILURE: Result.SUCCESS}.get(result, Result.UNKNOWN)

    def _run_stages(self, nodes: list[syntax.Node]) -> None:
        match nodes:
            case [source, syntax.While() as loop] if _find_read_variable(loop):
                self._run_for_lines(loop, self.capture_output(lambda: self.run_apart(source, self.state.copy())))
            case _:
                for node in nodes:
                    self.run_apart(node, self.state.copy())

    def _run_chain(self, chain: syntax.Chain) -> Result:
        result = self.run(chain.first)
        for operator, node in chain.rest:
            if result is Result.UNKNOWN:
                self._run_branches([node, syntax.Block([])])
            elif result is Result.LIKELY_SUCCESS and operator == "&&":
                # As in `git diff --quiet && exit`, the program may be a condition after all.
                with contextlib.suppress(Jump):
                    self.run(node)
            elif (result is Result.FAILURE) == (operator == "||"):
                result = self.run(node)
        return result

    def _run_if(self, node: syntax.If) -> Result:
        condition = self.run(node.condition)
        if condition is Result.SUCCESS:
            return self.run(node.then)
        if condition is Result.FAILURE:
            return self.run(node.otherwise)
        self._run_branches([node.then, node.otherwise])
        return Result.LIKELY_SUCCESS

    def _run_case(self, case: syntax.Case) -> None:
        expander = self.make_expander()
        subject = "".join(expander.expand_text(word.text) for word in case.subject).replace(BLANK, "")
        if HOLE in subject:
            self._run_branches([body for _, body in case.branches])
            return
        for patterns, body in case.branches:
            if any(fnmatch.fnmatchcase(subject, expander.expand_text(pattern.text)) for pattern in patterns):
                self.run(body)
                return

    def _run_for(self, loop: syntax.For) -> None:
        for value in self.expand_all(loop.values):
            self.state.variables[loop.name] = [value]
            if not self._run_round(loop.body):
                break

    def _run_for_lines(self, loop: syntax.While, text: str) -> None:
        """Follow `while read name` over the lines of a text."""
        for line in text.splitlines():
            self.state.variables[_find_read_variable(loop)] = [line.strip()]
            if not self._run_round(loop.body):
                break

    def _run_while(self, loop: syntax.While) -> None:
        if loop.input and _find_read_variable(loop):
            self._run_for_lines(loop, self.read_input(loop.input))
            return
        for _ in range(MOST_WHILE_ROUNDS):
            condition = self.run(loop.condition)
            if condition is Result.FAILURE:
                return
            if condition is not Result.SUCCESS:
                self._run_branches([loop.body, syntax.Block([])])
                return
            if not self._run_round(loop.body):
                return

    def _run_round(self, body: syntax.Block) -> bool:
        """Follow a loop's body once, and return whether the loop goes on."""
        try:
            self.run(body)
        except Jump as jump:
            if jump.keyword not in ("break", "continue"):
                raise
            return jump.keyword == "continue"
        return True

    def _run_branches(self, branches: Sequence[syntax.Node]) -> None:
        """Follow each of the branches of which one runs. Afterwards only what they agree on is known."""
        before = self.state
        ends = []
        with self._uncertain():
            for branch in branches:
                self.state = before.copy()
                with contextlib.suppress(Jump):
                    self.run(branch)
                    ends.append(self.state)
        self.state = next(iter(ends), before)
        for end in ends[1:]:
            self.state.merge(end)

    @contextlib.contextmanager
    def _uncertain(self) -> Iterator[None]:
        was_certain = self.is_certain
        self.is_certain = False
        if self.output is not None:
            self.output.append(HOLE)
        try:
            yield
        finally:
            self.is_certain = was_certain


def _find_read_variable(loop: syntax.While) -> str:
    """Return the name in `while read name`, or an empty text for any other loop."""
    match loop.condition:
        case syntax.Block([syntax.Simple(words) | syntax.Chain(syntax.Simple(words))]):
            texts = [word.text for word in words if not word.text.startswith(("-", "IFS="))]
            if len(texts) == 2 and texts[0] == "read":
                return texts[1]
    return ""


def _is_sort(node: syntax.Node) -> bool:
    """Tell whether a part of a pipeline leaves its input as it is, but for the order."""
    return isinstance(node, syntax.Simple) and [word.text for word in node.words[:1]] == ["sort"]
