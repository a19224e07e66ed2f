"""How much of the jobs' output a run shows."""

import shlex

import pytest

from cardlane.cli.display import choose_output_mode


@pytest.fixture(autouse=True)
def _not_on_github(monkeypatch):
    monkeypatch.delenv("GITHUB_ACTIONS", raising=False)


@pytest.mark.parametrize(
    "words", ["-s", "-xs", "-sv", "-ra", "--capture no", "--co", "--durations=5", "--help", "-o log_cli=true"]
)
def test_an_option_that_asks_pytest_to_print_turns_streaming_on(words):
    assert choose_output_mode(shlex.split(words), stream=False) == "stream"


@pytest.mark.parametrize("words", ["", "-x -q", "-kserver", "-k -s", "-xk serve", "--capture=fd", "--strict-markers"])
def test_other_options_leave_a_run_quiet(words):
    assert choose_output_mode(shlex.split(words), stream=False) == "quiet"


def test_on_github_only_the_option_replaces_the_groups(monkeypatch):
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    assert choose_output_mode(["-sv"], stream=False) == "groups"
    assert choose_output_mode([], stream=True) == "stream"
