"""The lanes that `init` finds in a project's folders."""

import pytest

from cardlane.adopt.init.folder_names import read_path_hints
from cardlane.adopt.init.lanes import find_lanes
from support.adopting import make_inventory


@pytest.mark.parametrize(
    ("folder", "cards", "chip"),
    [
        ("e2e/singlecard", 1, None),
        ("e2e/single-card", 1, None),
        ("e2e/one_card", 1, None),
        ("e2e/singlecard_ops", 1, None),
        ("e2e/1card", 1, None),
        ("e2e/2-cards", 2, None),
        ("e2e/two-card", 2, None),
        ("e2e/two_cards", 2, None),
        ("e2e/Two_Card", 2, None),
        ("e2e/multicard/2-cards", 2, None),
        ("e2e/4-cards", 4, None),
        ("e2e/four_card/_310p", 4, "310p"),
        ("e2e/310p/multicard", None, "310p"),
        ("e2e/eight_card/deep", 8, None),
        ("e2e/16cards", 16, None),
        ("e2e/multicard_ops_a3", None, "a3"),
        ("e2e/_310p", 1, "310p"),
        ("ut/ops/a2", 1, "a2"),
        ("ut/ops/a3_2", 2, "a3"),
        ("ut/ops/310p", 1, "310p"),
    ],
)
def test_folder_names(folder, cards, chip):
    hints = read_path_hints(f"tests/{folder}/test_a.py")
    assert (hints.cards, hints.chip) == (cards, chip)


@pytest.mark.parametrize("folder", ["ut/_310p", "ut/discard", "ut/phone_card", "ut/950", "e2e/models", "e2e/0cards"])
def test_folder_names_that_say_nothing(folder):
    assert read_path_hints(f"tests/{folder}/test_a.py") is None


@pytest.mark.parametrize("folder", ["tests/e2e/multicard/2-cards", "tests/two_card_a3", "two_cards"])
def test_one_two_card_folder_is_2cards(tmp_path, folder):
    (lane,) = find_lanes(make_inventory(tmp_path, folder))
    assert (lane.name, lane.paths, lane.is_default) == ("2cards", [folder], True)


def test_pull_request_tests_get_the_short_names_and_the_chips_of_their_runners(tmp_path):
    routes = """
        - name: a first document
        ---
        where:
          tests/e2e/pr/one_card: {default: a2_x1, 310p: 310p_x1}
          tests/e2e/pr/(two|multi).*: a3_x4
          tests/(: a2_x1
    """
    folders = ["pr/one_card", "pr/one_card/_310p", "pr/two_card", "pr/multicard", "nightly/one_card", "api/one_card"]
    inventory = make_inventory(
        tmp_path,
        *(f"tests/e2e/{folder}" for folder in folders),
        *(f"tests/ut/{folder}" for folder in ("x/a2", "y/z/a2", "_310p")),
        files={".ci/routes.yaml": routes, "tests/e2e/pr/one_card/test_b_310p.py": ""},
    )
    assert {lane.name: (lane.chip, lane.is_default, *lane.paths) for lane in find_lanes(inventory)} == {
        "1card": ("a2", True, "tests/e2e/pr/one_card"),
        "1card-310p": ("310p", True, "tests/e2e/pr/one_card/_310p", "tests/e2e/pr/one_card/**/*_310p*.py"),
        "2cards": ("a3", True, "tests/e2e/pr/two_card"),
        "4cards": ("a3", True, "tests/e2e/pr/multicard"),
        "api-1card": (None, False, "tests/e2e/api/one_card"),
        "nightly-1card": (None, False, "tests/e2e/nightly/one_card"),
        "ut-1card": ("a2", False, "tests/ut/**/a2"),
    }


def test_where_folders_give_no_size_the_code_does(tmp_path):
    test = """
        from vllm import LLM
        def test_it(): LLM("m", tensor_parallel_size={cards})
    """
    files = {
        "tests/e2e/multicard/test_b.py": test.format(cards=4),
        "tests/e2e/nightly/big/test_b.py": test.format(cards=8),
        "tests/e2e/nightly/big/test_c.py": test.format(cards=8),
        "tests/e2e/nightly/test_b.py": test.format(cards=1),
        "tests/e2e/models/test_b.py": test.format(cards=2),
    }
    inventory = make_inventory(
        tmp_path, "tests/e2e/multicard", "tests/e2e/nightly", "tests/e2e/310p/multicard", files=files
    )
    assert {lane.name: lane.paths for lane in find_lanes(inventory) if lane.is_estimated} == {
        "2cards": ["tests/e2e/310p/multicard"],
        "4cards": ["tests/e2e/multicard"],
        "nightly-1card": ["tests/e2e/nightly/test_b.py"],
        "nightly-8cards": ["tests/e2e/nightly/big"],
    }
