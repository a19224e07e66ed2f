"""Work out the result of `test`, `[`, `[[` and `grep -q`. A result that can't be known is None."""

import fnmatch
import operator
import re
from collections.abc import Sequence

from cardlane.checks.ci.expressions import BLANK
from cardlane.checks.ci.tracing.state import Folder
from cardlane.checks.values import HOLE

MOST_WORDS = 100

_NUMBER_TESTS = {
    "-eq": operator.eq,
    "-ne": operator.ne,
    "-lt": operator.lt,
    "-le": operator.le,
    "-gt": operator.gt,
    "-ge": operator.ge,
}
_NUMBER = re.compile(r"-?[0-9]{1,9}")
# In grep, such a pattern matches only itself.
_PLAIN_PATTERN = re.compile(r"[\w =:/-]+")


def evaluate_test(words: Sequence[str], folder: Folder) -> bool | None:
    """Evaluate the words between the brackets."""
    if len(words) > MOST_WORDS or "(" in words:
        return None
    # One true part decides an "or", and one false part decides an "and".
    for joiners, deciding in ((("||", "-o"), True), (("&&", "-a"), False)):
        for position, word in enumerate(words):
            if word in joiners:
                results = [evaluate_test(words[:position], folder), evaluate_test(words[position + 1 :], folder)]
                if deciding in results:
                    return deciding
                if None in results:
                    return None
                return not deciding
    if words and words[0] == "!":
        return negate(evaluate_test(words[1:], folder))
    if HOLE in "".join(words):
        return None
    return _evaluate_one([word.replace(BLANK, "") for word in words], folder)


def evaluate_grep(words: Sequence[str], folder: Folder) -> bool | None:
    """Evaluate `grep -q TEXT FILE` for a file of the project."""
    if len(words) != 3 or words[0] not in ("-q", "-qF", "-Fq") or not _PLAIN_PATTERN.fullmatch(words[1]):
        return None
    file = folder.locate_file(words[2])
    if file is None:
        return None
    return words[1] in folder.files.text(file)


def negate(result: bool | None) -> bool | None:
    if result is None:
        return None
    return not result


def _evaluate_one(words: list[str], folder: Folder) -> bool | None:
    match words:
        case [text] | ["-n", text]:
            return bool(text)
        case ["-z", text]:
            return not text
        case ["-e" | "-f" | "-d" | "-r" | "-x" as test, path]:
            return _test_path(test, path, folder)
        case [left, "=" | "==", right]:
            return fnmatch.fnmatchcase(left, right)
        case [left, "!=", right]:
            return not fnmatch.fnmatchcase(left, right)
        case [left, test, right] if test in _NUMBER_TESTS and _NUMBER.fullmatch(left) and _NUMBER.fullmatch(right):
            return bool(_NUMBER_TESTS[test](int(left), int(right)))
    return None


def _test_path(test: str, path: str, folder: Folder) -> bool | None:
    located = folder.locate(path)
    if located is None:
        # The job may have made it.
        return None
    if test == "-f":
        return folder.files.has_file(located)
    if test == "-d":
        return not folder.files.has_file(located)
    return True
