"""Find out what a command line asks of pytest, nox or cardlane."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from cardlane.checks.ci import cardlane_calls
from cardlane.checks.values import HOLE, with_location_of
from cardlane.config import Project
from cardlane.lanes.pytest_args import EXCLUDING_OPTIONS, read_pytest_args

RUNNERS = ("pytest", "py.test", "unittest", "nox", "cardlane")

# After one of these words, the name of a runner is the name of a package.
_PACKAGE_COMMANDS = ("install", "uninstall", "show", "add")
_PACKAGE_OPTIONS = ("--with", "--from")
# After one of these words comes the name of a program.
_PROGRAM_STARTERS = ("-m", "run", "uvx")

_PYTEST_EXCLUDING_OPTIONS = EXCLUDING_OPTIONS | {"--ignore-glob"}
_PYTEST_FLAGS_THAT_RUN_NOTHING = ("--collect-only", "--co", "--version", "--help")
# These long options take no value, so the next word is the path of a test.
_PYTEST_LONG_FLAG = re.compile(
    r"--(verbose|quiet|exitfirst|forked|lf|ff|showlocals|(no|strict|disable|cov-(branch|append))\b.*)"
)
_PYTEST_SHORT_OPTION_WITH_VALUE = re.compile(r"-[a-z]*[kmnpocW]")
_TEST_FILE = re.compile(r"(^|/)test_[^/]*\.py(::|$)")

_NOX_SESSION_OPTION = re.compile(r"--sessions?|-[rRv]*[se]")
_NOX_FILTER_OPTIONS = ("-k", "--keywords", "-t", "--tags")
_NOX_FLAGS_THAT_RUN_NOTHING = frozenset(("-l", "--list", "--version"))


@dataclass
class PytestCall:
    """The tests that a call of pytest asks for. Each word keeps its location."""

    targets: list[str] = field(default_factory=list)
    # The words after an option that may or may not take a value.
    possible_targets: list[str] = field(default_factory=list)
    excluded: list[str] = field(default_factory=list)
    # The files that contain more arguments, as in `pytest @list.txt`.
    argument_files: list[str] = field(default_factory=list)
    runs_nothing: bool = False


def find_runner(words: Sequence[str]) -> tuple[str, Sequence[str]]:
    """Return the test runner that a command starts, and its arguments. The name is empty if there is none.

    The runner may stand anywhere, as after `timeout`, `docker run` or `python -m`, but not in `pip install pytest`.
    """
    for index, word in enumerate(words):
        if word in _PACKAGE_COMMANDS:
            break
        is_last = index + 1 == len(words)
        # As in `cardlane exec --cards 2 -- pytest`.
        if not is_last and words[index + 1] == "exec" and "--" in words[index:]:
            return find_runner(words[words.index("--", index) + 1 :])
        name = word.rpartition("/")[2]
        if name not in RUNNERS or words[index - 1] in _PACKAGE_OPTIONS:
            continue
        # A last word is another program's argument, unless it stands where a program's name does.
        if not is_last or index == 0 or words[index - 1] in _PROGRAM_STARTERS:
            return name, words[index + 1 :]
    return "", ()


def read_pytest_call(words: Sequence[str]) -> PytestCall:
    """Sort the arguments of pytest."""
    call = PytestCall()
    short_options = set(filter(_PYTEST_SHORT_OPTION_WITH_VALUE.fullmatch, words))
    previous_word = ""
    for argument in read_pytest_args(words, short_options):
        word = argument.words[-1]
        if argument.option in _PYTEST_EXCLUDING_OPTIONS and argument.value is not None:
            call.excluded.append(with_location_of(word, argument.value))
        elif argument.option in _PYTEST_FLAGS_THAT_RUN_NOTHING:
            call.runs_nothing = True
        elif argument.option is None and word:
            may_be_a_value = argument.may_belong_to_option and not _PYTEST_LONG_FLAG.fullmatch(previous_word)
            _add_operand(call, word, may_be_a_value)
        previous_word = word
    return call


def _add_operand(call: PytestCall, word: str, may_be_a_value: bool) -> None:
    if word.startswith("@"):
        call.argument_files.append(word[1:])
    elif may_be_a_value and not _TEST_FILE.search(word):
        call.possible_targets.append(word)
    else:
        call.targets.append(word)


def find_sessions(runner: str, words: Sequence[str]) -> list[str]:
    """Return the sessions that a call of nox or cardlane runs, as nox names them. An unknown part is a `HOLE`."""
    own_words, later_words = _split_at_dashes(words)
    if runner == "cardlane":
        return _find_cardlane_sessions(own_words)
    # A session gives cardlane the options between the first `--` and the second.
    options, _ = _split_at_dashes(later_words)
    return _apply_run_options(_find_nox_sessions(own_words), options)


def find_planned_sessions(runner: str, words: Sequence[str]) -> list[str]:
    """Return the sessions whose lanes a call of `cardlane plan` prints. Any other call has none."""
    own_words, _ = _split_at_dashes(words)
    if runner == "cardlane" and own_words and own_words[0] == "plan":
        return cardlane_calls.find_chosen_sessions(own_words[1:])
    return []


def _split_at_dashes(words: Sequence[str]) -> tuple[Sequence[str], Sequence[str]]:
    if "--" not in words:
        return words, ()
    position = words.index("--")
    return words[:position], words[position + 1 :]


def _find_cardlane_sessions(words: Sequence[str]) -> list[str]:
    if not words:
        return []
    command = words[0]
    if HOLE in command:
        return [command]
    if command == "unit" and cardlane_calls.find_lane_of_row(words) in (None, HOLE, cardlane_calls.UNIT_ROW):
        return [command]
    if command == "run":
        return cardlane_calls.find_chosen_sessions(words[1:])
    return []


def _apply_run_options(sessions: list[str], options: Sequence[str]) -> list[str]:
    """Return the sessions that nox's sessions amount to, with these options of `cardlane run`."""
    if cardlane_calls.runs_no_file(options):
        return [session for session in sessions if not session.startswith("e2e")]
    if "e2e" in sessions:
        return [*sessions, cardlane_calls.find_default_session(options)]
    return sessions


def _find_nox_sessions(words: Sequence[str]) -> list[str]:
    sessions = []
    follows_session_option = False
    for word in _split_session_options(words):
        if word in _NOX_FILTER_OPTIONS:
            return [HOLE]
        if word.startswith("-"):
            follows_session_option = _NOX_SESSION_OPTION.fullmatch(word) is not None
        elif follows_session_option:
            sessions.append(word)
    if sessions or not _NOX_FLAGS_THAT_RUN_NOTHING.isdisjoint(words):
        return sessions
    return ["unit"]


def _split_session_options(words: Sequence[str]) -> Iterator[str]:
    for word in words:
        if word.startswith(("--session=", "--sessions=")):
            yield from word.split("=", 1)
        else:
            yield word


def find_lanes(project: Project, session: str) -> Iterator[str]:
    """Yield the names of the lanes that a session may run."""
    for name, lane in project.lanes.items():
        if may_be_session(session, f"e2e-{name}") or (lane.default and may_be_session(session, "e2e")):
            yield name


def may_be_session(word: str, session: str) -> bool:
    """Tell whether a word, which may have unknown parts, can be the name of this session."""
    if HOLE not in word:
        return word == session
    parts = word.split(HOLE)
    return session.startswith(parts[0]) and session.endswith(parts[-1])
