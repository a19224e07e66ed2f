"""Sort the simple commands of a shell script by the function that they are in."""

from dataclasses import dataclass

from cardlane.checks.ci.shell_lexer import (
    Command,
    split_commands,
)


@dataclass(frozen=True)
class Program:
    """The commands of a script: those outside any function, and those of each function."""

    main: list[Command]
    functions: dict[str, list[Command]]


def parse_script(script: str) -> Program:
    """Split a script into commands, and take the bodies of its functions out of the main part."""
    commands = split_commands(script)
    program = Program([], {})
    # For each open brace, the list that takes its commands.
    blocks = [program.main]
    position = 0
    while position < len(commands):
        command = commands[position]
        position += 1
        has_brackets = _starts_with(commands, position, "(") and _starts_with(commands, position + 1, ")")
        if has_brackets:
            position += 2

        name = _function_name(command, has_brackets)
        if name is None:
            _add_to_block(command, blocks)
            continue

        if any(word.text == "{" for word in command):
            # As in `function name { first command`.
            opening = command[2:]
        elif _starts_with(commands, position, "{"):
            opening = commands[position]
            position += 1
        else:
            continue
        if opening and opening[0].text == "{":
            body = program.functions.setdefault(name, [])
            blocks.append(body)
            if len(opening) > 1:
                body.append(opening[1:])
    return program


def _starts_with(commands: list[Command], position: int, text: str) -> bool:
    return position < len(commands) and commands[position][0].text == text


def _function_name(command: Command, has_brackets: bool) -> str | None:
    """Return the name of the function that this command defines, if it defines one."""
    if command[0].text == "function" and len(command) > 1:
        return command[1].text
    if has_brackets:
        return command[-1].text
    return None


def _add_to_block(command: Command, blocks: list[list[Command]]) -> None:
    if command[0].text == "}" and len(blocks) > 1:
        blocks.pop()
        return
    blocks[-1].append(command)
    if command[0].text == "{" or (len(command) > 1 and command[1].text == "{"):
        # A group's commands stay in the same list, but its `}` must not end the function.
        blocks.append(blocks[-1])
