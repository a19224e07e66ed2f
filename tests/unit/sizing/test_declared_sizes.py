"""Each way in which a test declares its size. In the samples, a test's name ends in the size that it must get."""

import re
import textwrap

import pytest

from cardlane.checks.declared.reader import SizeReader
from cardlane.config import Project
from cardlane.sizing.files import make_layout
from cardlane.sizing.survey import survey_sizes

FILE = "tests/test_a.py"
IMPORTS = "import os, unittest, pytest, torch\n"
CONFTEST = """
    import os, pytest, torch

    def pytest_collection_modifyitems(items):
        have = len(os.environ["ASCEND_RT_VISIBLE_DEVICES"].split(","))
        for item in items:
            if mark := item.get_closest_marker("npus"):
                wanted = mark.args[0] if mark.args else 3
                if have < wanted:
                    item.add_marker(pytest.mark.skip)
            limit = item.get_closest_marker("seconds")
            if limit and limit.args[0] > 60:
                item.add_marker(pytest.mark.skip)

    @pytest.fixture
    def four_cards():
        if torch.npu.device_count() < 4:
            pytest.skip()
"""
HELPERS = """
    import functools, unittest, pytest, torch

    def count():
        if has_driver():
            return torch.npu.device_count()
        return 0

    def needs(n):
        return pytest.mark.skipif(count() < n, reason="")

    def needs_several(test):
        if not is_torch_npu_available():
            return unittest.skip("")(test)
        return unittest.skipUnless(torch.npu.device_count() > 1, "")(test)

    def wrapped(n):
        def decorate(test):
            @functools.wraps(test)
            def wrapper(*args, **kwargs):
                if count() < n:
                    raise unittest.SkipTest("")
                return test(*args, **kwargs)
            return wrapper
        return decorate

    def on_cards(size=5):
        return something_else(size)

    class TestShared:
        world_size = 1
        def setup_method(self):
            if torch.npu.device_count() < self.world_size:
                pytest.skip()
        def test_inherited(self): ...
"""
SAMPLES = {
    "markers": """
        SIZE = 2 * 2
        eight = pytest.mark.cards(8)
        def test_nothing_1(): ...
        @pytest.mark.cards(SIZE)
        def test_constant_4(): ...
        @eight
        def test_alias_8(): ...
        @pytest.mark.cards(n=2)
        class TestMarked:
            def test_outer_2(self): ...
            @pytest.mark.cards(1)
            def test_nearest_1(self): ...
            class TestInner:
                def test_nested_2(self): ...
    """,
    "own markers": """
        from helpers import on_cards
        from elsewhere import several
        @pytest.mark.npus(2)
        def test_argument_2(): ...
        @pytest.mark.npus(timeout=600, num_npus=4)
        def test_keyword_4(): ...
        @pytest.mark.npus
        def test_bare_3(): ...
        @pytest.mark.npus()
        def test_empty_3(): ...
        @on_cards()
        def test_default_5(): ...
        @on_cards(6)
        def test_decorator_6(): ...
        @several
        def test_no_default_2(): ...
        @pytest.mark.seconds(4)
        def test_other_marker_1(): ...
    """,
    "comparisons": """
        from torch.npu import device_count as cards
        COUNT = torch.npu.device_count() if torch.npu.is_available() else 0
        @pytest.mark.skipif(COUNT <= 1, reason="")
        def test_at_most_2(): ...
        @pytest.mark.skipif(4 > cards(), reason="")
        def test_turned_4(): ...
        @pytest.mark.skipif(COUNT != 8, reason="")
        def test_exactly_8(): ...
        @pytest.mark.skipif(COUNT not in (4, 8), reason="")
        def test_among_4(): ...
        @pytest.mark.skipif(not 3 <= COUNT < 8, reason="")
        def test_chain_3(): ...
        @pytest.mark.skipif(COUNT > 1, reason="")
        def test_single_1(): ...
        @pytest.mark.skipif("torch.npu.device_count() < 2", reason="")
        def test_text_2(): ...
        @pytest.mark.skipif(not has_model() or COUNT < 2, reason="")
        def test_either_2(): ...
        @pytest.mark.skipif(is_ci() and COUNT < 4, reason="")
        def test_both_4(): ...
        @pytest.mark.skipif(not has_model(), reason="")
        def test_other_cause_1(): ...
        @pytest.mark.skipif(COUNT < int(os.getenv("RANKS", "2")), reason="")
        def test_variable_6(): ...
        @pytest.mark.skipif(COUNT < int(os.getenv("UNSET", "2")), reason="")
        def test_default_2(): ...
        @pytest.mark.cards(2)
        @pytest.mark.skipif(COUNT < 4, reason="")
        def test_larger_wins_4(): ...
        if COUNT >= 2:
            def test_defined_only_with_2(): ...
    """,
    "unittest": """
        class Cases(unittest.TestCase):
            @unittest.skipIf(torch.npu.device_count() < 2, "")
            def test_if_2(self): ...
            @unittest.skipUnless(torch.npu.device_count() >= 4, "")
            def test_unless_4(self): ...
            def test_body_3(self):
                if torch.npu.device_count() < 3:
                    self.skipTest("")
        class Whole(unittest.TestCase):
            @classmethod
            def setUpClass(cls):
                if not has_model() or torch.npu.device_count() < 8:
                    raise unittest.SkipTest("")
            def test_set_up_8(self): ...
    """,
    "bodies": """
        from unittest.mock import patch
        def require(n):
            if torch.npu.device_count() >= n:
                return
            pytest.skip()
        def test_helper_3():
            require(3)
        def test_after_another_skip_2():
            if not has_model():
                pytest.skip()
            require(2)
        def test_fixture_4(four_cards): ...
        @pytest.mark.usefixtures("four_cards")
        def test_used_4(): ...
        def test_assertion_2():
            assert torch.npu.device_count() >= 2
        def test_only_counts_1():
            start(torch.npu.device_count())
        @patch("torch.npu.device_count", return_value=8)
        def test_mocked_1(mock):
            assert torch.npu.device_count() == 8
    """,
    "helpers": """
        from helpers import needs, needs_several, wrapped
        @needs(4)
        def test_mark_4(): ...
        @needs_several
        def test_decorator_2(): ...
        @wrapped(3)
        def test_wrapper_3(): ...
    """,
    "pytestmark": """
        pytestmark = [pytest.mark.slow, pytest.mark.skipif(torch.npu.device_count() < 2, reason="")]
        def test_module_2(): ...
        class TestLarger:
            pytestmark = pytest.mark.cards(4)
            def test_class_4(self): ...
    """,
    "module level": """
        if torch.npu.device_count() < 4:
            pytest.skip(allow_module_level=True)
        def test_any_4(): ...
    """,
    "a fixture that reads a marker": """
        @pytest.fixture(autouse=True)
        def check_cards(request):
            if request.node.get_closest_marker("pair") and torch.npu.device_count() < 2:
                pytest.skip()
        @pytest.mark.pair
        def test_marked_2(): ...
        def test_plain_1(): ...
    """,
    "constants of the product and of a class": """
        from demo.devices import count_all
        class TestIt:
            SIZE = 3
            @pytest.mark.skipif(count_all() < SIZE, reason="")
            def test_both_3(self): ...
    """,
    "only a fixture": """
        def test_fixture_4(four_cards): ...
    """,
}


def read_sizes(space, source):
    space.write("tests/conftest.py", CONFTEST)
    space.write("tests/helpers.py", HELPERS)
    space.write("src/demo/__init__.py", "")
    space.write("src/demo/devices.py", "import torch\ndef count_all(): return torch.npu.device_count()")
    space.write(FILE, IMPORTS + textwrap.dedent(source))
    project = Project(space.root, cards_markers=("npus", "on_cards", "several"))
    sizes = SizeReader(make_layout(project, [FILE])).read_tests(FILE, {"RANKS": "6"})
    return {test.node_id.removeprefix(f"{FILE}::"): test.cards for test in sizes.tests}


@pytest.mark.parametrize("topic", SAMPLES)
def test_each_test_gets_what_it_declares(space, topic):
    expected = {name: int(size) for name, size in re.findall(r"def (test_\w+_(\d+))\(", SAMPLES[topic])}
    sizes = read_sizes(space, SAMPLES[topic])
    assert {name.rpartition("::")[2]: cards for name, cards in sizes.items()} == expected


def test_inherited_and_imported_tests_are_sized_by_their_own_class(space):
    source = """
        from helpers import TestShared
        class TestTwo(TestShared):
            world_size = 2
        @pytest.mark.cards(4)
        class TestFour(TestShared): ...
        class TestChild(TestFour): ...
    """
    assert read_sizes(space, source) == {
        "TestShared::test_inherited": 1,
        "TestTwo::test_inherited": 2,
        "TestFour::test_inherited": 4,
        "TestChild::test_inherited": 4,
    }


def test_cases_are_sized_one_by_one_only_if_their_ids_are_certain(space):
    source = """
        def require(n):
            if torch.npu.device_count() < n:
                pytest.skip()
        @pytest.fixture(params=[1, 2])
        def ranks(request):
            require(request.param)
        @pytest.mark.parametrize("mode", ["a"])
        @pytest.mark.parametrize("n", [1, 4])
        def test_stacked(n, mode): require(n)
        @pytest.mark.parametrize("n", [1, pytest.param(2, marks=pytest.mark.cards(2), id="big")])
        def test_marks(n): ...
        @pytest.mark.parametrize("n", [1, 2], ids=["small", "large"])
        def test_named(n): require(n)
        def test_fixture(ranks): ...
        @pytest.mark.parametrize("n", [1, 2], ids=str)
        def test_computed_ids(n): require(n)
        @pytest.mark.parametrize("n", [1, 2, 2])
        def test_equal_ids(n): require(n)
        @pytest.mark.parametrize("n, model", [(1, load()), (2, load())])
        def test_objects(n, model): require(n)
        @pytest.mark.parametrize("n", [torch.npu.device_count()])
        def test_takes_what_it_gets(n): require(n)
    """
    assert read_sizes(space, source) == {
        "test_stacked[1-a]": 1,
        "test_stacked[4-a]": 4,
        "test_marks[1]": 1,
        "test_marks[big]": 2,
        "test_named[small]": 1,
        "test_named[large]": 2,
        "test_fixture[1]": 1,
        "test_fixture[2]": 2,
        "test_computed_ids": 2,
        "test_equal_ids": 2,
        "test_objects": 2,
        "test_takes_what_it_gets": 1,
    }


def test_the_survey_finds_the_markers_that_are_compared_with_the_count(space):
    space.write("tests/conftest.py", CONFTEST)
    space.write(FILE, IMPORTS + "def test_a(): ...\n@pytest.mark.npus\ndef test_b(): ...\n")
    space.write("tests/test_b.py", "def test_a(): ...\n")
    survey = survey_sizes(Project(space.root), [FILE, "tests/test_b.py"])
    assert survey.markers == ("npus",)
    assert survey.sizes == {FILE: (1, 3), "tests/test_b.py": (1,)}
    assert survey.is_per_test
    assert not survey_sizes(Project(space.root), ["tests/test_b.py"]).is_per_test
