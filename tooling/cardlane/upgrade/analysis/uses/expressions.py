"""Walk the parts of one expression."""

import ast

from cardlane.upgrade.analysis.model.branches import Runs, decide_outcome
from cardlane.upgrade.analysis.model.values import Value, item_of
from cardlane.upgrade.analysis.model.world import World
from cardlane.upgrade.analysis.uses.model import Surroundings
from cardlane.upgrade.analysis.uses.narrowing import narrow
from cardlane.upgrade.analysis.uses.recorder import Recorder

_Comprehension = ast.ListComp | ast.SetComp | ast.GeneratorExp | ast.DictComp
_DISPLAYS = (ast.Tuple, ast.List)
_WITH_OWN_RULES = {ast.IfExp, ast.BoolOp, ast.Lambda, ast.NamedExpr, *_Comprehension.__args__}


def surroundings_for(around: Surroundings, runs: Runs) -> Surroundings:
    """Return what holds inside a branch."""
    if runs is Runs.UNDECIDED:
        return around._replace(is_undecided=True)
    if runs is Runs.BY_VERSION:
        return around._replace(is_guarded=True)
    if runs is Runs.FOR_TYPES:
        return around._replace(is_for_types=True)
    return around


class ExpressionWalker:
    """Has each name, attribute and call in an expression recorded."""

    def __init__(self, world: World, recorder: Recorder) -> None:
        self._world = world
        self._recorder = recorder

    def walk(
        self,
        root: ast.expr,
        around: Surroundings,
        *,
        unpacked_to: list[ast.expr] | None = None,
        is_handed_over: bool = False,
    ) -> None:
        """Walk an expression. In `A.name = B.name`, the attribute on the right is only handed over, and not used."""
        if isinstance(root, ast.Await):
            root = root.value
        if isinstance(root, ast.Call):
            self._recorder.note_call(root, around, unpacked_to)
            self.walk_children(root, around)
        elif isinstance(root, ast.Attribute):
            self._recorder.note_attribute(root, around, is_handed_over=is_handed_over)
            self._walk_all([root.value], around)
        else:
            self._walk_all([root], around)

    def walk_children(self, node: ast.AST, around: Surroundings) -> None:
        self._walk_all(list(ast.iter_child_nodes(node)), around)

    def _walk_all(self, pending: list[ast.AST], around: Surroundings) -> None:
        """Walk with no recursion, because a long sum or a long chain of calls is a deep tree."""
        recorder = self._recorder
        needs = recorder.needs_of(around)
        while pending:
            node = pending.pop()
            if isinstance(node, ast.Name):
                needs.add(node.id)
            elif isinstance(node, ast.Attribute):
                recorder.note_attribute(node, around)
                pending.append(node.value)
            elif isinstance(node, ast.Constant):
                continue
            elif isinstance(node, ast.Call):
                recorder.note_call(node, around, None)
                pending.append(node.func)
                pending += node.args
                pending += [keyword.value for keyword in node.keywords]
            elif type(node) in _WITH_OWN_RULES:
                self._walk_with_own_rules(node, around)
            # The next four are only quicker than the last case.
            elif isinstance(node, ast.Subscript):
                pending += (node.value, node.slice)
            elif isinstance(node, ast.BinOp):
                pending += (node.left, node.right)
            elif isinstance(node, ast.Compare):
                pending += (node.left, *node.comparators)
            elif isinstance(node, _DISPLAYS):
                pending += node.elts
            else:
                pending += ast.iter_child_nodes(node)

    def _walk_with_own_rules(self, node: ast.AST, around: Surroundings) -> None:
        scope = around.scope
        if isinstance(node, ast.NamedExpr):
            self.walk(node.value, around)
            scope.current[node.target.id] = self._world.evaluator.evaluate(node.value, scope)
        elif isinstance(node, ast.IfExp):
            self.walk(node.test, around)
            self._walk_if(node.test, [node.body], around, is_true=True)
            self._walk_if(node.test, [node.orelse], around, is_true=False)
        elif isinstance(node, ast.BoolOp):
            self._walk_operands(node, around)
        elif isinstance(node, ast.Lambda):
            parameters = [parameter.arg for parameter in ast.walk(node.args) if isinstance(parameter, ast.arg)]
            self._walk_with(dict.fromkeys(parameters), [node.body], around)
        elif isinstance(node, _Comprehension):
            self._walk_comprehension(node, around)

    def _walk_if(self, test: ast.expr, nodes: list[ast.AST], around: Surroundings, *, is_true: bool) -> None:
        """Walk code that runs for one outcome of a condition."""
        runs = decide_outcome(self._world, around.scope, test, is_true=is_true)
        if runs is Runs.NEVER:
            self._recorder.note_skipped(nodes, around)
            return
        narrowed = narrow(self._world, around.scope, test, is_true=is_true)
        self._walk_with(narrowed, nodes, surroundings_for(around, runs))

    def _walk_operands(self, node: ast.BoolOp, around: Surroundings) -> None:
        """Walk `and` or `or`. Each operand runs only for one outcome of those before it."""
        scope = around.scope
        goes_on_if = isinstance(node.op, ast.And)
        narrowed: dict[str, Value] = {}
        for operand in node.values:
            self._walk_with(narrowed, [operand], around)
            runs = decide_outcome(self._world, scope, operand, is_true=goes_on_if)
            if runs is Runs.NEVER:
                return
            around = surroundings_for(around, runs)
            narrowed.update(narrow(self._world, scope, operand, is_true=goes_on_if))

    def _walk_comprehension(self, node: _Comprehension, around: Surroundings) -> None:
        scope = around.scope
        before = scope.current
        scope.current = dict(before)
        for generator in node.generators:
            self.walk(generator.iter, around)
            item = item_of(self._world.evaluator.evaluate(generator.iter, scope))
            for target in ast.walk(generator.target):
                if isinstance(target, ast.Name):
                    scope.current[target.id] = None
            if isinstance(generator.target, ast.Name):
                scope.current[generator.target.id] = item
            for test in generator.ifs:
                self.walk(test, around)
                scope.current.update(narrow(self._world, scope, test, is_true=True))
        if isinstance(node, ast.DictComp):
            self._walk_all([node.key, node.value], around)
        else:
            self._walk_all([node.elt], around)
        scope.current = before

    def _walk_with(self, values: dict[str, Value], nodes: list[ast.AST], around: Surroundings) -> None:
        """Walk while some names have other values."""
        if not values:
            self._walk_all(nodes, around)
            return
        scope = around.scope
        before = scope.current
        scope.current = {**before, **values}
        self._walk_all(nodes, around)
        scope.current = before
