"""Read the words of a lane's `command`: whether they call pytest, and which script they run."""

import os
import posixpath
import re
from collections.abc import Sequence
from pathlib import Path

from cardlane.config import Lane
from cardlane.node_id import NodeId

PYTEST_PROGRAMS = ("pytest", "py.test")
SHELLS = ("bash", "sh", "zsh", "dash")
# Each of these runs the Python file among its arguments as the main program.
PYTHON_PROGRAM = re.compile(r"\{python\}|python[0-9.]*|torchrun|deepspeed|accelerate|msrun|coverage")
LAUNCHER_MODULES = ("torch.distributed.run", "torch.distributed.launch", "coverage", "accelerate.commands.launch")


def list_command_words(lane: Lane) -> list[str]:
    """List the words that a job of a command lane runs, with their placeholders."""
    return [*lane.command, *lane.args]


def find_pytest_word(words: Sequence[str]) -> int | None:
    """Return the position of the word that calls pytest. A word after a script is that script's own argument."""
    for position, word in enumerate(words):
        if posixpath.basename(word) in PYTEST_PROGRAMS:
            return position
        if _may_be_script(word):
            return None
    return None


def runs_pytest(lane: Lane) -> bool:
    """Tell whether the lane's jobs call pytest themselves: it has no command, or its command names pytest."""
    return not lane.command or find_pytest_word(list_command_words(lane)) is not None


def list_pytest_words(lane: Lane) -> list[str]:
    """List the words of a lane that are pytest's own."""
    words = list_command_words(lane)
    if not lane.command:
        return words
    position = find_pytest_word(words)
    if position is None:
        return []
    return words[position + 1 :]


def find_python_script(words: Sequence[str]) -> str | None:
    """Return the word that Python is to run as its main program. It may be `{file}`."""
    is_python = False
    previous = ""
    for position, word in enumerate(words):
        name = posixpath.basename(word)
        runs_a_module = previous in ("-m", "--module") and word not in LAUNCHER_MODULES
        if name in PYTEST_PROGRAMS or (is_python and (runs_a_module or word == "-c")):
            return None
        if _may_be_script(word):
            if is_python or position == 0:
                return word
            return None
        is_python = is_python or PYTHON_PROGRAM.fullmatch(name) is not None
        previous = word
    return None


def find_script(words: Sequence[str]) -> str | None:
    """Return the word for the script that the command runs, be it in Python or in a shell's language."""
    if posixpath.basename(words[0]) not in SHELLS:
        return find_python_script(words)
    for word in words[1:]:
        if re.fullmatch(r"-[a-z]*c[a-z]*", word):
            return None
        if _may_be_script(word):
            return word
    return None


def find_rank_count(words: Sequence[str]) -> int | None:
    """Return the number of ranks that the words ask of torchrun, if they spell it as a number."""
    for position, word in enumerate(words):
        option, has_value, value = word.partition("=")
        if option in ("--nproc-per-node", "--nproc_per_node"):
            if not has_value:
                value = "".join(words[position + 1 : position + 2])
            if re.fullmatch(r"[0-9]{1,9}", value):
                return int(value)
    return None


def find_target(root: Path, lane: Lane) -> str | None:
    """Return the project's file that a command without `paths` runs. For a call of pytest it may be a folder."""
    words = list_command_words(lane)
    script = find_script(words)
    if script:
        words.insert(0, script)
    paths = []
    for word in words:
        path = posixpath.normpath(posixpath.join(lane.cwd, NodeId.parse(word).path))
        if word and not posixpath.isabs(path) and path.split("/")[0] != "..":
            paths.append(path)
    candidates = [path for path in paths if os.path.isfile(root / path)]
    if runs_pytest(lane):
        candidates += [path for path in paths if os.path.isdir(root / path)]
    return next(iter(candidates), None)


def spell_from_cwd(node: str, lane: Lane) -> str:
    """Spell a file or a node id, which counts from the root, for a program that runs in the lane's `cwd`."""
    parsed = NodeId.parse(node)
    return str(parsed.with_path(os.path.relpath(parsed.path, lane.cwd)))


def spell_for_command(file: str, lane: Lane) -> str:
    """Return the value of `{file}`. No program may take it for an option, and it may be the program itself."""
    relative = os.path.relpath(file, lane.cwd)
    if relative.startswith(("-", "@")) or lane.command[:1] == ("{file}",):
        return f"./{relative}"
    return relative


def _may_be_script(word: str) -> bool:
    if word.startswith("-") or "=" in word or len(word.split()) > 1:
        return False
    return word.endswith((".py", ".sh", "{file}"))
