"""Write a new noxfile, or add cardlane's sessions to the project's own."""

import json
import re
import string
from pathlib import Path

import tomlkit
from tomlkit.exceptions import TOMLKitError

from cardlane.adopt.init.edits import append_paragraph, read_template
from cardlane.errors import UsageError, tell
from cardlane.python_source import parse_python

NOXFILE = "noxfile.py"

_CARDLANE_IMPORT = re.compile(r"^[ \t]*(from|import) cardlane\b", re.MULTILINE)
# The inline metadata of PEP 723, from which nox takes the packages that a noxfile needs.
_SCRIPT_BLOCK = re.compile(r"^# /// script\n(?P<body>(?:#(?: .*)?\n)*?)# ///$", re.MULTILINE)
# A shebang and a coding line work only as the first lines of a file.
_FIRST_LINES = re.compile(r"(#!.*\n)?(#.*coding[:=].*\n)?")


def has_sessions(text: str) -> bool:
    """Tell whether a noxfile already uses cardlane."""
    return _CARDLANE_IMPORT.search(text) is not None


def add_sessions(file: Path, text: str, requirement: str) -> str:
    """Return a noxfile that installs cardlane from `requirement`, and registers cardlane's sessions."""
    new_block = string.Template(read_template("script_block.txt")).substitute(requirement=json.dumps(requirement))
    if not text.strip():
        return f"{new_block}\n{read_template('noxfile.txt')}"
    try:
        parse_python(text.encode())
    except SyntaxError as error:
        raise UsageError(f"{file} is not valid Python: {error}") from None

    # This comes last, because `register` doesn't take the name of an earlier session.
    text = append_paragraph(text, read_template("noxfile_ending.txt"), empty_lines=2)
    own_block = _SCRIPT_BLOCK.search(text)
    if own_block:
        start, end = own_block.span("body")
        return text[:start] + _add_dependency(file, own_block["body"], requirement) + text[end:]

    tell(
        f"nox now loads {NOXFILE} in a separate environment. "
        "If that file imports other packages, add them to the `dependencies` at its top."
    )
    first_lines = _FIRST_LINES.match(text)
    assert first_lines, "The pattern also matches an empty text."
    return f"{first_lines[0]}{new_block}\n{text[first_lines.end() :]}"


def _add_dependency(file: Path, block: str, requirement: str) -> str:
    try:
        document = tomlkit.parse(re.sub(r"^# ?", "", block, flags=re.MULTILINE))
        dependencies = document.setdefault("dependencies", ["nox"])
        if not any(re.match(r"cardlane\s*@", line) for line in dependencies):
            dependencies.append(requirement)
    except (TOMLKitError, AttributeError, TypeError) as error:
        raise UsageError(f"The script block in {file} can't be read: {error}") from None
    return "".join(f"# {line}".rstrip() + "\n" for line in document.as_string().splitlines())
