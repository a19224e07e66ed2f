"""Choosing jobs by the paths and node ids among pytest's arguments."""

import pytest

from cardlane.config import load_project
from cardlane.errors import UsageError
from cardlane.lanes import choose_lanes, make_jobs, narrow_jobs, split_pytest_args

FILES = ("t/test_a.py", "t/b_test.py", "t/conftest.py", "t/big/test_c.py", "t/big/test_d.py", "t/.hidden/test_e.py")


@pytest.fixture(autouse=True)
def _work_in_the_tests_folder(space, monkeypatch):
    for name in FILES:
        space.write(name, "")
    space.lane(paths=["t"])
    monkeypatch.chdir(space.root / "t")


def select(space, *words):
    """Return the jobs that the words choose, and the words that are left for pytest."""
    project = load_project(space.root)
    all_jobs = make_jobs(project, choose_lanes(project, (), ()))
    selection, pytest_words = split_pytest_args(words, space.root)
    return narrow_jobs(all_jobs, selection), pytest_words


def test_paths_are_relative_to_the_current_folder(space):
    jobs, pytest_words = select(space, "-x", "big", "test_a.py::one")
    assert [(job.file, job.only, job.without) for job in jobs] == [
        ("t/big/test_c.py", (), ()),
        ("t/big/test_d.py", (), ()),
        ("t/test_a.py", ("t/test_a.py::one",), ()),
    ]
    assert pytest_words == ["-x"]


def test_an_options_value_is_no_selection(space):
    jobs, pytest_words = select(space, "-k", "big", "--own-option", ".hidden/..x", "--basetemp=big")
    assert len(jobs) == 4
    assert pytest_words == ["-k", "big", "--own-option", ".hidden/..x", "--basetemp", str(space.root / "t/big")]


@pytest.mark.parametrize(
    ("word", "is_selection"), [("big", True), ("test_a.py", True), ("test_a.py::one", True), ("conftest.py", False)]
)
def test_after_an_unknown_option_a_path_must_look_like_a_test(space, word, is_selection):
    _, pytest_words = select(space, "--own-option", word)
    assert (word not in pytest_words) is is_selection


def test_only_one_word_can_belong_to_an_unknown_option(space):
    with pytest.raises(UsageError, match=r"test_z\.py doesn't exist"):
        select(space, "--own-flag", "test_a.py", "test_z.py")


def test_leaving_out(space):
    jobs, _ = select(space, "--ignore", "big", "--deselect=test_a.py::one")
    assert [(job.file, job.only, job.without) for job in jobs] == [
        ("t/b_test.py", (), ()),
        ("t/test_a.py", (), ("t/test_a.py::one",)),
    ]


@pytest.mark.parametrize(
    ("words", "expected"), [(["-x", "big"], False), (["--cov", "-k", "one"], True), (["--ignore=big"], True)]
)
def test_the_selection_knows_whether_pytest_filters_tests(space, words, expected):
    selection, _ = split_pytest_args(words, space.root)
    assert selection.filters_tests is expected


@pytest.mark.parametrize(("word", "complaint"), [("test_z.py", "doesn't exist"), ("conftest.py", "none of the lanes")])
def test_a_path_that_selects_nothing_is_refused(space, word, complaint):
    with pytest.raises(UsageError, match=complaint):
        select(space, word)


def test_a_file_of_arguments_stands_for_its_lines(space):
    space.write("t/words.txt", "-k\r\nnot slow\r\n\r\ntest_a.py \r\n")
    jobs, pytest_words = select(space, "@words.txt")
    assert ([job.file for job in jobs], pytest_words) == (["t/test_a.py"], ["-k", "not slow"])
