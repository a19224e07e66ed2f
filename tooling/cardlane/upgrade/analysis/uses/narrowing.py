"""Find what a condition says about the types of names."""

import ast

from cardlane.upgrade.analysis.model.scopes import Scope, last_word, path_of
from cardlane.upgrade.analysis.model.values import ClassValue, Instance, Tuple, Value
from cardlane.upgrade.analysis.model.world import World


def narrow(world: World, scope: Scope, test: ast.expr, *, is_true: bool) -> dict[str, Value]:
    """Return the new value of each name, such as `x` or `self.x`, for one outcome of a condition."""
    if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
        return narrow(world, scope, test.operand, is_true=not is_true)
    if isinstance(test, ast.BoolOp):
        values: dict[str, Value] = {}
        for operand in test.values:
            values.update(narrow(world, scope, operand, is_true=is_true))
        all_operands_hold = isinstance(test.op, ast.And) == is_true
        if all_operands_hold:
            return values
        return dict.fromkeys(values)
    if not isinstance(test, ast.Call) or last_word(test.func) != "isinstance" or len(test.args) != 2:
        return {}

    subject, kind = test.args
    path = path_of(subject)
    if path is None:
        return {}
    if isinstance(subject, ast.Attribute):
        scope.narrowed_attributes.add(path)
    tested = world.evaluator.evaluate(kind, scope)
    if isinstance(tested, Tuple):
        # What follows must work for each of the classes, so the first one stands for all.
        tested = tested.items[0]
    known = world.evaluator.evaluate(subject, scope)
    is_expected = isinstance(tested, ClassValue) and isinstance(known, Instance) and tested.cls in known.cls.order
    if not is_true:
        # The code deals with an object that isn't what we took it for.
        return {path: None} if is_expected else {}
    if is_expected:
        return {}
    if isinstance(tested, ClassValue):
        return {path: Instance(tested.cls)}
    return {path: None}
