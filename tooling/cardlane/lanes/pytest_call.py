"""What the user adds to each job's pytest, as far as that decides which files there are."""

from collections.abc import Sequence
from dataclasses import dataclass

from cardlane.config import Lane
from cardlane.lanes.commands import find_pytest_word, list_command_words
from cardlane.lanes.pytest_settings import split_words

ADDOPTS_VARIABLE = "PYTEST_ADDOPTS"


@dataclass(frozen=True)
class PytestCall:
    """The user's words for pytest. The default is a call without any."""

    # The value of `PYTEST_ADDOPTS` where cardlane runs.
    addopts: str = ""
    args: Sequence[str] = ()
    # The files and folders that the user named, relative to the root. pytest takes them whatever their names are.
    named_paths: Sequence[str] = ()

    def list_words(self, lane: Lane) -> list[str]:
        """List the words that a pytest of this lane reads after those of its settings file."""
        addopts = lane.env.get(ADDOPTS_VARIABLE, self.addopts)
        words = list_command_words(lane)
        if lane.command:
            position = find_pytest_word(words)
            if position is None:
                return []
            words = words[position + 1 :]
        return [*split_words(addopts, ADDOPTS_VARIABLE), *words, *self.args]
