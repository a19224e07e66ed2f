"""The noxfile: a new one, or cardlane's sessions added to the project's own."""

import json
import re
import string
from pathlib import Path

import tomlkit
from tomlkit.exceptions import TOMLKitError

from cardlane.adopt.init.edits import template, with_paragraph
from cardlane.errors import UsageError, tell
from cardlane.python_source import parse_python

NOXFILE = "noxfile.py"

_SCRIPT_BLOCK = re.compile(r"(?m)^# /// script\n((?:#(?: .*)?\n)*?)# ///$")
# These two count only on a file's first lines.
_FIRST_LINES = re.compile(r"(#!.*\n)?(#.*coding[:=].*\n)?")


def has_sessions(text: str) -> bool:
    return re.search(r"(?m)^[ \t]*(from|import) cardlane\b", text) is not None


def with_sessions(file: Path, text: str, requirement: str) -> str:
    block = string.Template(template("script_block.txt")).substitute(requirement=json.dumps(requirement))
    if not text.strip():
        return f"{block}\n{template('noxfile.txt')}"
    try:
        parse_python(text.encode())
    except SyntaxError as error:
        raise UsageError(f"{file} is not valid Python: {error}") from None
    # Last, because `register` leaves the names of earlier sessions to them.
    text = with_paragraph(text, template("noxfile_ending.txt"), gap=2)
    if own := _SCRIPT_BLOCK.search(text):
        return text[: own.start(1)] + _with_dependency(file, own[1], requirement) + text[own.end(1) :]
    tell(f"nox now loads {NOXFILE} in an environment of its own. Add what else it imports to its `dependencies`.")
    head = _FIRST_LINES.match(text)
    at = head.end() if head else 0
    return f"{text[:at]}{block}\n{text[at:]}"


def _with_dependency(file: Path, block: str, requirement: str) -> str:
    try:
        document = tomlkit.parse(re.sub(r"(?m)^# ?", "", block))
        dependencies = document.setdefault("dependencies", ["nox"])
        if not any(re.match(r"cardlane\s*@", line) for line in dependencies):
            dependencies.append(requirement)
    except (TOMLKitError, AttributeError, TypeError) as error:
        raise UsageError(f"The script block in {file} can't be read: {error}") from None
    return "".join(f"# {line}".rstrip() + "\n" for line in document.as_string().splitlines())
