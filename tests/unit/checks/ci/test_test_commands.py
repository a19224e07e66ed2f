"""The reader of `cardlane run` and `cardlane plan` in a workflow, held against the commands' own options."""

import argparse

import pytest

from cardlane.checks.ci.cardlane_calls import FLAGS
from cardlane.cli import load_command


def takes_a_value(command):
    """Return for each long option of a command whether argparse reads the next word as its value."""
    parser = argparse.ArgumentParser()
    actions = [parser.add_argument(name, **settings) for name, settings in load_command(command).ARGUMENTS.items()]
    return {option: action.nargs != 0 for action in actions for option in action.option_strings}


@pytest.mark.parametrize("command", ["run", "plan"])
def test_the_flags_are_the_options_that_take_no_value(command):
    options = takes_a_value(command)
    assert {option: option not in FLAGS for option in options} == options


def test_every_flag_exists():
    assert FLAGS - {*takes_a_value("run"), *takes_a_value("plan")} == {"--help"}
