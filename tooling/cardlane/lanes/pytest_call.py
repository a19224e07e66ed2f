"""What the user adds to each job's pytest, as far as that decides which files there are."""

from collections.abc import Sequence
from dataclasses import dataclass

from cardlane.config import Lane
from cardlane.lanes.commands import list_pytest_words, runs_pytest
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
        if not runs_pytest(lane):
            return []
        return [*split_words(addopts, ADDOPTS_VARIABLE), *list_pytest_words(lane), *self.args]
