"""Follow the statements of one file in their order, and skip those that this version doesn't run."""

import ast
from collections.abc import Sequence

from cardlane.checks.python.modules import FunctionNode, FunctionOrClassNode, may_span_any
from cardlane.upgrade.analysis.model.bindings import bindings_of, names_bound_by, names_bound_in, targets_of
from cardlane.upgrade.analysis.model.branches import CERTAIN, Branch, Runs, decide_outcome, split_into_branches
from cardlane.upgrade.analysis.model.guards import depends_on_version
from cardlane.upgrade.analysis.model.scopes import ImportNode, Scope, last_word, path_of, positional_parameters
from cardlane.upgrade.analysis.model.trees import Place
from cardlane.upgrade.analysis.model.values import Value, as_guarded, merge
from cardlane.upgrade.analysis.model.world import World
from cardlane.upgrade.analysis.uses.expressions import ExpressionWalker, surroundings_for
from cardlane.upgrade.analysis.uses.model import Subclass, Surroundings, Uses
from cardlane.upgrade.analysis.uses.narrowing import narrow
from cardlane.upgrade.analysis.uses.recorder import Recorder

_Assignment = ast.Assign | ast.AnnAssign | ast.AugAssign
_Branching = ast.If | ast.Try
_Compound = ast.For | ast.AsyncFor | ast.While | ast.With | ast.AsyncWith | ast.Match

_LEAVES_THE_BLOCK = (ast.Return, ast.Raise, ast.Continue, ast.Break)
_CALLS_THAT_LEAVE = ("pytest.skip", "self.skipTest", "sys.exit")
# For each decorator that skips a test, the outcome of its condition for which the test runs.
_RUNS_IF = {"skipif": False, "skipIf": False, "skipUnless": True}


class Walker:
    """Keeps `Scope.current` up to date for each statement, and has the statement's uses recorded."""

    def __init__(self, world: World, uses: Uses, lines: list[int] | None) -> None:
        """If there are `lines`, sorted, the body of a function is walked only if it has one of them."""
        self._lines = lines
        self._world = world
        self._uses = uses
        self._recorder = Recorder(world, uses)
        self._expressions = ExpressionWalker(world, self._recorder)

    def walk_module(self, scope: Scope) -> None:
        marks = [binding.source for binding in bindings_of(self._world, scope).get("pytestmark", [])]
        around = Surroundings(scope, (scope.module.path,))
        self._walk_scope(around, [mark for mark in marks if isinstance(mark, ast.expr)])

    def _walk_scope(self, around: Surroundings, marks: Sequence[ast.expr]) -> None:
        scope = around.scope
        runs = self._decide_skip(scope.parent or scope, marks)
        if runs is Runs.NEVER:
            return
        bindings_of(self._world, scope)
        # These were worked out with no regard to the order of the statements.
        scope.values_of_nodes = {}
        self._walk_block(scope.node.body, surroundings_for(around, runs))
        scope.current = {}
        scope.values_of_nodes = {}

    def _decide_skip(self, scope: Scope, marks: Sequence[ast.expr]) -> Runs:
        """Tell whether a test runs, going by its marks."""
        for mark in marks:
            if isinstance(mark, ast.List | ast.Tuple):
                return self._decide_skip(scope, mark.elts)
            if isinstance(mark, ast.Call) and mark.args and last_word(mark) in _RUNS_IF:
                runs = decide_outcome(self._world, scope, mark.args[0], is_true=_RUNS_IF[last_word(mark)])
                if runs in (Runs.NEVER, Runs.UNDECIDED):
                    return runs
        return Runs.ALWAYS

    def _walk_block(self, block: Sequence[ast.stmt], around: Surroundings) -> Surroundings | None:
        """Walk a block. Return what holds after it, or None if its end is never reached."""
        for position, statement in enumerate(block):
            after = self._walk_statement(statement, around)
            if after is None:
                self._recorder.note_skipped(block[position + 1 :], around)
                return None
            around = after
        return around

    def _walk_statement(self, statement: ast.stmt, around: Surroundings) -> Surroundings | None:
        if isinstance(statement, _Assignment):
            self._walk_assignment(statement, around)
        elif isinstance(statement, _Branching):
            return self._walk_branches(statement, around)
        elif isinstance(statement, FunctionOrClassNode):
            self._walk_definition(statement, around)
        elif isinstance(statement, ImportNode):
            self._recorder.note_import(statement, around)
        elif isinstance(statement, _Compound):
            self._walk_compound(statement, around)
            return around
        else:
            self._expressions.walk_children(statement, around)
            return self._after_simple_statement(statement, around)
        self._bind(statement, around)
        return around

    def _after_simple_statement(self, statement: ast.stmt, around: Surroundings) -> Surroundings | None:
        if isinstance(statement, _LEAVES_THE_BLOCK):
            return None
        if isinstance(statement, ast.Assert):
            runs = decide_outcome(self._world, around.scope, statement.test, is_true=True)
            if runs is Runs.NEVER:
                return None
            around.scope.current.update(narrow(self._world, around.scope, statement.test, is_true=True))
        call = getattr(statement, "value", None)
        if isinstance(call, ast.Call) and path_of(call.func) in _CALLS_THAT_LEAVE:
            return None
        return around

    def _walk_branches(self, statement: _Branching, around: Surroundings) -> Surroundings | None:
        scope = around.scope
        if isinstance(statement, ast.If):
            self._expressions.walk(statement.test, around)
        branches = split_into_branches(self._world, scope, statement)
        if any(branch.runs is Runs.NEVER for branch in branches):
            self._uses.guards.add(Place(scope.module.path, statement.lineno))
        if isinstance(statement, ast.Try):
            return self._walk_try(branches, around)

        before = scope.current
        outcomes = []
        is_undecided = False
        for branch, is_true in zip(branches, (True, False), strict=True):
            scope.current = before
            if branch.runs is Runs.NEVER:
                self._skip(branch.block, around)
                continue
            scope.current = {**before, **narrow(self._world, scope, statement.test, is_true=is_true)}
            after = self._walk_block(branch.block, surroundings_for(around, branch.runs))
            if after:
                outcomes.append(scope.current)
            # If such a branch leaves the function, we can't tell whether the code below the `if` runs.
            is_undecided |= after is None and branch.runs is Runs.UNDECIDED
        scope.current = _join(outcomes or [before])
        if not outcomes:
            return None
        if is_undecided:
            return around._replace(is_undecided=True)
        return around

    def _walk_try(self, branches: Sequence[Branch], around: Surroundings) -> Surroundings | None:
        # How the blocks run that leave the function or the loop.
        leaving = set()
        for branch in branches:
            if branch.runs is Runs.NEVER:
                self._skip(branch.block, around)
                continue
            inside = surroundings_for(around, branch.runs)
            if self._walk_block(branch.block, inside._replace(caught=around.caught | branch.caught)) is None:
                leaving.add(branch.runs)
            if branch.runs not in CERTAIN:
                _forget(around.scope, branch.block)
        if leaving & CERTAIN:
            return None
        if leaving and any(branch.runs is Runs.UNDECIDED for branch in branches):
            return around._replace(is_undecided=True)
        return around

    def _skip(self, block: Sequence[ast.stmt], around: Surroundings) -> None:
        self._recorder.note_skipped(block, around)
        current = around.scope.current
        for name in names_bound_in(around.scope, block) & current.keys():
            current[name] = as_guarded(current[name])

    def _walk_compound(self, statement: _Compound, around: Surroundings) -> None:
        scope = around.scope
        if isinstance(statement, ast.With | ast.AsyncWith):
            caught = around.caught
            for item in statement.items:
                self._expressions.walk(item.context_expr, around)
                caught |= _errors_expected_by(item.context_expr)
            self._bind(statement, around)
            self._walk_block(statement.body, around._replace(caught=caught))
            return

        if isinstance(statement, ast.Match):
            self._expressions.walk(statement.subject, around)
            blocks = [case.body for case in statement.cases]
            if depends_on_version([self._world.evaluator.evaluate(statement.subject, scope)]):
                around = around._replace(is_undecided=True)
        elif isinstance(statement, ast.While):
            _forget(scope, [statement])
            self._expressions.walk(statement.test, around)
            blocks = [statement.body, statement.orelse]
        else:
            self._expressions.walk(statement.iter, around)
            blocks = [statement.body, statement.orelse]
        _forget(scope, [statement])
        before = scope.current
        for block in filter(None, blocks):
            scope.current = dict(before)
            if isinstance(statement, ast.Match):
                # A pattern may narrow the subject to any class.
                subject = path_of(statement.subject) or ""
                scope.narrowed_attributes.add(subject)
                scope.current[subject] = None
            self._bind(statement, around)
            self._walk_block(block, around)
        scope.current = before

    def _walk_definition(self, node: FunctionOrClassNode, around: Surroundings) -> None:
        evaluated_now = list(node.decorator_list)
        if isinstance(node, FunctionNode):
            evaluated_now += filter(None, (*node.args.defaults, *node.args.kw_defaults))
        else:
            evaluated_now += node.bases
        for expression in evaluated_now:
            self._expressions.walk(expression, around)

        if isinstance(node, FunctionNode):
            self._walk_annotations(node, around)

        scope = self._world.scope_of(node, around.scope)
        inside = around._replace(scope=scope, holders=(*around.holders, node.name), is_guarded=False)
        if scope.cls is None:
            inside = inside._replace(caught=frozenset())
        elif scope.cls.first_upstream:
            self._uses.subclasses.append(Subclass(inside, node, scope.cls))
        if scope.cls or self._lines is None or around.scope.is_function or self._has_line_inside(node, self._lines):
            self._walk_scope(inside, node.decorator_list)

    def _walk_annotations(self, function: FunctionNode, around: Surroundings) -> None:
        """Python works out a function's annotations with its `def`, unless the file turns that off."""
        if around.scope.module.imports.get("annotations") == "__future__.annotations":
            return
        parameters = (*positional_parameters(function), *function.args.kwonlyargs)
        for annotation in (function.returns, *(parameter.annotation for parameter in parameters)):
            if annotation and not isinstance(annotation, ast.Name):
                self._expressions.walk(annotation, around)

    def _has_line_inside(self, function: FunctionOrClassNode, lines: list[int]) -> bool:
        """Tell whether a line is in a function's body. For a line in the header, the header is enough."""
        return any(may_span_any(statement, lines) for statement in function.body)

    def _walk_assignment(self, statement: _Assignment, around: Surroundings) -> None:
        if statement.value is None:
            return
        if isinstance(statement, ast.Assign) and all(isinstance(target, ast.Name) for target in statement.targets):
            self._expressions.walk(statement.value, around)
            return
        targets = list(targets_of(around.scope, statement))
        unpacked = None
        if isinstance(statement, ast.Assign) and isinstance(statement.targets[0], ast.Tuple | ast.List):
            unpacked = statement.targets[0].elts
        names = [target.attr for target, _ in targets if isinstance(target, ast.Attribute)]
        is_handed_over = last_word(statement.value) in names
        self._expressions.walk(statement.value, around, unpacked_to=unpacked, is_handed_over=is_handed_over)

        for target, binding in targets:
            if isinstance(target, ast.Name):
                continue
            self._expressions.walk_children(target, around)
            if isinstance(target, ast.Subscript):
                self._recorder.note_item_assignment(target, around)
            elif isinstance(target, ast.Attribute):
                if isinstance(statement, ast.AugAssign):
                    self._recorder.note_attribute(target, around)
                else:
                    self._recorder.note_assignment(target, binding, around)
                around.scope.current.pop(path_of(target) or "", None)

    def _bind(self, statement: ast.stmt, around: Surroundings) -> None:
        """Note the values that a statement gives to plain names."""
        scope = around.scope
        if isinstance(statement, ImportNode) and not scope.is_function:
            # Their values are found when they are used, so that an unused import needs no parse.
            _forget(scope, [statement])
            return
        values = {name: self._world.names.evaluate_binding(it) for name, it in names_bound_by(scope, statement)}
        for name, value in values.items():
            _forget_name(scope, name)
            if around.is_guarded or around.is_undecided:
                value = as_guarded(value)
            if value is not None:
                scope.current[name] = value


def _errors_expected_by(context: ast.expr) -> frozenset[str]:
    if isinstance(context, ast.Call) and last_word(context) in ("suppress", "raises", "assertRaises"):
        return frozenset(map(last_word, context.args))
    return frozenset()


def _forget(scope: Scope, block: Sequence[ast.stmt]) -> None:
    """Forget the names that a block binds. They then have the one value that holds for their whole scope."""
    for name in names_bound_in(scope, block):
        _forget_name(scope, name)


def _forget_name(scope: Scope, name: str) -> None:
    scope.current.pop(name, None)
    for path in scope.narrowed_attributes:
        if path.startswith(f"{name}."):
            scope.current.pop(path, None)


def _join(outcomes: Sequence[dict[str, Value]]) -> dict[str, Value]:
    """Return what holds after any of some branches."""
    if len(outcomes) == 1:
        return outcomes[0]
    first, second = outcomes
    joined = {}
    for name, value in first.items():
        if name in second:
            if second[name] is not value:
                value = merge([value, second[name]])
            joined[name] = value
    return joined
