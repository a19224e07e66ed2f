"""How the `cardlane` command finds a subcommand, and how it shares the arguments with a tool."""

import re

import pytest

from cardlane.cli.from_nox import split_session_args
from support.in_process import InProcessCardlane
from support.workspace import REPOSITORY


@pytest.fixture
def cardlane(space, capfd):
    return InProcessCardlane(space, capfd)


@pytest.mark.parametrize(("args", "status"), [([], 2), (["batch"], 2), (["--help"], 0), (["batch", "-h"], 0)])
def test_without_a_command_the_commands_are_listed(cardlane, args, status):
    cardlane(*args).expect(status, "usage: cardlane COMMAND", "batch rebase")


def test_a_tools_option_must_follow_the_dashes(cardlane):
    cardlane("lint", "--select=F").expect(2, "unrecognized arguments: --select=F. The tool's own options go after `--`")


def test_a_command_without_a_tool_takes_nothing_after_the_dashes(cardlane):
    cardlane("batch", "plan", "--", "-x").expect(2, "`cardlane batch plan` takes nothing after `--`")


@pytest.mark.parametrize(
    ("args", "own_args", "tool_args"),
    [
        (["-k", "a", "--out", "folder", "-x"], ["--out", "folder"], ["-k", "a", "-x"]),
        (["--out=folder", "tests"], ["--out=folder"], ["tests"]),
        (["--any-chip", "tests"], ["--any-chip"], ["tests"]),
        (["--ou", "folder", "lanes"], [], ["--ou", "folder", "lanes"]),
        (["--any-chip", "--", "--out", "folder"], ["--any-chip"], ["--out", "folder"]),
    ],
)
def test_a_session_gives_cardlane_only_its_exact_options(args, own_args, tool_args):
    arguments = {"lanes": {"nargs": "*"}, "--out": {}, "--any-chip": {"action": "store_true"}}
    assert split_session_args(args, arguments) == (own_args, tool_args)


def test_the_version_is_shown_even_where_the_config_is_broken(space, cardlane):
    space.write("pyproject.toml", "[broken")
    [version] = re.findall(r'^version = "(.+)"', (REPOSITORY / "pyproject.toml").read_text(), re.MULTILINE)
    assert cardlane("--version").expect(0).stdout == f"cardlane {version}\n"
