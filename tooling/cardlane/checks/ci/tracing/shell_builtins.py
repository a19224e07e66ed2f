"""Apply the shell's own commands that change its state, such as `cd`, `export` and `shift`."""

import dataclasses
from collections.abc import Sequence

from cardlane.checks.ci.tracing.state import HOME, State
from cardlane.checks.ci.tracing.wrappers import ASSIGNMENT
from cardlane.checks.values import HOLE

DECLARING_COMMANDS = ("export", "local", "declare", "readonly", "typeset")


def apply_builtin(words: Sequence[str], state: State) -> bool:
    """Change the state as a command does, and return whether the command is one of these."""
    operands = [word for word in words[1:] if word == "-" or not word.startswith("-")]
    if words[0] in DECLARING_COMMANDS:
        _declare(operands, state, exports=words[0] == "export" or "-x" in words)
    elif words[0] in ("cd", "pushd", "popd"):
        _change_folder(words[0], operands, state)
    elif words[0] == "unset":
        for name in operands:
            state.variables.pop(name, None)
    elif words[0] == "shift":
        count = 1
        if operands and operands[0].isdecimal():
            count = int(operands[0][:9])
        del state.arguments[1 : 1 + count]
    elif list(words[:2]) == ["set", "--"]:
        state.arguments[1:] = words[2:]
    elif words[0] in ("mapfile", "readarray", "let"):
        for operand in operands:
            state.variables[operand.partition("=")[0].rstrip("+-")] = [HOLE]
    else:
        return words[0] in ("set", "trap", "wait", "shopt", "ulimit")
    return True


def assign(text: str, state: State) -> None:
    """Apply `name=value` or `name+=value`."""
    assignment = ASSIGNMENT.fullmatch(text)
    if not assignment:
        return
    value = assignment["value"]
    if assignment["append"]:
        value = "".join(state.variables.get(assignment["name"], ())) + value
    state.variables[assignment["name"]] = [value]


def read_next_option(letters: str, name: str, state: State) -> bool:
    """Do what `getopts` does, for options that each have a word of their own. Return whether there was one."""
    position = "".join(state.variables.get("OPTIND", ()))
    if not position.isdecimal():
        position = "1"
    index = int(position[:9])
    words = state.arguments[index:]
    if not words or not words[0].startswith("-") or len(words[0]) < 2:
        return False
    letter = words[0][1]
    index += 1
    if f"{letter}:" in letters:
        state.variables["OPTARG"] = [words[0][2:]]
        if not words[0][2:]:
            state.variables["OPTARG"] = words[1:2]
            index += 1
    state.variables[name] = [letter]
    state.variables["OPTIND"] = [str(index)]
    return True


def _declare(operands: list[str], state: State, *, exports: bool) -> None:
    for operand in operands:
        assign(operand, state)
        if exports:
            state.exported.add(operand.partition("=")[0].removesuffix("+"))


def _change_folder(command: str, operands: list[str], state: State) -> None:
    before = state.folder
    unknown = dataclasses.replace(before, path=HOLE)
    if command == "popd":
        state.folder = unknown
        if state.saved_folders:
            state.folder = state.saved_folders.pop()
    elif operands == ["-"]:
        state.folder = state.previous_folder or unknown
    else:
        state.folder = before.enter(next(iter(operands), HOME))
    if command == "pushd":
        state.saved_folders.append(before)
    state.previous_folder = before
