"""What a command line asks of pytest, nox or cardlane."""

import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from cardlane.checks.values import HOLE, with_location_of
from cardlane.config import Project
from cardlane.lanes.selection import OTHER_VALUE_OPTIONS, PATH_OPTIONS

RUNNERS = ("pytest", "py.test", "unittest", "nox", "cardlane")
LEAVING_OUT = ("--ignore", "--deselect", "--ignore-glob")
# pytest's long options that take no value, so that the next word is a test's path.
_SWITCH = re.compile(r"--(verbose|quiet|exitfirst|forked|lf|ff|showlocals|(no|strict|disable|cov-(branch|append))\b.*)")
_SHORT_WITH_VALUE = re.compile(r"-[a-z]*[kmnpocW]")


@dataclass
class TestRequest:
    targets: list[str] = field(default_factory=list)
    # After an option that may or may not take a value.
    possible_targets: list[str] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)
    # Files that hold more arguments.
    lists: list[str] = field(default_factory=list)
    only_collects: bool = False


def runner_in(words: Sequence[str]) -> tuple[str, Sequence[str]]:
    """Wherever it stands, as behind `timeout`, `docker run` or `python -m`; but not in `pip install pytest`."""
    for at, word in enumerate(words):
        if word in ("install", "uninstall", "show", "add"):
            break
        if words[at + 1 : at + 2] == ["exec"] and "--" in words[at:]:
            return runner_in(words[words.index("--", at) + 1 :])
        # A last word is somebody's argument, unless it is the command itself.
        is_command = at == 0 or words[at - 1] in ("-m", "run", "uvx") or at + 1 < len(words)
        if (name := word.rpartition("/")[2]) in RUNNERS and is_command and words[at - 1] not in ("--with", "--from"):
            return name, words[at + 1 :]
    return "", ()


def pytest_request(words: Sequence[str]) -> TestRequest:
    request = TestRequest()
    for previous, word in zip(["", *words], words, strict=False):
        option, equals, value = word.partition("=")
        if previous in LEAVING_OUT or (equals and option in LEAVING_OUT):
            request.left_out.append(word if previous in LEAVING_OUT else with_location_of(word, value))
        elif word.startswith("@"):
            request.lists.append(word[1:])
        elif word.startswith("-"):
            request.only_collects |= word in ("--collect-only", "--co", "--version", "--help")
        elif previous in PATH_OPTIONS | OTHER_VALUE_OPTIONS or _SHORT_WITH_VALUE.fullmatch(previous) or not word:
            continue
        elif (
            previous.startswith("--") and len(previous) > 2 and "=" not in previous and not _SWITCH.fullmatch(previous)
        ):
            is_test = re.search(r"(^|/)test_[^/]*\.py(::|$)", word)
            (request.targets if is_test else request.possible_targets).append(word)
        else:
            request.targets.append(word)
    return request


def sessions(runner: str, words: Sequence[str]) -> list[str]:
    """As nox names them. An unknown one holds a hole."""
    ours = list(words[: words.index("--")] if "--" in words else words)
    if runner == "cardlane":
        if ours[:1] != ["run"]:
            return [word for word in ours[:1] if word == "unit" or HOLE in word]
        lanes = [word for before, word in itertools.pairwise(ours) if _is_operand(before, word)]
        return [f"e2e-{lane}" for lane in lanes] or ([] if any(it.startswith("--suite") for it in ours) else ["e2e"])
    named, is_naming = [], False
    for word in (part for given in ours for part in re.split(r"(?<=^--session)=|(?<=^--sessions)=", given)):
        if word in ("-k", "--keywords", "-t", "--tags"):
            return [HOLE]
        if word.startswith("-"):
            is_naming = word in ("--session", "--sessions") or re.fullmatch(r"-[rRv]*[se]", word) is not None
        elif is_naming:
            named.append(word)
    return named or ([] if {"-l", "--list", "--version"} & set(ours) else ["unit"])


def lanes_of(project: Project, session: str) -> Iterator[str]:
    for name, lane in project.lanes.items():
        if matches(session, f"e2e-{name}") or (lane.default and matches(session, "e2e")):
            yield name


def matches(session: str, name: str) -> bool:
    start, hole, _ = session.partition(HOLE)
    return name.startswith(start) and name.endswith(session.rpartition(HOLE)[2]) if hole else session == name


def _is_operand(before: str, word: str) -> bool:
    takes_value = before.startswith("--") and "=" not in before and before != "--any-chip"
    return not word.startswith("-") and not takes_value
