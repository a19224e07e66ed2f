"""Tell scripts from files of pytest tests. Given to the wrong program, either would pass and have tested nothing."""

import ast
from collections.abc import Iterator, Sequence
from pathlib import Path

from cardlane.python_source import parse_python

SCRIPT_MESSAGE = (
    'This file has no test, and pytest doesn\'t run its `if __name__ == "__main__":` block.\n'
    'Add a test function that does what the block does, or give its lane command = ["{python}", "{file}"].\n'
    "If the file isn't meant to run, list it in the lane's `exclude`."
)
IDLE_FILE_MESSAGE = (
    "The command ran this file with Python, but the file only defines pytest tests. So none of them ran.\n"
    "Run the file with `python -m pytest`."
)
# A call with one of these names hands the file's tests to a runner, as `unittest.main()` does.
RUNNER_NAMES = ("main", "run_tests", "run_module_suite")

Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef


def is_script(file: Path) -> bool:
    """Tell whether a Python file has a block that runs only if the file is the main program."""
    return any(map(_is_main_block, _read_statements(file)))


def only_defines_tests(file: Path) -> bool:
    """Tell whether a Python file has tests for pytest, and `python FILE` would run none of them."""
    statements = _read_statements(file)
    definitions = {node.name: node for node in _walk_module_level(statements) if isinstance(node, Definition)}
    tests = {name for name, definition in definitions.items() if _is_test(definition)}
    if not tests:
        return False
    # An import, a constant or a call such as `torch.manual_seed(0)` only sets the tests up.
    for statement in statements:
        if _is_main_block(statement) and _does_something(statement):
            return False
        if _reaches_a_test(statement, definitions, tests):
            return False
    return True


def only_defines_helpers(file: Path) -> bool:
    """Tell whether a Python file has functions or classes, and nothing that would call them."""
    nodes = list(_walk_module_level(_read_statements(file)))
    defines = any(isinstance(node, Definition) for node in nodes)
    return defines and not any(isinstance(node, ast.Call | ast.Assert | ast.Raise) for node in nodes)


def _read_statements(file: Path) -> list[ast.stmt]:
    try:
        return parse_python(file.read_bytes()).body
    except (OSError, SyntaxError):
        return []


def _is_main_block(statement: ast.stmt) -> bool:
    if not isinstance(statement, ast.If):
        return False
    parts = list(ast.walk(statement.test))
    reads_name = any(isinstance(part, ast.Name) and part.id == "__name__" for part in parts)
    names_main = any(isinstance(part, ast.Constant) and part.value == "__main__" for part in parts)
    return reads_name and names_main


def _does_something(block: ast.stmt) -> bool:
    return any(isinstance(node, ast.Call | ast.Assert) for node in ast.walk(block))


def _is_test(definition: Definition) -> bool:
    if isinstance(definition, ast.ClassDef):
        return any(isinstance(member, Definition) and _is_test(member) for member in definition.body)
    return definition.name.startswith("test")


def _walk_module_level(nodes: Sequence[ast.AST]) -> Iterator[ast.AST]:
    """Yield the nodes that run when the file is run. A definition is yielded without what it contains."""
    pending = list(nodes)
    while pending:
        node = pending.pop()
        yield node
        if not isinstance(node, Definition):
            pending += ast.iter_child_nodes(node)


def _reaches_a_test(statement: ast.stmt, definitions: dict[str, Definition], tests: set[str]) -> bool:
    """Tell whether a statement may run a test or a runner, itself or through the file's own functions."""
    pending = list(_walk_module_level([statement]))
    if not any(isinstance(node, ast.Call) for node in pending):
        return False
    followed: set[str] = set()
    while pending:
        node = pending.pop()
        if isinstance(node, ast.Call) and _calls_a_runner(node):
            return True
        if not isinstance(node, ast.Name) or node.id in followed:
            continue
        if node.id in tests or node.id == "globals":
            return True
        followed.add(node.id)
        if node.id in definitions:
            pending += ast.walk(definitions[node.id])
    return False


def _calls_a_runner(call: ast.Call) -> bool:
    if isinstance(call.func, ast.Attribute):
        return call.func.attr in RUNNER_NAMES
    return isinstance(call.func, ast.Name) and call.func.id in RUNNER_NAMES
