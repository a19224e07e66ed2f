"""Recognise a script that was given to pytest. pytest finds no test in it, and would call that no failure."""

import ast
from pathlib import Path

from cardlane.python_source import parse_python

SCRIPT_MESSAGE = (
    'This file has no test, and pytest doesn\'t run its `if __name__ == "__main__":` block.\n'
    "Add a test function that does what the block does. If the file isn't meant to run, list it in the lane's `skip`."
)


def is_script(file: Path) -> bool:
    """Tell whether a Python file has a block that runs only if the file is the main program."""
    try:
        module = parse_python(file.read_bytes())
    except (OSError, SyntaxError):
        return False
    return any(isinstance(statement, ast.If) and _asks_for_main(statement.test) for statement in module.body)


def _asks_for_main(condition: ast.expr) -> bool:
    parts = list(ast.walk(condition))
    reads_name = any(isinstance(part, ast.Name) and part.id == "__name__" for part in parts)
    names_main = any(isinstance(part, ast.Constant) and part.value == "__main__" for part in parts)
    return reads_name and names_main
