"""Write a new noxfile, or add cardlane's sessions to the project's own."""

import json
import re
import string
from pathlib import Path

import tomlkit
from tomlkit.exceptions import TOMLKitError

from cardlane.adopt.init.edits import append_paragraph, read_template
from cardlane.adopt.init.inventory import Inventory
from cardlane.adopt.init.licence_header import read_licence_comment
from cardlane.adopt.init.noxfile_style import NoxfileStyle, read_noxfile_style, satisfy_ruff
from cardlane.errors import UsageError, tell
from cardlane.python_source import parse_python

NOXFILE = "noxfile.py"
PLAIN_STYLE = NoxfileStyle()

_CARDLANE_IMPORT = re.compile(r"^[ \t]*(from|import) cardlane\b", re.MULTILINE)
# The inline metadata of PEP 723, from which nox takes the packages that a noxfile needs.
_SCRIPT_BLOCK = re.compile(r"^# /// script\n(?P<body>(?:#(?: .*)?\n)*?)# ///$", re.MULTILINE)
# A shebang and a coding line work only as the first lines of a file.
_FIRST_LINES = re.compile(r"(#!.*\n)?(#.*coding[:=].*\n)?")
_FIRST_INDENT = re.compile(r"^def .*:\n(?P<indent>[ \t]+)\S", re.MULTILINE)


def has_sessions(text: str) -> bool:
    """Tell whether a noxfile already uses cardlane."""
    return _CARDLANE_IMPORT.search(text) is not None


def make_noxfile(inventory: Inventory, text: str, requirement: str) -> str:
    """Return the project's noxfile with cardlane's sessions, in the project's style. `text` is the old file."""
    project = inventory.project
    new_text = add_sessions(project.root / NOXFILE, text, requirement, read_noxfile_style(inventory))
    return satisfy_ruff(project, NOXFILE, text, new_text)


def add_sessions(file: Path, text: str, requirement: str, style: NoxfileStyle = PLAIN_STYLE) -> str:
    """Return a noxfile that installs cardlane from `requirement`, and registers cardlane's sessions."""
    new_block = _make_script_block(requirement, style)
    if not text.strip():
        return _put_block_between(style.licence_header, new_block, _make_code(style))
    try:
        parse_python(text.encode())
    except SyntaxError as error:
        raise UsageError(f"{file} is not valid Python: {error}") from None

    # This comes last, because `register` doesn't take the name of an earlier session.
    text = append_paragraph(text, _indent_like(text, read_template("noxfile_ending.txt")), empty_lines=2)
    own_block = _SCRIPT_BLOCK.search(text)
    if own_block:
        start, end = own_block.span("body")
        return text[:start] + _add_dependency(file, own_block["body"], requirement) + text[end:]

    tell(
        f"nox now loads {NOXFILE} in a separate environment. "
        "If that file imports other packages, add them to the `dependencies` at its top."
    )
    licence = read_licence_comment(text)
    if licence:
        # A check for the licence may look only at the top of a file.
        return _put_block_between(licence, new_block, text.removeprefix(licence))
    first_lines = _FIRST_LINES.match(text)
    assert first_lines, "The pattern also matches an empty text."
    return first_lines[0] + _put_block_between("", new_block, text[first_lines.end() :])


def _put_block_between(licence: str, block: str, code: str) -> str:
    if licence:
        licence += "\n"
    # By default, yapf removes an empty line before a module's docstring.
    if not code.startswith(("\n", '"', "'")):
        block += "\n"
    return licence + block + code


def _make_script_block(requirement: str, style: NoxfileStyle) -> str:
    template = string.Template(read_template("script_block.txt"))
    block = template.substitute(requirement=json.dumps(requirement))
    if style.line_length is not None and max(map(len, block.splitlines())) > style.line_length:
        # flake8 accepts a long comment if it is one word.
        return template.substitute(requirement=json.dumps(requirement.replace(" @ ", "@")))
    return block


def _make_code(style: NoxfileStyle) -> str:
    """Return the code of a new noxfile."""
    imports = ""
    if style.required_imports:
        imports += "\n".join(style.required_imports) + "\n\n"
    if style.import_heading:
        imports += f"# {style.import_heading}\n"
    imports += "from cardlane.sessions import register" + "\n" * style.lines_after_imports
    code = string.Template(read_template("noxfile.txt")).substitute(imports=imports)
    if style.has_line_before_docstring:
        return f"\n{code}"
    return code


def _indent_like(text: str, code: str) -> str:
    """Indent some code as the first function of a text is indented."""
    function = _FIRST_INDENT.search(text)
    if function is None:
        return code
    return code.replace("\n    ", f"\n{function['indent']}")


def _add_dependency(file: Path, block: str, requirement: str) -> str:
    try:
        document = tomlkit.parse(re.sub(r"^# ?", "", block, flags=re.MULTILINE))
        dependencies = document.setdefault("dependencies", ["nox"])
        if not any(re.match(r"cardlane\s*@", line) for line in dependencies):
            dependencies.append(requirement)
    except (TOMLKitError, AttributeError, TypeError) as error:
        raise UsageError(f"The script block in {file} can't be read: {error}") from None
    return "".join(f"# {line}".rstrip() + "\n" for line in document.as_string().splitlines())
