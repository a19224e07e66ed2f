"""How the arguments of `cardlane run` in a workflow are read."""

import pytest

from cardlane.checks.ci.test_commands import find_sessions
from cardlane.cli import load_command

RUN_ARGUMENTS = load_command("run").ARGUMENTS
RUN_FLAGS = [name for name, settings in RUN_ARGUMENTS.items() if settings.get("action") == "store_true"]


@pytest.mark.parametrize("flag", RUN_FLAGS)
def test_the_word_after_a_flag_is_a_lane(flag):
    assert find_sessions("cardlane", ["run", flag, "slow"]) == ["e2e-slow"]
