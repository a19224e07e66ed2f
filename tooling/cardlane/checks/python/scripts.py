"""Tell scripts and their functions from pytest's tests. Both may have names that start with `test`."""

import ast

from cardlane.checks.python.collection import Test
from cardlane.checks.python.modules import Module

# A main block that calls one of these hands the file's tests to a runner.
_RUNNER_PREFIXES = ("pytest.", "unittest.")


def is_script(module: Module) -> bool:
    """Tell whether a module has a main block that does the work itself, without pytest or unittest."""
    if "__main__" not in module.text:
        return False
    names = []
    for statement in module.syntax.body:
        if isinstance(statement, ast.If) and "__main__" in ast.unparse(statement.test):
            names += [module.dotted_name(node) for node in ast.walk(statement) if isinstance(node, ast.Call)]
    return bool(names) and not any(name.startswith(_RUNNER_PREFIXES) for name in names)


def find_workers(module: Module, tests: list[Test]) -> set[str]:
    """Return the functions that are named like tests, but that the module itself calls or spawns with arguments."""
    candidates = set()
    for test in tests:
        is_parametrized = any("parametrize" in module.dotted_name(mark) for mark in test.function.decorator_list)
        if test.function.args.args and not test.classes and not is_parametrized:
            candidates.add(test.name)
    if not candidates:
        return set()
    return candidates & {node.id for node in ast.walk(module.syntax) if isinstance(node, ast.Name)}
