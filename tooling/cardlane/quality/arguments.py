"""Read the command lines of ruff and mypy: which words are options, which are their values, and which are paths."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

END_OF_OPTIONS = "--"


@dataclass(frozen=True)
class Syntax:
    """A tool's options that take a value. All others are read as flags."""

    # The value is a file or a folder.
    path_options: Collection[str]
    # The value is anything else, such as a rule, a module or a regular expression.
    text_options: Collection[str]
    # These take two paths.
    pair_options: Collection[str] = ()
    # argparse accepts the start of a long option.
    has_abbreviations: bool = False

    @property
    def value_options(self) -> list[str]:
        return [*self.path_options, *self.text_options, *self.pair_options]


@dataclass(frozen=True)
class Argument:
    """An option with its values, a flag, or a word that is no option."""

    # As they were typed.
    words: tuple[str, ...]
    # The option's full name. None for a word that is no option.
    option: str | None = None
    values: tuple[str, ...] = ()


RUFF_SYNTAX = Syntax(
    path_options=(
        "--cache-dir",
        "--config",
        "--exclude",
        "--extend-exclude",
        "--output-file",
        "--stdin-filename",
        "-o",
    ),
    text_options=(
        "--color",
        "--dummy-variable-rgx",
        "--extend-fixable",
        "--extend-ignore",
        "--extend-per-file-ignores",
        "--extend-select",
        "--extend-unfixable",
        "--extension",
        "--fixable",
        "--ignore",
        "--line-length",
        "--output-format",
        "--per-file-ignores",
        "--range",
        "--select",
        "--target-version",
        "--unfixable",
    ),
)

# With one of these, mypy checks no files.
MYPY_TARGET_OPTIONS = ("-p", "--package", "-m", "--module", "-c", "--command")
_MYPY_REPORTS = (
    "any-exprs",
    "cobertura-xml",
    "html",
    "linecount",
    "linecoverage",
    "lineprecision",
    "txt",
    "xml",
    "xslt-html",
    "xslt-txt",
)
MYPY_SYNTAX = Syntax(
    path_options=(
        *(f"--{report}-report" for report in _MYPY_REPORTS),
        "--cache-dir",
        "--config-file",
        "--custom-typeshed-dir",
        "--junit-xml",
        "--line-checking-stats",
        "--python-executable",
        "--quickstart-file",
        "--timing-stats",
    ),
    text_options=(
        *MYPY_TARGET_OPTIONS,
        "--always-false",
        "--always-true",
        "--custom-typing-module",
        "--deprecated-calls-exclude",
        "--disable-error-code",
        "--enable-error-code",
        "--enable-incomplete-feature",
        "--exclude",
        "--find-occurrences",
        "--follow-imports",
        "--junit-format",
        "--num-workers",
        "--output",
        "--package-root",
        "--platform",
        "--python-version",
        "--soft-error-limit",
        "--sqlite-num-shards",
        "--untyped-calls-exclude",
        "-O",
        "-a",
        "-n",
    ),
    pair_options=("--shadow-file",),
    has_abbreviations=True,
)


def read_arguments(words: Sequence[str], syntax: Syntax) -> Iterator[Argument]:
    """Group the words into arguments. Short options that share a word, as in `-vp`, become one argument each."""
    pending = list(words)
    while pending:
        word = pending.pop(0)
        if word == END_OF_OPTIONS:
            yield from (Argument((rest,)) for rest in pending)
            return
        if not word.startswith("-") or word == "-":
            yield Argument((word,))
            continue

        option, rest = _split_option(word, syntax)
        if option not in syntax.value_options:
            if rest and not word.startswith("--"):
                pending.insert(0, f"-{rest}")
                word = option
            yield Argument((word,), option)
        elif rest:
            yield Argument((word,), option, (rest.removeprefix("="),))
        else:
            count = 1
            if option in syntax.pair_options:
                count = 2
            values, pending = pending[:count], pending[count:]
            yield Argument((word, *values), option, tuple(values))


def _split_option(word: str, syntax: Syntax) -> tuple[str, str]:
    """Return the full name of the option that a word starts with, and the rest of the word."""
    if not word.startswith("--"):
        return word[:2], word[2:]
    name, equals, value = word.partition("=")
    if syntax.has_abbreviations and name not in syntax.value_options:
        full_names = [option for option in syntax.value_options if option.startswith(name)]
        if len(full_names) == 1:
            name = full_names[0]
    return name, equals + value
