"""Read pytest's command line: which words are options, which are their values, and which may name tests."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

CONFIG_OPTIONS = frozenset(["-c", "--config-file"])
OVERRIDE_OPTIONS = frozenset(["-o", "--override-ini"])
LAST_FAILED_OPTIONS = frozenset(["--lf", "--last-failed"])
# These are the options of pytest and its common plugins whose value could be mistaken for the path of a test.
PATH_OPTIONS = CONFIG_OPTIONS | frozenset(
    ["--basetemp", "--confcutdir", "--rootdir", "--junitxml", "--junit-xml", "--log-file", "--ignore-glob"]
)
TEXT_OPTIONS = OVERRIDE_OPTIONS | frozenset(["-k", "-m", "-p", "-W", "-r", "--cov", "--cov-config", "--doctest-glob"])
EXCLUDING_OPTIONS = frozenset(["--ignore", "--deselect"])
VALUE_OPTIONS = PATH_OPTIONS | TEXT_OPTIONS | EXCLUDING_OPTIONS
# These may also stand without a value, as in `--cov -k slow`.
_OPTIONAL_VALUE_OPTIONS = frozenset(["--cov"])

# Short flags may share one word, as in `-xvk`. The last of them takes the next word as its value.
_FLAGS_THEN_FILTER = re.compile(r"-[xvsql]+[km]")
# The value follows at once, as in `-cci.ini`.
_ATTACHED_VALUE = re.compile(r"(-[co])([^=].*)", re.DOTALL)
# A conftest may add long options, and short ones in upper case.
_MAY_BE_ADDED = re.compile(r"--.+|-[A-Z]")
_FILTER = re.compile(r"-[xvsql]*[km]|--(ignore|ignore-glob|deselect|lf|last-failed)$")


@dataclass(frozen=True)
class Argument:
    """An option with its value, a flag, or a word that is no option."""

    # As they were typed: one word, or two for an option and its separate value.
    words: tuple[str, ...]
    # None for a word that is no option.
    option: str | None
    # None for a flag. For a word that is no option, it is that word.
    value: str | None
    # True for a word after an option that isn't known, such as one that a conftest adds.
    may_belong_to_option: bool = False

    @property
    def filters_tests(self) -> bool:
        """Whether it makes pytest leave out some of the tests that it was given."""
        return self.option is not None and _FILTER.match(self.option) is not None


def read_pytest_args(words: Sequence[str], more_value_options: Collection[str] = ()) -> Iterator[Argument]:
    """Group the words into arguments. A word that stands alone is yielded as the same object."""
    position = 0
    follows_unknown_flag = False
    while position < len(words):
        word = words[position]
        is_last = position + 1 == len(words)
        if not word.startswith("-"):
            argument = Argument((word,), None, word, may_belong_to_option=follows_unknown_flag)
        elif not is_last and _takes_as_value(word, words[position + 1], more_value_options):
            value = words[position + 1]
            argument = Argument((word, value), word, value)
        elif attached := _ATTACHED_VALUE.fullmatch(word):
            argument = Argument((word,), attached[1], attached[2])
        elif "=" in word:
            option, _, value = word.partition("=")
            argument = Argument((word,), option, value)
        else:
            argument = Argument((word,), word, None)
        yield argument
        position += len(argument.words)
        follows_unknown_flag = argument.value is None and _MAY_BE_ADDED.fullmatch(word) is not None


def _takes_as_value(option: str, next_word: str, more_value_options: Collection[str]) -> bool:
    if option in _OPTIONAL_VALUE_OPTIONS:
        return not next_word.startswith("-")
    if option in VALUE_OPTIONS or option in more_value_options:
        return True
    return _FLAGS_THEN_FILTER.fullmatch(option) is not None
