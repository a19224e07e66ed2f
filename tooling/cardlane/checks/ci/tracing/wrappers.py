"""Take off the programs that only start another one, such as `timeout`, `uv run` and `docker exec`."""

import dataclasses
import re
from collections.abc import Collection

from cardlane.checks.ci.expressions import BLANK
from cardlane.checks.ci.tracing.state import Call
from cardlane.checks.values import HOLE

ASSIGNMENT = re.compile(r"(?P<name>[A-Za-z_]\w*)(?P<append>\+?)=(?P<value>.*)", re.DOTALL)
CONTAINER_PROGRAMS = ("docker", "podman", "nerdctl")

# The words that start each wrapper, and those of its options whose value is the next word.
_WRAPPERS = {
    ("env",): "-u --unset",
    ("sudo",): "-u -g",
    ("time",): "-f -o",
    ("exec",): "",
    ("nohup",): "",
    ("setsid",): "",
    ("nice",): "-n",
    ("stdbuf",): "-i -o -e",
    ("taskset",): "-c",
    ("numactl",): "-C -N -m",
    ("timeout",): "-s -k --signal --kill-after",
    ("uv", "run"): "-p --python --with --extra --group --package --project --with-requirements --env-file",
    ("uvx",): "-p --python --with --from",
    ("poetry", "run"): "",
    ("pdm", "run"): "",
    ("pipenv", "run"): "",
    ("conda", "run"): "-n --name -p --prefix",
    ("mamba", "run"): "-n --name -p --prefix",
    ("micromamba", "run"): "-n --name -p --prefix",
}
_COVERAGE_VALUE_OPTIONS = ("--source", "--rcfile", "--data-file", "--include", "--omit", "--concurrency", "--context")
# All other options of `docker run` and `docker exec` take a value.
_CONTAINER_FLAG = re.compile(r"-[itdPq]+|--(rm|privileged|init|detach|interactive|tty|read-only|quiet)|-.*=.*")
_RUNS_TESTS = re.compile(r"pytest|python[0-9.]*|\w+run|accelerate|deepspeed|coverage|bash|make|.*\.(py|sh)|\w+=.*")
_WRAPPER_NAME = re.compile(r"su|runuser|flock|retry|[\w-]+-(run|exec|submit|lock|retry)|with-[\w-]+")
_STARTS_PYTHON = re.compile(r"pytest|python[0-9.]*|torchrun|bash")
_DURATION = re.compile(r"([0-9]{1,9}(?:\.[0-9]+)?)([smhd]?)")
_SECONDS_BY_UNIT = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}


def unwrap(call: Call) -> Call:
    """Return the call of the program that does the work. Its words may be none."""
    while call.words:
        inner = _unwrap_once(call)
        if inner is None:
            break
        call = inner
    return call


def enter_container(call: Call) -> Call | None:
    """Return the call that `docker run` or `docker exec` makes inside the container, or None for another command."""
    words = [word for word in call.words[1:] if word.strip(BLANK)]
    if call.program not in CONTAINER_PROGRAMS or words[:1] not in (["run"], ["exec"]):
        return None
    workspace = call.folder.workspace
    is_new = words.pop(0) == "run"
    if is_new:
        workspace.container_env = {}
        workspace.container_folder = HOLE
    env = dict(workspace.container_env)
    folder = dataclasses.replace(call.folder, path=workspace.container_folder)
    # An unknown word before an option stands for more options.
    while len(words) > 1 and (words[0].startswith("-") or (HOLE in words[0] and words[1].startswith("-"))):
        word = words.pop(0)
        option, _, value = word.partition("=")
        if word.startswith("-") and not _CONTAINER_FLAG.fullmatch(word):
            value = words.pop(0)
        if option in ("-w", "--workdir"):
            folder = folder.enter(value)
        elif option in ("-e", "--env"):
            name, has_value, text = value.partition("=")
            env[name] = text
            if not has_value:
                env[name] = call.env.get(name, BLANK)
    if is_new:
        workspace.container_env = env
        workspace.container_folder = folder.path
    # The first word that is left names the image or the container.
    return dataclasses.replace(call, words=words[1:], env=env, folder=folder)


def _unwrap_once(call: Call) -> Call | None:
    words = [call.program, *call.words[1:]]
    # An unknown first word is mostly a wrapper that the script chooses, as in `$RUN pytest`.
    if not call.words[0].strip(HOLE + BLANK):
        if words[1:2] == ["-m"]:
            return dataclasses.replace(call, words=["python", *words[1:]])
        if call.words[0] == BLANK or _RUNS_TESTS.fullmatch("".join(words[1:2])):
            return dataclasses.replace(call, words=words[1:])
        return None
    assignment = ASSIGNMENT.fullmatch(call.words[0])
    if assignment:
        return dataclasses.replace(call, words=words[1:], env={**call.env, assignment["name"]: assignment["value"]})
    if words[0].startswith("python") and words[1:3] == ["-m", "coverage"]:
        words = words[2:]
    if words[:2] == ["coverage", "run"]:
        return dataclasses.replace(call, words=["python", *_skip_options(words[2:], _COVERAGE_VALUE_OPTIONS)])

    for start, value_options in _WRAPPERS.items():
        if tuple(words[: len(start)]) != start:
            continue
        rest = _skip_options(words[len(start) :], value_options.split())
        if start == ("timeout",):
            return dataclasses.replace(call, words=rest[1:], timeout=parse_duration("".join(rest[:1])))
        if rest[:1] == ["-m"]:
            rest.insert(0, "python")
        return dataclasses.replace(call, words=rest)
    return _unwrap_by_name(call)


def _unwrap_by_name(call: Call) -> Call | None:
    """Take off a program of the CI host whose name says that it starts another, as `retry` and `flock` do."""
    if not _WRAPPER_NAME.fullmatch(call.words[0]):
        return None
    for position, word in enumerate(call.words[1:], start=1):
        if _STARTS_PYTHON.fullmatch(word):
            return dataclasses.replace(call, words=call.words[position:])
        if " " in word and any(map(_STARTS_PYTHON.fullmatch, word.split())):
            return dataclasses.replace(call, words=["sh", "-c", word])
    return None


def parse_duration(text: str) -> float | None:
    """Return the seconds of a text such as `90` or `30m`."""
    duration = _DURATION.fullmatch(text)
    if not duration:
        return None
    return float(duration[1]) * _SECONDS_BY_UNIT[duration[2]] or None


def _skip_options(words: list[str], value_options: Collection[str]) -> list[str]:
    """Return the words after a wrapper's options. `-m` stays, because it names what Python runs."""
    position = 0
    while position < len(words) and words[position].startswith("-"):
        if words[position] in value_options:
            position += 1
        elif words[position] == "-m":
            break
        position += 1
    return words[position:]
