"""Grouping the words of pytest's command line."""

import shlex

import pytest

from cardlane.lanes.pytest_args import read_pytest_args


def read(command_line, more_value_options=()):
    return list(read_pytest_args(shlex.split(command_line), more_value_options))


@pytest.mark.parametrize(
    ("command_line", "expected"),
    [
        ("", []),
        ("tests a.py::test_b[x=1]", [(None, "tests"), (None, "a.py::test_b[x=1]")]),
        ("-x tests", [("-x", None), (None, "tests")]),
        ("-k 'a or b' tests", [("-k", "a or b"), (None, "tests")]),
        ("-xvk slow tests", [("-xvk", "slow"), (None, "tests")]),
        ("-kslow tests", [("-kslow", None), (None, "tests")]),
        ("-o a=b", [("-o", "a=b")]),
        ("--override-ini=a=b", [("--override-ini", "a=b")]),
        ("--ignore a --ignore=b c", [("--ignore", "a"), ("--ignore", "b"), (None, "c")]),
        ("--basetemp= tests", [("--basetemp", ""), (None, "tests")]),
        ("tests -k", [(None, "tests"), ("-k", None)]),
        ("--cov src tests", [("--cov", "src"), (None, "tests")]),
        ("--cov -k slow", [("--cov", None), ("-k", "slow")]),
    ],
)
def test_options_are_paired_with_their_values(command_line, expected):
    arguments = read(command_line)
    assert [(argument.option, argument.value) for argument in arguments] == expected
    assert [word for argument in arguments for word in argument.words] == shlex.split(command_line)


def test_a_caller_may_name_more_options_with_a_value():
    assert [argument.words for argument in read("-n 4 tests", ["-n"])] == [("-n", "4"), ("tests",)]


@pytest.mark.parametrize(
    ("command_line", "expected"),
    [
        ("--own word", True),
        ("--own=1 word", False),
        ("--own value word", False),
        ("--rootdir . word", False),
        ("-x word", False),
        ("-- word", False),
    ],
)
def test_only_the_word_after_an_unknown_long_option_may_be_its_value(command_line, expected):
    assert read(command_line)[-1].may_belong_to_option is expected


@pytest.mark.parametrize(
    "command_line",
    ["-k a", "-ka", "-m a", "-svk a", "--ignore a", "--ignore-glob=a", "--deselect=a", "--lf", "--last-failed"],
)
def test_options_that_filter_tests(command_line):
    (argument,) = read(command_line)
    assert argument.filters_tests


@pytest.mark.parametrize("command_line", ["tests", "-x", "--maxfail=1", "--lfnf=all", "--ignore-cache", "-p -k"])
def test_words_that_filter_nothing(command_line):
    (argument,) = read(command_line)
    assert not argument.filters_tests


def test_a_separate_word_keeps_its_identity():
    """`cardlane check` passes strings that know their place in a file."""

    class Word(str):
        pass

    path, ignored = read_pytest_args([Word("tests"), Word("--ignore"), Word("slow")])
    assert isinstance(path.value, Word)
    assert isinstance(ignored.value, Word)
