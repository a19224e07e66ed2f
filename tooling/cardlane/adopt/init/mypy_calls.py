"""How a project's scripts and workflows call mypy. They are read, and never run."""

import contextlib
import itertools
import posixpath
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from cardlane.adopt.init.inventory import Inventory
from cardlane.checks.ci import shell_parser
from cardlane.checks.documents import mapping, sequence
from cardlane.checks.values import HOLE
from cardlane.quality.typecheck import MYPY_PATH_OPTIONS

SEARCH_PATHS = ("PYTHONPATH", "MYPYPATH")
VERSION_OPTION = "--python-version"
MODULE_OPTIONS = ("-p", "--package", "-m", "--module")
VALUE_OPTIONS = (*MYPY_PATH_OPTIONS, *MODULE_OPTIONS, "--follow-imports", "--platform", "--disable-error-code")

_BEFORE_THE_PROGRAM = re.compile(r"\w+=.*|(\S*/)?python[0-9.]*|\$\W*PYTHON\W*|-m|do|then|if|time|exec|uvx")
_LAUNCHER = re.compile(r"\b(uv|poetry|pdm|pipenv) run( --[\w=-]+)* ")
_FUNCTION = re.compile(r"(?ms)^[ \t]*(?:function[ \t]+)?([\w-]+)[ \t]*\(\)\s*\{(.*?)(?:^[ \t]*\}|; *\}[ \t]*$)")
_ITS_ARGUMENTS = re.compile(r"\$\{?[@*1]\}?")
_HERE = re.compile(r"\$\(pwd\)|\$\{?(PWD|GITHUB_WORKSPACE)\}?|\$\{\{ *github\.workspace *\}\}")
_VERSION = re.compile(r"(?<![\w.])3\.[0-9]{1,2}(?![\w.])")


@dataclass(frozen=True)
class MypyCall:
    file: str
    options: tuple[str, ...]
    targets: tuple[str, ...]
    versions: tuple[str, ...]
    env: Mapping[str, str]


@dataclass(frozen=True)
class _Script:
    file: str
    text: str
    env: Mapping[str, Any]
    matrix: Mapping[str, Any]


def mypy_calls(inventory: Inventory) -> list[MypyCall]:
    """Those of workflows and hooks, with the shell scripts that they call. Without any, those of all shell scripts."""
    files = (file for file in inventory.ci_files if file.endswith((".sh", "Makefile")))
    scripts = {file: _Script(file, text, {}, {}) for file in files if "mypy" in (text := inventory.tree.text(file))}
    calls = [
        call
        for step in _steps(inventory)
        for script in (step, *(scripts[file] for file in scripts if file in step.text))
        for call in _calls(inventory, script, caller=step)
    ]
    return calls or [call for script in scripts.values() for call in _calls(inventory, script, caller=script)]


def _steps(inventory: Inventory) -> Iterator[_Script]:
    """A workflow's steps, and pre-commit's local hooks."""
    for file, job in inventory.ci_tables:
        if isinstance(entry := job.get("entry"), str):
            yield _Script(file, f"{entry} {shlex.join(map(str, sequence(job.get('args'))))}", {}, {})
        for step in map(mapping, sequence(job.get("steps"))):
            if isinstance(step.get("run"), str):
                env = mapping(job.get("env")) | mapping(step.get("env"))
                yield _Script(file, step["run"], env, mapping(mapping(job.get("strategy")).get("matrix")))


def _calls(inventory: Inventory, script: _Script, caller: _Script) -> Iterator[MypyCall]:
    for words in _mypy_commands(script.text):
        options: list[str] = []
        targets: list[str] = []
        versions: list[str] = []
        for previous, word in zip(["", *words], words, strict=False):
            if VERSION_OPTION in (previous, word.partition("=")[0]):
                versions += (_versions_given(caller) if "$" in word else []) or _VERSION.findall(word)
            elif "$" in word:
                # An option is of no use without its value.
                options = options[:-1] if previous in VALUE_OPTIONS else options
            elif previous not in VALUE_OPTIONS and inventory.tree.exists(path := posixpath.normpath(word)):
                targets.append(path)
            else:
                options.append(word)
        env = {name: paths for name in SEARCH_PATHS if (paths := _search_path(name, caller, script))}
        yield MypyCall(script.file, tuple(options), tuple(targets), tuple(dict.fromkeys(versions)), env)


def _mypy_commands(text: str) -> Iterator[Sequence[str]]:
    """The words after `mypy`. Where a shell function hands it its arguments, once for each call of that function.

    A loop's variable stands for all of its values, unless they are versions, which are looked for apart.
    """
    if "mypy" not in text:
        return
    wrappers = {
        name: words[1:]
        for name, body in _FUNCTION.findall(text)
        for words in _commands(body)
        if words[0] == "mypy" and any(map(_ITS_ARGUMENTS.fullmatch, words))
    }
    loops: dict[str, list[str]] = {}
    for program, *written in _commands(text):
        words = [it for word in written for it in loops.get(word.replace("{", "").rstrip("}"), [word])]
        if program == "for" and words and not any(map(_VERSION.fullmatch, words)):
            loops[f"${written[0]}"] = words[2:]
        elif program in wrappers:
            yield [*wrappers[program], *words]
        elif program == "mypy" and words not in wrappers.values() and "--version" not in words:
            yield words


def _commands(text: str) -> Iterator[list[str]]:
    """Each from its program on."""
    script = re.sub(r"\$\{\{.*?\}\}", "$EXPRESSION", _LAUNCHER.sub("", text))
    with contextlib.suppress(RecursionError):
        for command in shell_parser.split_commands(script):
            words = (word.text.replace(HOLE, "$OUTPUT").removeprefix("@") for word in command if not word.is_redirected)
            if rest := list(itertools.dropwhile(_BEFORE_THE_PROGRAM.fullmatch, words)):
                yield rest


def _versions_given(caller: _Script) -> list[str]:
    """What a variable can hold: the versions that the caller spells out, else those of its job's matrix."""
    in_matrix = [str(it) for key, values in caller.matrix.items() if "py" in key.lower() for it in sequence(values)]
    spelled = [word for words in _commands(caller.text) for word in words]
    return list(filter(_VERSION.fullmatch, spelled)) or list(filter(_VERSION.fullmatch, in_matrix))


def _search_path(name: str, *scripts: _Script) -> str:
    """The entries that lie inside the project."""
    values = [str(script.env.get(name, "")) for script in scripts]
    values += [it for script in scripts for it in re.findall(rf"\b{name}=(\S+)", _HERE.sub(".", script.text))]
    entries = (_HERE.sub(".", entry).strip("\"';").removeprefix("./") for it in values for entry in it.split(":"))
    return ":".join(dict.fromkeys(entry for entry in entries if entry and not re.search(r"^[/~]|[$}]", entry)))
