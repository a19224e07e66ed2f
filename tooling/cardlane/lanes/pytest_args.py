"""Read pytest's command line: which words are options, which are their values, and which may name tests."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

# These are the options of pytest and its common plugins whose value could be mistaken for the path of a test.
PATH_OPTIONS = frozenset(
    ["-c", "--config-file", "--basetemp", "--confcutdir", "--rootdir", "--junitxml", "--junit-xml", "--log-file"]
)
TEXT_OPTIONS = frozenset(
    ["-k", "-m", "-p", "-o", "-W", "-r", "--override-ini", "--cov", "--cov-config", "--ignore-glob"]
)
EXCLUDING_OPTIONS = frozenset(["--ignore", "--deselect"])
VALUE_OPTIONS = PATH_OPTIONS | TEXT_OPTIONS | EXCLUDING_OPTIONS

# Short flags may share one word, as in `-xvk`. The last of them takes the next word as its value.
_FLAGS_THEN_FILTER = re.compile(r"-[xvsql]+[km]")
_FILTER = re.compile(r"-[xvsql]*[km]|--ignore|--deselect|--lf$|--last-failed$")


@dataclass(frozen=True)
class Argument:
    """An option with its value, a flag, or a word that is no option."""

    # As they were typed: one word, or two for an option and its separate value.
    words: tuple[str, ...]
    # None for a word that is no option.
    option: str | None
    # None for a flag. For a word that is no option, it is that word.
    value: str | None
    # True for a word after a long option that isn't known, such as one that a conftest adds.
    may_belong_to_option: bool = False

    @property
    def filters_tests(self) -> bool:
        """Whether it makes pytest leave out some of the tests that it was given."""
        return self.option is not None and _FILTER.match(self.option) is not None


def read_pytest_args(words: Sequence[str], more_value_options: Collection[str] = ()) -> Iterator[Argument]:
    """Group the words into arguments. A word that stands alone is yielded as the same object."""
    position = 0
    follows_long_flag = False
    while position < len(words):
        word = words[position]
        takes_value = word in VALUE_OPTIONS or word in more_value_options or _FLAGS_THEN_FILTER.fullmatch(word)
        if not word.startswith("-"):
            argument = Argument((word,), None, word, may_belong_to_option=follows_long_flag)
        elif takes_value and position + 1 < len(words):
            value = words[position + 1]
            argument = Argument((word, value), word, value)
        elif "=" in word:
            option, _, value = word.partition("=")
            argument = Argument((word,), option, value)
        else:
            argument = Argument((word,), word, None)
        yield argument
        position += len(argument.words)
        follows_long_flag = word.startswith("--") and argument.value is None
