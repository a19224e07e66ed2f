"""`cardlane exec --lane`."""

import sys

import pytest

from cardlane.config import load_project
from cardlane.runner.exec_lane import resolve_lane
from support.workspace import finish

SIZED_TESTS = """
    import pytest

    def test_small(): pass

    @pytest.mark.cards(4)
    def test_large(): pass
"""


@pytest.fixture(autouse=True)
def _lanes(quick):
    quick.write("tests/test_a.py", SIZED_TESTS)
    quick.write("configs/one.yaml", "")
    variants = [
        {"name": "wide", "cards": 3, "env": {"MODE": "wide on {cards}"}},
        {"files": "configs/*.yaml", "env": {"MODE": "{name}"}},
    ]
    quick.lane(cwd="tests", env={"MODE": "plain"}, command=["pytest", "{file}"], variants=variants)
    quick.lane("auto", cards="auto")
    quick.lane("other-chip", chip="a3")


def test_the_command_gets_the_cards_python_variables_and_folder_of_the_variant(quick):
    script = "import os, sys; print(os.environ['ASCEND_RT_VISIBLE_DEVICES'], os.environ['MODE'], os.getcwd(), sys.argv)"
    words = ["--lane", "main", "--variant", "wide", "--", "python", "-c", f"{script}; exit(7)", "{python}"]
    outcome = finish(quick.start("exec", *words)).expect(7)
    assert outcome.stdout == f"0,1,2 wide on 3 {quick.root / 'tests'} {['-c', sys.executable]}\n"


@pytest.mark.parametrize(
    ("lane", "variant", "cards", "expected"),
    [
        ("main", None, None, (2, "plain")),
        ("main", "one", None, (2, "one.yaml")),
        ("main", "w*", 1, (1, "wide on {cards}")),
        ("auto", None, None, (4, None)),
        ("auto", None, 2, (2, None)),
    ],
)
def test_the_number_of_cards_and_the_variables(quick, lane, variant, cards, expected):
    resolved = resolve_lane(load_project(quick.root), lane, variant, cards)
    assert (resolved.cards, resolved.env.get("MODE")) == expected


@pytest.mark.parametrize(
    ("words", "status", "fragment"),
    [
        ([], 2, "needs --cards or --lane"),
        (["--lane", "mian"], 2, "Did you mean 'main'?"),
        (["--lane", "main", "--variant", "wid"], 2, "Did you mean 'wide'?"),
        (["--lane", "main", "--variant", "*"], 2, "several variants of lane main: wide, one"),
        (["--cards", 1, "--variant", "wide"], 2, "need --lane"),
        (["--lane", "main", "--image", "x"], 2, "doesn't go with --image"),
        (["--lane", "other-chip"], 3, "--any-chip"),
    ],
)
def test_what_cannot_run_is_refused(quick, words, status, fragment):
    quick.cardlane("exec", *words, "--", "true").expect(status, fragment)
