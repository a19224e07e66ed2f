"""An error's cause, its cure and its text."""

from cardlane.errors import HostError, UsageError


def test_the_text_is_the_cause_and_then_the_cure():
    error = HostError("git is not on PATH.", "Install git.")
    assert error.cause == "git is not on PATH."
    assert error.cure == "Install git."
    assert str(error) == "git is not on PATH.\nInstall git."


def test_the_last_line_of_a_long_cause_is_no_cure():
    error = UsageError("ruff can't run:\nunknown rule")
    assert error.cure == ""
    assert str(error) == error.cause == "ruff can't run:\nunknown rule"
